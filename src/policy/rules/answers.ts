/** An answer can hold records of other names than the one asked. The rules see each as if it had been asked for. */
import { type Answer, Source } from "../../query/answer.ts";
import type { Query } from "../../query/query.ts";
import { builtAnswer, rewritten } from "../../query/replies.ts";
import { readU16 } from "../../wire/bytes.ts";
import { RecordCursor } from "../../wire/cursor.ts";
import { Header, HEADER_BYTES } from "../../wire/header.ts";
import { decodeMessage } from "../../wire/message.ts";
import { POINTER_TAG } from "../../wire/name.ts";
import { RecordType } from "../../wire/types.ts";
import type { Subject } from "./evaluate.ts";
import { denies, describeRule, hides, type Rule } from "./load.ts";
import { RecordOwner } from "./owner.ts";

/** In place of a rule's index. */
export const NO_RULE = -1;
const QUESTION_POINTER = POINTER_TAG | HEADER_BYTES;

const records = new RecordCursor();
const owner = new RecordOwner();

/** It allocates nothing for an answer that passes. */
export class AnswerRules {
  constructor(
    private readonly rules: Rule[],
    private readonly firstMatch: (subject: Subject) => number,
  ) {}

  /** The rule that denies a name in the answer's chain of aliases. The names after an allowed one are not checked. */
  denialOfTarget(query: Query, { bytes }: Answer): number {
    for (records.overAnswers(bytes, query.questionEnd); records.next(bytes);) {
      // A DNAME's owner is no part of the chain, and a signature's is that of another record.
      if (records.type === RecordType.DNAME || records.type === RecordType.RRSIG) continue;
      if (readU16(bytes, records.start) === QUESTION_POINTER) continue;
      const index = this.firstMatch(owner.read(query, bytes, records.start, query.type));
      if (index === NO_RULE) continue;
      if (this.rules[index].action.kind === "allow") break;
      if (denies(this.rules[index])) return index;
    }
    return NO_RULE;
  }

  /** Leaves out the additional records that the client would not get by asking for them. */
  withoutHidden(query: Query, answer: Answer): Answer {
    const { bytes } = answer;
    if (answer.source === Source.Dropped || readU16(bytes, Header.Additionals) === 0) return answer;
    let hidden: Set<number> | undefined;
    records.overAdditionals(bytes, query.questionEnd);
    for (let place = 0; records.next(bytes); place++) {
      const type = records.type === RecordType.RRSIG ? readU16(bytes, records.dataAt) : records.type;
      const index = this.firstMatch(owner.read(query, bytes, records.start, type));
      if (index === NO_RULE || !hides(this.rules[index])) continue;
      query.trace?.("rule", `${describeRule(this.rules[index])}, for an additional record`);
      (hidden ??= new Set()).add(place);
    }
    return hidden === undefined ? answer : withoutAdditionals(query, answer, hidden);
  }
}

function withoutAdditionals(query: Query, answer: Answer, places: Set<number>): Answer {
  return rewritten(query, () => {
    const message = decodeMessage(answer.bytes, answer.length);
    const additionals = message.additionals.filter((_, place) => !places.has(place));
    const rest = builtAnswer(query, { ...message, additionals }, answer.source, answer.error);
    rest.copyUpstreamFrom(answer);
    rest.security = answer.security;
    return rest;
  });
}
