import { readU16 } from "./bytes.ts";
import { Header } from "./header.ts";
import { POINTER_TAG } from "./name.ts";
import { Field } from "./records.ts";

/** Steps through the records of a message that is known to be sound, without allocating. */
export class RecordCursor {
  start = 0;
  type = 0;
  class = 0;
  dataAt = 0;
  end = 0;
  #left = 0;

  /** `next` then visits the answer section. */
  overAnswers(message: Uint8Array, questionEnd: number): void {
    this.end = questionEnd;
    this.#left = readU16(message, Header.Answers);
  }

  /** `next` then visits every section. */
  overAll(message: Uint8Array, questionEnd: number): void {
    this.overAnswers(message, questionEnd);
    this.#left += readU16(message, Header.Authorities) + readU16(message, Header.Additionals);
  }

  /** `next` then visits the additional section, which starts at `end`. */
  overAdditionals(message: Uint8Array, questionEnd: number): void {
    this.overAll(message, questionEnd);
    while (this.#left > readU16(message, Header.Additionals)) this.next(message);
  }

  next(message: Uint8Array): boolean {
    if (this.#left === 0) return false;
    this.#left--;
    let at = (this.start = this.end);
    while (message[at] !== 0 && message[at] < POINTER_TAG >> 8) at += message[at] + 1;
    at += message[at] === 0 ? 1 : 2;
    this.type = readU16(message, at + Field.Type);
    this.class = readU16(message, at + Field.Class);
    this.dataAt = at + Field.Data;
    this.end = this.dataAt + readU16(message, at + Field.DataLength);
    return true;
  }
}
