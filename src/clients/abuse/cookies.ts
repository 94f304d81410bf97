/** Server cookies (RFC 7873), laid out so that other implementations can share a secret (RFC 9018 §4). */
import type { Query } from "../../query/query.ts";
import type { Clock } from "../../system/clock.ts";
import { ADDRESS_WORDS, isIPv4 } from "../../wire/address.ts";
import { readU32, writeU32 } from "../../wire/bytes.ts";
import { NO_OPTION, OPTION_HEADER_BYTES, OptionCode, optionLength } from "../../wire/edns.ts";
import { Rcode } from "../../wire/header.ts";
import { SipHash, SIPHASH_BYTES, SIPHASH_KEY_BYTES } from "./siphash.ts";

/** Offsets in the option's data. The client's cookie comes first. */
const enum Cookie {
  Version = 8,
  Timestamp = 12,
  Hash = 16,
  End = 24,
}

const VERSION = 1;
const CLIENT_BYTES = 8;
/** RFC 7873 §4: with a server cookie from any implementation. */
const MIN_FULL_BYTES = 16;
const MAX_FULL_BYTES = 40;
/** RFC 9018 §4.3. */
const MAX_AGE_SECONDS = 3600;
const MAX_AHEAD_SECONDS = 300;

export function randomCookieSecret(): Uint8Array {
  return crypto.getRandomValues(new Uint8Array(SIPHASH_KEY_BYTES));
}

/** It keeps nothing about a client or a query: every reply gets a fresh cookie. */
export class Cookies {
  readonly #sipHash: SipHash;
  /** What is hashed: a cookie up to its hash, then the client's address. */
  readonly #input = new Uint8Array(Cookie.Hash + 4 * ADDRESS_WORDS);
  readonly #fresh = new Uint8Array(Cookie.End);

  constructor(
    secret: Uint8Array,
    private readonly clock: Clock,
  ) {
    this.#sipHash = new SipHash(secret);
  }

  /** RFC 7873 §5.2.2. */
  isMalformed(query: Query): boolean {
    const at = query.optionAt(OptionCode.Cookie);
    return at !== NO_OPTION && !isLegal(optionLength(query.packet.bytes, at));
  }

  /** The response code for a query that has no question, and asks only for a cookie (RFC 7873 §5.4). */
  rcodeForCookieQuery(query: Query): Rcode {
    const at = query.optionAt(OptionCode.Cookie);
    if (at === NO_OPTION || this.isMalformed(query)) return Rcode.FormErr;
    const isFirst = optionLength(query.packet.bytes, at) === CLIENT_BYTES;
    return isFirst || this.provesAddress(query) ? Rcode.NoError : Rcode.BadCookie;
  }

  /** Whether the query returns a cookie that was lately sent to its address. */
  provesAddress(query: Query): boolean {
    const { bytes } = query.packet;
    const optionAt = query.optionAt(OptionCode.Cookie);
    if (optionAt === NO_OPTION || optionLength(bytes, optionAt) !== Cookie.End) return false;
    const at = optionAt + OPTION_HEADER_BYTES;
    // Serial arithmetic (RFC 1982), since the timestamp wraps.
    const age = (this.#seconds() - readU32(bytes, at + Cookie.Timestamp)) | 0;
    if (bytes[at + Cookie.Version] !== VERSION || age > MAX_AGE_SECONDS || age < -MAX_AHEAD_SECONDS) return false;
    const hash = this.#hash(bytes, at, query);
    let difference = 0;
    for (let i = 0; i < SIPHASH_BYTES; i++) difference |= hash[i] ^ bytes[at + Cookie.Hash + i];
    return difference === 0;
  }

  /** The option's data for the reply, if the query has a cookie. It is valid until the next call. */
  replyTo(query: Query): Uint8Array | undefined {
    const { bytes } = query.packet;
    const at = query.optionAt(OptionCode.Cookie);
    if (at === NO_OPTION || !isLegal(optionLength(bytes, at))) return undefined;
    const fresh = this.#fresh;
    for (let i = 0; i < CLIENT_BYTES; i++) fresh[i] = bytes[at + OPTION_HEADER_BYTES + i];
    fresh[Cookie.Version] = VERSION;
    writeU32(fresh, Cookie.Timestamp, this.#seconds());
    fresh.set(this.#hash(fresh, 0, query), Cookie.Hash);
    return fresh;
  }

  #hash(cookie: Uint8Array, at: number, { client }: Query): Uint8Array {
    const input = this.#input;
    let length = 0;
    for (; length < Cookie.Hash; length++) input[length] = cookie[at + length];
    for (let word = isIPv4(client) ? ADDRESS_WORDS - 1 : 0; word < ADDRESS_WORDS; word++, length += 4)
      writeU32(input, length, client[word]);
    return this.#sipHash.hash(input, length);
  }

  #seconds(): number {
    return (this.clock.wall() / 1000) | 0;
  }
}

function isLegal(length: number): boolean {
  return length === CLIENT_BYTES || (length >= MIN_FULL_BYTES && length <= MAX_FULL_BYTES);
}
