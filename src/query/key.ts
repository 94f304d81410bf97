import { wordsFor } from "../wire/bytes.ts";
import { HEADER_BYTES } from "../wire/header.ts";
import type { Question } from "../wire/message.ts";
import { foldWord, MAX_NAME_BYTES, type Name } from "../wire/name.ts";
import { copyWords, type Packet } from "./packet.ts";

const enum Word {
  TypeAndClass,
  /** The name's length in bytes, and the `Trait` bits. */
  Traits,
  UpstreamSet,
  /** The client subnet that the answer is for; zero when it is for everyone. */
  Scope,
  Name,
}

export const enum Trait {
  NameBytesMask = 0xff,
  DnssecOk = 0x100,
  CheckingDisabled = 0x200,
}

export const MAX_KEY_WORDS = Word.Name + wordsFor(MAX_NAME_BYTES);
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

  /** Takes the name from a packet's question, folding its case on the way. */
  set(packet: Packet, nameBytes: number, typeAndClass: number, traits: number): void {
    const { words } = this;
    const count = wordsFor(nameBytes);
    words[Word.TypeAndClass] = typeAndClass;
    words[Word.Traits] = traits | nameBytes;
    words[Word.UpstreamSet] = 0;
    words[Word.Scope] = 0;
    for (let i = 0; i < count; i++) words[Word.Name + i] = foldWord(packet.words[QUESTION_WORD + i]);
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
    let sum = 0;
    for (let i = 0; i < this.length; i++) {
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
    const key = new QueryKey(length);
    copyWords(words, at, key.words, 0, length);
    key.length = length;
    return key;
  }
}
