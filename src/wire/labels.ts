import { foldByte, MAX_NAME_BYTES, type Name } from "./name.ts";

export const MAX_LABELS = 127;
const FNV_PRIME = 0x01000193;
const ROOT_HASH = 0x2545f491;

/** A name in lower case, with a hash of each of its suffixes. One can be reused, so that a lookup allocates nothing. */
export class Labels {
  readonly bytes = new Uint8Array(MAX_NAME_BYTES);
  length = 0;
  /** Not counting the root. Suffix 0 is the whole name, and suffix `count` is the root. */
  count = 0;
  readonly starts = new Uint8Array(MAX_LABELS + 1);
  readonly hashes = new Int32Array(MAX_LABELS + 1);

  /** Takes the sound, uncompressed name at `start`. */
  read(message: Uint8Array, start: number = 0): this {
    const { bytes, starts, hashes } = this;
    let count = 0;
    let at = 0;
    for (let length = message[start]; length !== 0; length = message[start + at]) {
      let hash = length;
      starts[count] = at;
      bytes[at++] = length;
      for (const end = at + length; at < end; at++) {
        const byte = foldByte(message[start + at]);
        bytes[at] = byte;
        hash = Math.imul(hash ^ byte, FNV_PRIME);
      }
      hashes[count++] = hash;
    }
    bytes[at] = 0;
    starts[count] = at;
    hashes[count] = ROOT_HASH;
    for (let label = count - 1; label >= 0; label--) hashes[label] = combine(hashes[label], hashes[label + 1]);
    this.count = count;
    this.length = at + 1;
    return this;
  }

  /** Whether a suffix is this lower-case name. */
  suffixIs(suffix: number, name: Name): boolean {
    const start = this.starts[suffix];
    if (name.length !== this.length - start) return false;
    for (let at = 0; at < name.length; at++) if (name[at] !== this.bytes[start + at]) return false;
    return true;
  }

  suffix(suffix: number): Name {
    return this.bytes.slice(this.starts[suffix], this.length);
  }
}

function combine(label: number, parent: number): number {
  const mixed = Math.imul(label ^ Math.imul(parent, 0x9e3779b1), 0x85ebca6b);
  return mixed ^ (mixed >>> 15);
}
