/** Encodes a zone's answers as templates. */
import { type Answer, Source } from "../query/answer.ts";
import type { Query } from "../query/query.ts";
import { builtAnswer, type Sections } from "../query/replies.ts";
import { AnswerTemplate } from "../query/template.ts";
import { readU16 } from "../wire/bytes.ts";
import { Header, HEADER_BYTES, QUESTION_TAIL_BYTES } from "../wire/header.ts";
import { encodeMessage } from "../wire/message.ts";
import { MAX_NAME_BYTES, MAX_POINTER_TARGET, type Name } from "../wire/name.ts";
import { RecordClass } from "../wire/types.ts";

export interface Prepared {
  answer(query: Query): Answer;
}

/** Gives the answer for the name that was asked. */
type Drafter = (asked: Name) => Sections;

const SHORT_LABEL = Uint8Array.of(1, 0);
const LONGER_LABEL = Uint8Array.of(2, 0, 0);
/** In a longer message, a long question could push a name beyond a pointer's reach. */
const MAX_TEMPLATE_BYTES = MAX_POINTER_TARGET - MAX_NAME_BYTES;

/**
 * An answer for `base` and every name below it, so that wildcards and denials take no memory per name. It is encoded
 * for two made-up names a byte apart in length: what differs is the compression pointers that move with the question.
 */
export function prepare(base: Name, draft: Drafter): Prepared {
  const { message, questionEnd } = encodeBelow(base, SHORT_LABEL, draft);
  const shifted = encodeBelow(base, LONGER_LABEL, draft).message;
  if (message.length > MAX_TEMPLATE_BYTES || shifted.length !== message.length + 1) {
    return { answer: (query) => builtAnswer(query, draft(query.key.name), Source.Local) };
  }
  const pointers: number[] = [];
  // Backwards, since a pointer's low byte always differs, and its high byte only sometimes.
  for (let at = message.length - 1; at >= questionEnd; at--) {
    if (message[at] !== shifted[at + 1]) pointers.push(--at - questionEnd);
  }
  const header = {
    flags: readU16(message, Header.Flags),
    answers: readU16(message, Header.Answers),
    authorities: readU16(message, Header.Authorities),
    additionals: readU16(message, Header.Additionals),
  };
  const records = message.slice(questionEnd);
  return new AnswerTemplate(Source.Local, header, records, pointers.length > 0 ? pointers : undefined, questionEnd);
}

function encodeBelow(base: Name, label: Uint8Array, draft: Drafter): { message: Uint8Array; questionEnd: number } {
  const name = Buffer.concat([label, base]);
  const message = encodeMessage({ ...draft(name), question: { name, type: 0, class: RecordClass.IN } });
  return { message, questionEnd: HEADER_BYTES + name.length + QUESTION_TAIL_BYTES };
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
