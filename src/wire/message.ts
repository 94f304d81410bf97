/** Whole messages, for the paths that must build or edit one. Record data stays bytes, with its names expanded. */
import { foldName } from "./ancestry.ts";
import { copyOf, joined, MalformedMessage, readU16, writeU16, writeU32 } from "./bytes.ts";
import { firstNameAt, NAMES_IN_DATA } from "./data-names.ts";
import { flagsOf, Header, HEADER_BYTES, MAX_MESSAGE_BYTES, QUESTION_TAIL_BYTES } from "./header.ts";
import { Labels } from "./labels.ts";
import { MALFORMED, MAX_POINTER_TARGET, type Name, POINTER_TAG, readName, skipName, skipPlainName } from "./name.ts";
import { Field, locateRecords, type RecordSpan, SECTIONS } from "./records.ts";

export interface Question {
  name: Name;
  type: number;
  class: number;
}

export interface ResourceRecord extends Question {
  ttl: number;
  data: Uint8Array;
}

export interface Message {
  id: number;
  flags: number;
  question: Question;
  answers: ResourceRecord[];
  authorities: ResourceRecord[];
  additionals: ResourceRecord[];
}

/** A message to encode: the ID and the sections may be left out. */
export type MessageDraft = Pick<Message, "flags" | "question"> & Partial<Message>;

export function decodeMessage(
  bytes: Uint8Array,
  length: number = bytes.length,
  spans: RecordSpan[] = locateRecords(bytes, length),
): Message {
  const name = readName(bytes, HEADER_BYTES, length);
  const tailAt = HEADER_BYTES + name.length;
  const message: Message = {
    id: readU16(bytes, Header.Id),
    flags: flagsOf(bytes),
    question: { name, type: readU16(bytes, tailAt + Field.Type), class: readU16(bytes, tailAt + Field.Class) },
    answers: [],
    authorities: [],
    additionals: [],
  };
  for (const span of spans) message[span.section].push(readRecord(bytes, span));
  return message;
}

function readRecord(bytes: Uint8Array, span: RecordSpan): ResourceRecord {
  const { type, ttl } = span;
  return { name: readName(bytes, span.start, span.end), type, class: span.class, ttl, data: readData(bytes, span) };
}

function readData(bytes: Uint8Array, { type, dataAt, end }: RecordSpan): Uint8Array {
  const names = NAMES_IN_DATA.get(type);
  if (names === undefined || dataAt === end) return copyOf(bytes, dataAt, end);
  let at = firstNameAt(bytes, dataAt, end, names);
  const parts = [copyOf(bytes, dataAt, at)];
  for (let left = names.count; left > 0; left--) {
    parts.push(readName(bytes, at, end));
    at = skipName(bytes, at, end);
  }
  return joined([...parts, copyOf(bytes, at, end)]);
}

/** Encodes with name compression. Throws `MalformedMessage` if the result cannot fit in a message. */
export function encodeMessage(draft: MessageDraft): Uint8Array {
  const writer = new MessageWriter();
  writeU16(scratch, Header.Id, draft.id ?? 0);
  writeU16(scratch, Header.Flags, draft.flags);
  writeU16(scratch, Header.Questions, 1);
  writer.question(draft.question);
  for (const { section, countAt } of SECTIONS) {
    const records = draft[section] ?? [];
    writeU16(scratch, countAt, records.length);
    for (const record of records) writer.record(record);
  }
  return scratch.slice(0, writer.length);
}

const scratch = new Uint8Array(MAX_MESSAGE_BYTES);
const labels = new Labels();

class MessageWriter {
  length = HEADER_BYTES;
  /** The offset of each name suffix already written, by its hash. */
  readonly #suffixes = new Map<number, number>();

  question(question: Question): void {
    this.#name(question.name);
    const at = this.#reserve(QUESTION_TAIL_BYTES);
    writeU16(scratch, at + Field.Type, question.type);
    writeU16(scratch, at + Field.Class, question.class);
  }

  record(record: ResourceRecord): void {
    this.question(record);
    const fieldsAt = this.#reserve(Field.Data - QUESTION_TAIL_BYTES) - QUESTION_TAIL_BYTES;
    this.#data(record);
    writeU32(scratch, fieldsAt + Field.Ttl, record.ttl);
    writeU16(scratch, fieldsAt + Field.DataLength, this.length - fieldsAt - Field.Data);
  }

  #data({ type, data }: ResourceRecord): void {
    const names = NAMES_IN_DATA.get(type);
    if (!names?.compress || data.length === 0) return this.#append(data);
    let at = names.at;
    this.#append(data, 0, at);
    for (let left = names.count; left > 0; left--) {
      const end = skipPlainName(data, at, data.length);
      if (end < at) throw new MalformedMessage("bad name in record data");
      this.#name(data, at);
      at = end;
    }
    this.#append(data, at);
  }

  #name(source: Uint8Array, start: number = 0): void {
    const { count, starts, hashes } = labels.read(source, start);
    for (let suffix = 0; suffix < count; suffix++) {
      const earlier = this.#suffixes.get(hashes[suffix]);
      if (earlier !== undefined && isWrittenAt(earlier, suffix, this.length))
        return writeU16(scratch, this.#reserve(2), POINTER_TAG | earlier);
      if (this.length <= MAX_POINTER_TARGET) this.#suffixes.set(hashes[suffix], this.length);
      this.#append(source, start + starts[suffix], start + starts[suffix + 1]);
    }
    scratch[this.#reserve(1)] = 0;
  }

  #append(bytes: Uint8Array, start: number = 0, end: number = bytes.length): void {
    for (let from = start, to = this.#reserve(end - start); from < end;) scratch[to++] = bytes[from++];
  }

  #reserve(bytes: number): number {
    if (this.length + bytes > MAX_MESSAGE_BYTES) throw new MalformedMessage("message too large");
    this.length += bytes;
    return this.length - bytes;
  }
}

/** Two suffixes may share a hash. */
function isWrittenAt(at: number, suffix: number, end: number): boolean {
  return skipName(scratch, at, end) !== MALFORMED && labels.suffixIs(suffix, foldName(readName(scratch, at, end)));
}
