/** A record in a ring: fixed fields, the name as it was on the wire, then texts that each start with their length. */
import type { Security, Source } from "../../query/answer.ts";
import { copyWords } from "../../query/packet.ts";
import type { Query } from "../../query/query.ts";
import { type Address, ADDRESS_WORDS } from "../../wire/address.ts";
import { WORD_BYTES, wordsFor } from "../../wire/bytes.ts";
import { HEADER_BYTES, QUESTION_TAIL_BYTES } from "../../wire/header.ts";
import { nameToText } from "../../wire/name.ts";

/** The longest name fits with every byte escaped. */
const MAX_TEXT_BYTES = 1024;
/** Every text fits at its longest. */
export const MAX_RECORD_WORDS = 2048;
/** No reply was sent. */
export const NO_RCODE = -1;

/** Memory for records, seen as words and as bytes. */
export interface RecordBuffer {
  readonly words: Int32Array;
  readonly bytes: Buffer;
}

export function newRecordBuffer(size: number): RecordBuffer {
  const words = new Int32Array(size);
  return { words, bytes: Buffer.from(words.buffer) };
}

/** The logs that a record is for, as bits. */
export const enum LogBit {
  Queries = 1,
  Nx = 2,
  List = 4,
}

/** The names are dnscrypt-proxy's, and are written as they stand. */
export enum LogOutcome {
  PASS,
  FORWARD,
  NXDOMAIN,
  SERVFAIL,
  RESPONSE_ERROR,
  REJECT,
  SYNTH,
  CLOAK,
  DROP,
}

export const enum Word {
  Logs,
  Seconds,
  Milliseconds,
  Type,
  Outcome,
  Source,
  Rcode,
  Protocol,
  Security,
  DurationMs,
  Texts,
  NameWords,
  Client,
  Name = Client + ADDRESS_WORDS,
}

/** The texts of a query's record, which may stop after any of them. */
export const enum Text {
  Group,
  Server,
  Relay,
  Reason,
  List,
  Rule,
  Via,
}

export interface LogEntry {
  logs: number;
  seconds: number;
  unixMs: number;
  client: Address;
  name: string;
  type: number;
  outcome: LogOutcome;
  source: Source;
  rcode: number;
  /** An index into `PROTOCOLS`. */
  protocol: number;
  security: Security;
  durationMs: number;
  /** For a list: its name, the rule, and the alias or address that matched. Otherwise those of `Text`. */
  texts: string[];
  end: number;
}

/** Writes what all records have, and returns where the texts go. */
export function writeQuery({ words }: RecordBuffer, at: number, logs: number, query: Query, unixMs: number): number {
  const nameWords = wordsFor(query.questionEnd - QUESTION_TAIL_BYTES - HEADER_BYTES);
  words[at + Word.Logs] = logs;
  const seconds = Math.floor(unixMs / 1000);
  words[at + Word.Seconds] = seconds;
  words[at + Word.Milliseconds] = unixMs - seconds * 1000;
  words[at + Word.Type] = query.type;
  words[at + Word.NameWords] = nameWords;
  copyWords(query.client, 0, words, at + Word.Client, ADDRESS_WORDS);
  copyWords(query.packet.words, HEADER_BYTES / WORD_BYTES, words, at + Word.Name, nameWords);
  return at + Word.Name + nameWords;
}

export function writeText({ words, bytes }: RecordBuffer, at: number, text: string | undefined): number {
  words[at] = text === undefined ? 0 : bytes.write(text, (at + 1) * WORD_BYTES, MAX_TEXT_BYTES);
  return at + 1 + wordsFor(words[at]);
}

/** What `writeText` writes, for a text that is written so often that it is better copied. */
export function encodeText(text: string): Int32Array {
  const buffer = newRecordBuffer(1 + wordsFor(MAX_TEXT_BYTES));
  return buffer.words.slice(0, writeText(buffer, 0, text));
}

export function readEntry({ words, bytes }: RecordBuffer, at: number): LogEntry {
  const seconds = words[at + Word.Seconds] >>> 0;
  const texts: string[] = [];
  let end = at + Word.Name + words[at + Word.NameWords];
  for (let left = words[at + Word.Texts]; left > 0; left--) {
    const start = (end + 1) * WORD_BYTES;
    texts.push(bytes.toString("utf8", start, start + words[end]));
    end += 1 + wordsFor(words[end]);
  }
  return {
    logs: words[at + Word.Logs],
    seconds,
    unixMs: seconds * 1000 + words[at + Word.Milliseconds],
    client: words.slice(at + Word.Client, at + Word.Name),
    name: nameToText(bytes, (at + Word.Name) * WORD_BYTES),
    type: words[at + Word.Type],
    outcome: words[at + Word.Outcome],
    source: words[at + Word.Source],
    rcode: words[at + Word.Rcode],
    protocol: words[at + Word.Protocol],
    security: words[at + Word.Security],
    durationMs: words[at + Word.DurationMs],
    texts,
    end,
  };
}
