/**
 * Keys in rising order, each with an effect. An entry is a header word, then the words in which its key differs from
 * the one before. The first entry of a block has its whole key, so that a search can begin there.
 */
import { MAX_KEY_WORDS } from "./key.ts";

const OWN_BITS = 7;
const SHARED_BITS = 4;
const MAX_SHARED = (1 << SHARED_BITS) - 1;
const EFFECT_SHIFT = OWN_BITS + SHARED_BITS;
/** An effect this high does not fit in the header, and follows the key in a word of its own. */
const WIDE_EFFECT = 0xffff >> EFFECT_SHIFT;
const MAX_ENTRY_WORDS = 1 + MAX_KEY_WORDS + 1;
const KEYS_PER_BLOCK = 32;

/** How many words of the key follow the header. */
export function ownWords(header: number): number {
  return header & ((1 << OWN_BITS) - 1);
}

/** How many words the key takes from the start of the one before. */
export function sharedWords(header: number): number {
  return (header >> OWN_BITS) & MAX_SHARED;
}

export function entryWords(header: number): number {
  return 1 + ownWords(header) + (header >> EFFECT_SHIFT === WIDE_EFFECT ? 1 : 0);
}

export function effectAt(entries: Uint16Array, at: number): number {
  const effect = entries[at] >> EFFECT_SHIFT;
  return effect === WIDE_EFFECT ? entries[at + 1 + ownWords(entries[at])] : effect;
}

export class EntryWriter {
  keys = 0;
  /** Where each block starts. The entries of one key are never split between two. */
  readonly blocks: number[] = [];
  #entries: Uint16Array<ArrayBuffer>;
  #end = 0;
  readonly #last = new Uint16Array(MAX_KEY_WORDS);
  #lastLength = -1;
  /** The effects that the last key has. */
  readonly #effects: number[] = [];
  #effectCount = 0;

  constructor(expectedWords: number) {
    this.#entries = new Uint16Array(expectedWords + MAX_ENTRY_WORDS);
  }

  get entries(): Uint16Array<ArrayBuffer> {
    return this.#entries.subarray(0, this.#end);
  }

  /** Keys must come in order. A repeat of a key with the same effect is dropped. */
  write(words: Uint16Array, start: number, length: number, effect: number): void {
    const last = this.#last;
    let shared = 0;
    while (shared < length && shared < this.#lastLength && words[start + shared] === last[shared]) shared++;
    if (shared === length && length === this.#lastLength) {
      for (let at = 0; at < this.#effectCount; at++) if (this.#effects[at] === effect) return;
    } else {
      for (let at = shared; at < length; at++) last[at] = words[start + at];
      this.#lastLength = length;
      this.#effectCount = 0;
      if (this.keys++ % KEYS_PER_BLOCK === 0) {
        this.blocks.push(this.#end);
        shared = 0;
      }
    }
    this.#effects[this.#effectCount++] = effect;
    this.#append(Math.min(shared, MAX_SHARED), effect);
  }

  #append(shared: number, effect: number): void {
    if (this.#end + MAX_ENTRY_WORDS > this.#entries.length) {
      this.#entries = new Uint16Array(this.#entries.buffer.transfer(2 * this.#entries.byteLength));
    }
    const entries = this.#entries;
    const length = this.#lastLength;
    let end = this.#end;
    entries[end++] = (length - shared) | (shared << OWN_BITS) | (Math.min(effect, WIDE_EFFECT) << EFFECT_SHIFT);
    for (let at = shared; at < length; at++) entries[end++] = this.#last[at];
    if (effect >= WIDE_EFFECT) entries[end++] = effect;
    this.#end = end;
  }
}

export class EntryReader {
  readonly words = new Uint16Array(MAX_KEY_WORDS);
  length = 0;
  effect = 0;
  #at = 0;

  constructor(private readonly entries: Uint16Array) {}

  /** Returns false at the end. */
  next(): boolean {
    const { entries, words } = this;
    const at = this.#at;
    if (at === entries.length) return false;
    const shared = sharedWords(entries[at]);
    const own = ownWords(entries[at]);
    for (let word = 0; word < own; word++) words[shared + word] = entries[at + 1 + word];
    this.length = shared + own;
    this.effect = effectAt(entries, at);
    this.#at += entryWords(entries[at]);
    return true;
  }
}
