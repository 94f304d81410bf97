/** `cache_rotate`. Most clients connect to the first address that they are given. */
import { IPV4_BYTES } from "../wire/address.ts";
import { RecordCursor } from "../wire/cursor.ts";
import { MAX_MESSAGE_BYTES } from "../wire/header.ts";
import { sameNameAt } from "../wire/name.ts";
import { Field } from "../wire/records.ts";

const cursor = new RecordCursor();
const dataOffsets = new Uint16Array(Math.ceil(MAX_MESSAGE_BYTES / (Field.Data + IPV4_BYTES)));

/**
 * Shuffles the answer's first set of `type`, A or AAAA, in place. Only the addresses move, so aliases keep their order
 * and compression pointers stay right. Round robin could give a client that asks regularly the same order each time.
 */
export function shuffleAddresses(message: Uint8Array, questionEnd: number, type: number): void {
  let count = 0;
  let ownerAt = 0;
  let setClass = 0;
  let size = 0;
  for (cursor.overAnswers(message, questionEnd); cursor.next(message);) {
    if (cursor.type !== type) continue;
    const { start, dataAt, end } = cursor;
    if (count === 0) {
      ownerAt = start;
      setClass = cursor.class;
      size = end - dataAt;
    } else if (cursor.class !== setClass || end - dataAt !== size || !sameNameAt(message, ownerAt, start)) continue;
    dataOffsets[count++] = dataAt;
    swap(message, dataAt, dataOffsets[Math.floor(Math.random() * count)], size);
  }
}

function swap(message: Uint8Array, a: number, b: number, size: number): void {
  for (let at = 0; at < size; at++) {
    const byte = message[a + at];
    message[a + at] = message[b + at];
    message[b + at] = byte;
  }
}
