import type { Config } from "../../config/schema.ts";
import type { Answer } from "../../query/answer.ts";
import type { Query } from "../../query/query.ts";
import type { Resolver } from "../../query/resolver.ts";
import { type AnswerFilter, filtered } from "../../query/stage.ts";
import { ADDRESS_WORDS, IPV4_BYTES, IPV6_BYTES, type Network, setIPv4 } from "../../wire/address.ts";
import { readU32 } from "../../wire/bytes.ts";
import { RecordCursor } from "../../wire/cursor.ts";
import { ErrorCode } from "../../wire/edns.ts";
import { NameMap } from "../../wire/name-map.ts";
import { hintBytes, isServiceType, ParamCursor } from "../../wire/svcb.ts";
import { RecordType } from "../../wire/types.ts";
import { BLOCKED_NODATA } from "../denials.ts";
import { extract, WELL_KNOWN_PREFIX } from "./nat64.ts";
import { PRIVATE_ADDRESSES } from "./private-addresses.ts";

const REBINDING = { code: ErrorCode.Blocked, text: "block_rebinding: a private or malformed address" };

const records = new RecordCursor();
const params = new ParamCursor();
const address = new Int32Array(ADDRESS_WORDS);

/** Keeps public names from pointing into the network. An address that cannot be read counts as private. */
export class RebindingGuard implements Resolver, AnswerFilter {
  readonly #exceptions: NameMap<true>;
  readonly #nat64: Network[];

  constructor(
    config: Pick<Config, "rebinding_exceptions" | "dns64">,
    private readonly next: Resolver,
  ) {
    this.#exceptions = new NameMap(config.rebinding_exceptions.map((name) => [name, true] as const));
    this.#nat64 = [...config.dns64.prefix, WELL_KNOWN_PREFIX];
  }

  resolve(query: Query): Answer | PromiseLike<Answer> {
    return filtered(this, query, this.next.resolve(query));
  }

  filterAnswer(query: Query, answer: Answer): Answer {
    if (!answer.isRemote || query.forwarded || !this.#pointsInward(answer.bytes, query.questionEnd)) return answer;
    // By the question's name alone: anyone can make an alias that leads to an excepted name.
    if (this.#exceptions.closest(query.labels)) {
      query.trace?.("rebinding", "rebinding_exceptions lets the name have a private address");
      return answer;
    }
    query.trace?.("rebinding", "the answer holds a private or malformed address");
    return BLOCKED_NODATA.answer(query, REBINDING);
  }

  #pointsInward(bytes: Uint8Array, questionEnd: number): boolean {
    records.overAll(bytes, questionEnd);
    while (records.next(bytes)) {
      const { type, dataAt, end } = records;
      if (type === RecordType.A || type === RecordType.AAAA) {
        const size = type === RecordType.A ? IPV4_BYTES : IPV6_BYTES;
        if (end - dataAt !== size || this.#isPrivate(bytes, dataAt, size)) return true;
      } else if (isServiceType(type) && this.#hintsInward(bytes, dataAt, end)) return true;
    }
    return false;
  }

  #hintsInward(bytes: Uint8Array, dataAt: number, end: number): boolean {
    if (!params.over(bytes, dataAt, end)) return true;
    while (params.next(bytes)) {
      const size = hintBytes(params.key);
      if (size === 0) continue;
      for (let at = params.valueAt; at < params.end; at += size) if (this.#isPrivate(bytes, at, size)) return true;
    }
    return false;
  }

  #isPrivate(bytes: Uint8Array, at: number, size: number): boolean {
    if (size === IPV4_BYTES) return PRIVATE_ADDRESSES.has(setIPv4(address, readU32(bytes, at) | 0));
    for (let i = 0; i < this.#nat64.length; i++)
      if (extract(this.#nat64[i], bytes, at, address)) return PRIVATE_ADDRESSES.has(address);
    for (let word = 0; word < ADDRESS_WORDS; word++) address[word] = readU32(bytes, at + 4 * word);
    return PRIVATE_ADDRESSES.has(address);
  }
}
