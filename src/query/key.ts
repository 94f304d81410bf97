import { ADDRESS_WORDS, type Network, prefixMask } from "../wire/address.ts";
import { wordsFor } from "../wire/bytes.ts";
import { HEADER_BYTES } from "../wire/header.ts";
import type { Question } from "../wire/message.ts";
import { foldWord, MAX_NAME_BYTES, type Name } from "../wire/name.ts";
import { familyBits } from "../wire/subnet.ts";
import { copyWords, type Packet } from "./packet.ts";

const enum Word {
  TypeAndClass,
  /** The name's length in bytes, and the `Trait` bits. */
  Traits,
  UpstreamSet,
  /** Zero, or a prefix length and the `Scope` bits. The subnet's address then follows the name. */
  Scope,
  Name,
}

export const enum Trait {
  NameBytesMask = 0xff,
  DnssecOk = 0x100,
  CheckingDisabled = 0x200,
}

const enum Scope {
  BitsMask = 0xff,
  Present = 0x100,
  /** The answer is for queries with just this subnet, not for the narrower ones in it (RFC 7871 §7.3.1). */
  Exact = 0x200,
}

export const MAX_KEY_WORDS = Word.Name + wordsFor(MAX_NAME_BYTES) + ADDRESS_WORDS;
/** The header is three words long, so a question's name starts on a word. */
const QUESTION_WORD = HEADER_BYTES / Int32Array.BYTES_PER_ELEMENT;

export type HashSeed = Int32Array;

export function randomSeed(): HashSeed {
  return crypto.getRandomValues(new Int32Array(2 * MAX_KEY_WORDS));
}

/** Everything that decides which answer the upstreams give. Queries with equal keys can share one. */
export class QueryKey {
  readonly words: Int32Array;
  length = 0;

  constructor(capacity: number = MAX_KEY_WORDS) {
    this.words = new Int32Array(capacity);
  }

  /** Leaves it with no name, so that it equals no query's key. */
  clear(): void {
    const { words } = this;
    words[Word.TypeAndClass] = words[Word.Traits] = words[Word.UpstreamSet] = words[Word.Scope] = 0;
    this.length = Word.Name;
  }

  /** Takes the name from a packet's question, folding its case on the way. */
  set(packet: Packet, nameBytes: number, typeAndClass: number, traits: number): void {
    const { words } = this;
    const count = wordsFor(nameBytes);
    words[Word.TypeAndClass] = typeAndClass;
    words[Word.Traits] = traits | nameBytes;
    words[Word.UpstreamSet] = 0;
    words[Word.Scope] = 0;
    const from = packet.words;
    for (let i = 0; i < count; i++) words[Word.Name + i] = foldWord(from[QUESTION_WORD + i]);
    // The last word may reach into the type. Words are little-endian, so those bytes are its high ones.
    words[Word.Name + count - 1] &= -1 >>> (8 * (-nameBytes & 3));
    this.length = Word.Name + count;
  }

  /** Which upstreams answer it. A stage that routes the query sets this before the cache is asked. */
  get upstreamSet(): number {
    return this.words[Word.UpstreamSet];
  }

  set upstreamSet(set: number) {
    this.words[Word.UpstreamSet] = set;
  }

  /** The client subnet that the answer is for, if one went upstream. */
  get subnet(): Network | undefined {
    if (this.words[Word.Scope] === 0) return undefined;
    return { address: this.words.slice(this.#nameEnd, this.length), bits: this.words[Word.Scope] & Scope.BitsMask };
  }

  get isExact(): boolean {
    return (this.words[Word.Scope] & Scope.Exact) !== 0;
  }

  setSubnet({ address, bits }: Network, exact: boolean): void {
    const at = this.#nameEnd;
    this.words[Word.Scope] = Scope.Present | (exact ? Scope.Exact : 0) | bits;
    for (let word = 0; word < ADDRESS_WORDS; word++) this.words[at + word] = address[word] & prefixMask(bits, word);
    this.length = at + ADDRESS_WORDS;
  }

  /** The key to store an answer under, when `sent` went upstream and came back with this scope. */
  scopedTo(sent: Network, scopeBits: number): QueryKey {
    const optedOut = sent.bits === familyBits(sent);
    const bits = Math.max(familyBits(sent), Math.min(scopeBits, sent.bits));
    const key = this.copy();
    key.setSubnet({ address: sent.address, bits }, optedOut || scopeBits > sent.bits);
    return key;
  }

  get #nameEnd(): number {
    return Word.Name + wordsFor(this.words[Word.Traits] & Trait.NameBytesMask);
  }

  get question(): Question {
    return {
      name: this.name,
      type: this.words[Word.TypeAndClass] >>> 16,
      class: this.words[Word.TypeAndClass] & 0xffff,
    };
  }

  has(trait: Trait): boolean {
    return (this.words[Word.Traits] & trait) !== 0;
  }

  /** The name in lower case. */
  get name(): Name {
    const name = new Uint8Array(this.words[Word.Traits] & Trait.NameBytesMask);
    for (let at = 0; at < name.length; at++) name[at] = this.words[Word.Name + (at >> 2)] >> (8 * (at & 3));
    return name;
  }

  /** Never zero. Each half word has a secret multiplier, so a client cannot make names collide. */
  hash(seed: HashSeed): number {
    return this.#hashWords(seed, 0, this.length);
  }

  /** The same, of the name alone. */
  nameHash(seed: HashSeed): number {
    return this.#hashWords(seed, Word.Name, this.#nameEnd);
  }

  #hashWords(seed: HashSeed, start: number, end: number): number {
    let sum = 0;
    for (let i = start; i < end; i++) {
      const word = this.words[i];
      sum = (sum + Math.imul(word & 0xffff, seed[2 * i]) + Math.imul(word >>> 16, seed[2 * i + 1])) | 0;
    }
    const mixed = Math.imul(sum ^ (sum >>> 16), 0x85ebca6b);
    return (mixed ^ (mixed >>> 15)) | 1;
  }

  /** Whether this key is the `length` words at `at`. */
  matches(words: Int32Array, at: number, length: number): boolean {
    if (length !== this.length) return false;
    for (let i = 0; i < length; i++) if (words[at + i] !== this.words[i]) return false;
    return true;
  }

  copy(): QueryKey {
    return QueryKey.at(this.words, 0, this.length);
  }

  /** A copy of the key that is the `length` words at `at`. */
  static at(words: Int32Array, at: number, length: number): QueryKey {
    const key = new QueryKey(length + ADDRESS_WORDS);
    copyWords(words, at, key.words, 0, length);
    key.length = length;
    return key;
  }
}
