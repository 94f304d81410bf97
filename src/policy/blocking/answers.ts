import type { Answer } from "../../query/answer.ts";
import type { Query } from "../../query/query.ts";
import { ADDRESS_WORDS, formatAddress, IPV4_BYTES, IPV6_BYTES, setIPv4 } from "../../wire/address.ts";
import { readU16, readU32 } from "../../wire/bytes.ts";
import { RecordCursor } from "../../wire/cursor.ts";
import { Labels } from "../../wire/labels.ts";
import { MALFORMED, MAX_NAME_BYTES, MAX_POINTER_TARGET, nameToText, POINTER_TAG, skipName } from "../../wire/name.ts";
import { RecordClass, RecordType } from "../../wire/types.ts";
import type { Match, Selection } from "../lists/types.ts";

const PRIORITY_BYTES = 2;
/** The priority of an SVCB or HTTPS record that is an alias (RFC 9460 §2.4.2). */
const ALIAS_MODE = 0;

/** Looks up an answer's alias targets and addresses, without allocating. */
export class AnswerScanner {
  readonly #record = new RecordCursor();
  readonly #address = new Int32Array(ADDRESS_WORDS);
  readonly #target = new Uint8Array(MAX_NAME_BYTES);
  readonly #labels = new Labels();
  #matchedAddress = false;

  /** The rule that decides: one that allows any address, or else the first that blocks a target or an address. */
  scan(query: Query, answer: Answer, rules: Selection): Match | undefined {
    if (this.#firstBlock(query, answer, rules) === undefined) return undefined;
    // A match lasts only until the next lookup, so the block is found again.
    return this.#allowedAddress(query, answer, rules) ?? this.#firstBlock(query, answer, rules);
  }

  /** The target or the address that the last scan's rule matched. */
  via(): string {
    return this.#matchedAddress ? formatAddress(this.#address) : nameToText(this.#target);
  }

  #firstBlock(query: Query, answer: Answer, rules: Selection): Match | undefined {
    const { bytes } = answer;
    for (this.#record.overAnswers(bytes, query.questionEnd); this.#record.next(bytes);) {
      let match: Match | undefined;
      this.#matchedAddress = rules.hasAddresses && this.#readAddress(bytes);
      if (this.#matchedAddress) match = rules.matchAddress(this.#address);
      else if (this.#readTarget(bytes)) match = rules.matchName(this.#labels.read(this.#target), query.type);
      if (match?.action === "block") return match;
    }
    return undefined;
  }

  #allowedAddress(query: Query, { bytes }: Answer, rules: Selection): Match | undefined {
    this.#matchedAddress = true;
    for (this.#record.overAnswers(bytes, query.questionEnd); this.#record.next(bytes);) {
      const match = this.#readAddress(bytes) ? rules.matchAddress(this.#address) : undefined;
      if (match?.action === "allow") return match;
    }
    return undefined;
  }

  #readAddress(message: Uint8Array): boolean {
    const { type, dataAt, end } = this.#record;
    if (this.#record.class !== RecordClass.IN) return false;
    if (type === RecordType.A && end - dataAt === IPV4_BYTES) {
      setIPv4(this.#address, readU32(message, dataAt));
      return true;
    }
    if (type !== RecordType.AAAA || end - dataAt !== IPV6_BYTES) return false;
    for (let word = 0; word < ADDRESS_WORDS; word++) this.#address[word] = readU32(message, dataAt + 4 * word);
    return true;
  }

  /** The root is no target: an alias to it says that the service does not exist. */
  #readTarget(message: Uint8Array): boolean {
    const { type, dataAt, end } = this.#record;
    let at = dataAt;
    if (type === RecordType.SVCB || type === RecordType.HTTPS) {
      if (readU16(message, at) !== ALIAS_MODE) return false;
      at += PRIORITY_BYTES;
    } else if (type !== RecordType.CNAME && type !== RecordType.DNAME) return false;
    if (skipName(message, at, end) === MALFORMED) return false;
    expandName(message, at, this.#target);
    return this.#target[0] !== 0;
  }
}

/** Copies the sound name at `start`, following its pointers. */
function expandName(message: Uint8Array, start: number, into: Uint8Array): void {
  let length = 0;
  for (let at = start; message[at] !== 0;) {
    if (message[at] >= POINTER_TAG >> 8) at = readU16(message, at) & MAX_POINTER_TARGET;
    else for (const next = at + message[at] + 1; at < next; at++) into[length++] = message[at];
  }
  into[length] = 0;
}
