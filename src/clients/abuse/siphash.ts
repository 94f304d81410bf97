/** SipHash-2-4, which RFC 9018 §4.4 prescribes. A 64-bit number is two words, low one first, so nothing allocates. */

export const SIPHASH_KEY_BYTES = 16;
export const SIPHASH_BYTES = 8;

const BLOCK_BYTES = 8;
const BLOCK_ROUNDS = 2;
const FINAL_ROUNDS = 4;
/** "somepseudorandomlygeneratedbytes" */
const INITIAL = [0x70736575, 0x736f6d65, 0x6e646f6d, 0x646f7261, 0x6e657261, 0x6c796765, 0x79746573, 0x74656462];

/** Where each of the four numbers starts in `state`. */
const enum V {
  Zero = 0,
  One = 2,
  Two = 4,
  Three = 6,
}

const state = new Int32Array(INITIAL.length);
const digestWords = new Int32Array(2);
const digest = new Uint8Array(digestWords.buffer);

export class SipHash {
  readonly #keyed: Int32Array;

  constructor(key: Uint8Array) {
    this.#keyed = Int32Array.from(INITIAL, (word, at) => word ^ wordAt(key, 4 * (at % 4), SIPHASH_KEY_BYTES));
  }

  /** The hash of the first `length` bytes. It is valid until the next call. */
  hash(message: Uint8Array, length: number): Uint8Array {
    for (let word = 0; word < state.length; word++) state[word] = this.#keyed[word];
    for (let at = 0; at <= length; at += BLOCK_BYTES) {
      const low = wordAt(message, at, length);
      const high = wordAt(message, at + 4, length) | (at + BLOCK_BYTES > length ? length << 24 : 0);
      xor(V.Three, low, high);
      rounds(BLOCK_ROUNDS);
      xor(V.Zero, low, high);
    }
    xor(V.Two, 0xff, 0);
    rounds(FINAL_ROUNDS);
    for (let half = 0; half < 2; half++)
      digestWords[half] = state[V.Zero + half] ^ state[V.One + half] ^ state[V.Two + half] ^ state[V.Three + half];
    return digest;
  }
}

/** Little-endian, with zeros from `end` on. */
function wordAt(bytes: Uint8Array, at: number, end: number): number {
  let word = 0;
  for (let byte = Math.min(at + 4, end) - 1; byte >= at; byte--) word = (word << 8) | bytes[byte];
  return word;
}

function rounds(count: number): void {
  for (let round = 0; round < count; round++) {
    mix(V.Zero, V.One, 13);
    swapHalves(V.Zero);
    mix(V.Two, V.Three, 16);
    mix(V.Zero, V.Three, 21);
    mix(V.Two, V.One, 17);
    swapHalves(V.Two);
  }
}

/** a += b, then b = (b rotated left) ^ a. */
function mix(a: V, b: V, bits: number): void {
  const low = state[b];
  const high = state[b + 1];
  const sumLow = (state[a] + low) | 0;
  const carry = ((state[a] & low) | ((state[a] | low) & ~sumLow)) >>> 31;
  const sumHigh = (state[a + 1] + high + carry) | 0;
  state[a] = sumLow;
  state[a + 1] = sumHigh;
  state[b] = ((low << bits) | (high >>> (32 - bits))) ^ sumLow;
  state[b + 1] = ((high << bits) | (low >>> (32 - bits))) ^ sumHigh;
}

function swapHalves(v: V): void {
  const low = state[v];
  state[v] = state[v + 1];
  state[v + 1] = low;
}

function xor(v: V, low: number, high: number): void {
  state[v] ^= low;
  state[v + 1] ^= high;
}
