/** Answers that are encoded once, and then copied behind each question. */
import { type Answer, Source } from "../query/answer.ts";
import type { Query } from "../query/query.ts";
import { builtAnswer } from "../query/replies.ts";
import { readU16, writeU16 } from "../wire/bytes.ts";
import { HEADER_BYTES, QUESTION_TAIL_BYTES } from "../wire/header.ts";
import { type MessageDraft, encodeMessage } from "../wire/message.ts";
import { MAX_NAME_BYTES, MAX_POINTER_TARGET, type Name } from "../wire/name.ts";
import { RecordClass } from "../wire/types.ts";

export interface Prepared {
  answer(query: Query): Answer;
}

export type Sections = Omit<MessageDraft, "question">;
/** Gives the answer for the name that was asked. */
export type Drafter = (asked: Name) => Sections;

const SHORT_LABEL = Uint8Array.of(1, 0);
const LONGER_LABEL = Uint8Array.of(2, 0, 0);
/** In a longer message, a long question could push a name beyond a pointer's reach. */
const MAX_STENCIL_BYTES = MAX_POINTER_TARGET - MAX_NAME_BYTES;
const NO_POINTERS: readonly number[] = [];

/**
 * An answer for `base` and every name below it, so that wildcards and denials take no memory per name. It is encoded
 * for two made-up names a byte apart in length: what differs is the compression pointers that move with the question.
 */
export function prepare(base: Name, draft: Drafter): Prepared {
  const { message, questionEnd } = encodeBelow(base, SHORT_LABEL, draft);
  const shifted = encodeBelow(base, LONGER_LABEL, draft).message;
  if (message.length > MAX_STENCIL_BYTES || shifted.length !== message.length + 1) {
    return { answer: (query) => builtAnswer(query, draft(query.key.name), Source.Local) };
  }
  const pointers: number[] = [];
  // Backwards, since a pointer's low byte always differs, and its high byte only sometimes.
  for (let at = message.length - 1; at >= questionEnd; at--) {
    if (message[at] !== shifted[at + 1]) pointers.push(--at);
  }
  return new Stencil(message, questionEnd, pointers.length > 0 ? pointers : NO_POINTERS);
}

function encodeBelow(base: Name, label: Uint8Array, draft: Drafter): { message: Uint8Array; questionEnd: number } {
  const name = Buffer.concat([label, base]);
  const message = encodeMessage({ ...draft(name), question: { name, type: 0, class: RecordClass.IN } });
  return { message, questionEnd: HEADER_BYTES + name.length + QUESTION_TAIL_BYTES };
}

class Stencil implements Prepared {
  constructor(
    private readonly message: Uint8Array,
    private readonly questionEnd: number,
    private readonly pointers: readonly number[],
  ) {}

  answer(query: Query): Answer {
    const { message, pointers } = this;
    const shift = query.questionEnd - this.questionEnd;
    const answer = query.replyBuffer(message.length + shift).from(Source.Local);
    const { bytes } = answer;
    answer.copyFrom(query.packet, 0, query.questionEnd);
    for (let at = 0; at < HEADER_BYTES; at++) bytes[at] = message[at];
    for (let at = this.questionEnd; at < message.length; at++) bytes[at + shift] = message[at];
    for (let i = 0; i < pointers.length; i++) {
      writeU16(bytes, pointers[i] + shift, readU16(message, pointers[i]) + shift);
    }
    answer.length = message.length + shift;
    return answer;
  }
}

/** Writes other addresses into an answer each time, starting one further on. Its records must be addresses only. */
export class RotatedAddresses implements Prepared {
  #turn = 0;

  constructor(
    private readonly blank: Prepared,
    private readonly addresses: Uint8Array[],
    private readonly perAnswer: number,
  ) {}

  answer(query: Query): Answer {
    const { addresses, perAnswer } = this;
    const answer = this.blank.answer(query);
    const recordBytes = (answer.length - query.questionEnd) / perAnswer;
    for (let i = 0; i < perAnswer; i++) {
      const address = addresses[(this.#turn + i) % addresses.length];
      answer.bytes.set(address, query.questionEnd + (i + 1) * recordBytes - address.length);
    }
    this.#turn = (this.#turn + 1) % addresses.length;
    return answer;
  }
}
