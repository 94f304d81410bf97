import type { Answer } from "../../query/answer.ts";
import type { Query } from "../../query/query.ts";
import { ADDRESS_WORDS, formatAddress, IPV4_BYTES, IPV6_BYTES, type Network, setIPv4 } from "../../wire/address.ts";
import { readU16, readU32 } from "../../wire/bytes.ts";
import { RecordCursor } from "../../wire/cursor.ts";
import { Header } from "../../wire/header.ts";
import { Labels } from "../../wire/labels.ts";
import { expandName, MALFORMED, MAX_NAME_BYTES, nameToText, skipName } from "../../wire/name.ts";
import { hintBytes, isServiceType, ParamCursor } from "../../wire/svcb.ts";
import { RecordClass, RecordType } from "../../wire/types.ts";
import { extract } from "../filters/nat64.ts";
import type { ListAction, Match, ActiveRules } from "../lists/types.ts";

const PRIORITY_BYTES = 2;
/** The priority of an SVCB or HTTPS record that is an alias (RFC 9460 §2.4.2). */
const ALIAS_MODE = 0;

/** Looks up an answer's alias targets and addresses, without allocating. */
export class AnswerScanner {
  readonly #record = new RecordCursor();
  readonly #params = new ParamCursor();
  readonly #address = new Int32Array(ADDRESS_WORDS);
  readonly #target = new Uint8Array(MAX_NAME_BYTES);
  readonly #labels = new Labels();
  #matchedAddress = false;

  /** An IPv6 address under one of the `nat64` prefixes also counts as the IPv4 address inside it. */
  constructor(private readonly nat64: Network[]) {}

  /** The rule that decides: one that allows any address, or else the first that blocks a target or an address. */
  scan(query: Query, answer: Answer, rules: ActiveRules): Match | undefined {
    if (this.#first("block", query, answer, rules) === undefined) return undefined;
    // A match lasts only until the next lookup, so the block is found again.
    return this.#first("allow", query, answer, rules) ?? this.#first("block", query, answer, rules);
  }

  /** The target or the address that the last scan's rule matched. */
  via(): string {
    return this.#matchedAddress ? formatAddress(this.#address) : nameToText(this.#target);
  }

  /** Where the additional section starts, if it holds a blocked address. */
  blockedAdditionalsAt(query: Query, { bytes }: Answer, rules: ActiveRules): number | undefined {
    if (!rules.hasAddresses || readU16(bytes, Header.Additionals) === 0) return undefined;
    this.#record.overAdditionals(bytes, query.questionEnd);
    const start = this.#record.end;
    while (this.#record.next(bytes)) if (this.#matchAddresses("block", query, bytes, rules) !== undefined) return start;
    return undefined;
  }

  #first(action: ListAction, query: Query, { bytes }: Answer, rules: ActiveRules): Match | undefined {
    for (this.#record.overAnswers(bytes, query.questionEnd); this.#record.next(bytes);) {
      let match = rules.hasAddresses ? this.#matchAddresses(action, query, bytes, rules) : undefined;
      this.#matchedAddress = match !== undefined;
      // An allowed target exempts only itself. `$dnstype` goes by the record's own type, as in AdGuard.
      if (match === undefined && action === "block" && this.#readTarget(bytes))
        match = rules.matchName(this.#labels.read(this.#target), this.#record.type, query);
      if (match?.action === action) return match;
    }
    return undefined;
  }

  /** Tries the record's address, or each of its hints (RFC 9460 §7.3). */
  #matchAddresses(action: ListAction, query: Query, message: Uint8Array, rules: ActiveRules): Match | undefined {
    const { type, dataAt, end } = this.#record;
    if (this.#record.class !== RecordClass.IN) return undefined;
    if (type === RecordType.A || type === RecordType.AAAA) {
      const size = type === RecordType.A ? IPV4_BYTES : IPV6_BYTES;
      const match = end - dataAt === size ? this.#matchAddress(query, message, dataAt, size, rules) : undefined;
      return match?.action === action ? match : undefined;
    }
    if (!isServiceType(type)) return undefined;
    for (this.#params.over(message, dataAt, end); this.#params.next(message);) {
      const size = hintBytes(this.#params.key);
      for (let at = this.#params.valueAt; size > 0 && at < this.#params.end; at += size) {
        const match = this.#matchAddress(query, message, at, size, rules);
        if (match?.action === action) return match;
      }
    }
    return undefined;
  }

  #matchAddress(query: Query, message: Uint8Array, at: number, size: number, rules: ActiveRules): Match | undefined {
    const address = this.#address;
    if (size === IPV4_BYTES) return rules.matchAddress(setIPv4(address, readU32(message, at)), query);
    for (let word = 0; word < ADDRESS_WORDS; word++) address[word] = readU32(message, at + 4 * word);
    let match = rules.matchAddress(address, query);
    for (let prefix = 0; match === undefined && prefix < this.nat64.length; prefix++)
      if (extract(this.nat64[prefix], message, at, address)) match = rules.matchAddress(address, query);
    return match;
  }

  /** The root is no target: an alias to it says that the service does not exist. */
  #readTarget(message: Uint8Array): boolean {
    const { type, dataAt, end } = this.#record;
    let at = dataAt;
    if (isServiceType(type)) {
      if (readU16(message, at) !== ALIAS_MODE) return false;
      at += PRIORITY_BYTES;
    } else if (type !== RecordType.CNAME && type !== RecordType.DNAME) return false;
    if (skipName(message, at, end) === MALFORMED) return false;
    expandName(message, at, this.#target);
    return this.#target[0] !== 0;
  }
}
