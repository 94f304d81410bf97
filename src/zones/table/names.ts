import { copyOf } from "../../wire/bytes.ts";
import { type Labels, MAX_LABELS } from "../../wire/labels.ts";
import type { Name } from "../../wire/name.ts";
import { MAX_NAME_MEBIBYTES, MAX_NAMES, NONE } from "./layout.ts";
import { Bytes, copyBytes, HashChains, Rows } from "./storage.ts";

/** In a sort key, 0 ends a label. So the bytes 0 and 1 are written as this one and their successor. */
const ESCAPE = 1;
const labelStarts = new Uint8Array(MAX_LABELS);

/** The distinct names of a table that is being built, numbered as they come. */
export class Names {
  depth = 0;
  /** Each in lower case, after its length. */
  readonly #text = new Bytes();
  readonly #offsets = new Rows<0>(1);
  readonly #index = new HashChains();

  get count(): number {
    return this.#offsets.count;
  }

  /** What they take in the table. */
  get bytes(): number {
    return this.#text.length;
  }

  find(labels: Labels, suffix: number): number {
    const hash = labels.hashes[suffix];
    let name = this.#index.find(hash);
    while (name !== NONE && !isSuffix(labels, suffix, this.#text.bytes, this.#offsets.get(name, 0))) {
      name = this.#index.find(hash, name);
    }
    return name;
  }

  /** The name must be new. */
  add(labels: Labels, suffix: number): number {
    if (this.count === MAX_NAMES) throw new Error(`there are over ${MAX_NAMES} names`);
    if (this.bytes > MAX_NAME_MEBIBYTES * 2 ** 20) throw new Error(`the names take over ${MAX_NAME_MEBIBYTES} MiB`);
    const start = labels.starts[suffix];
    const at = this.#text.reserve(1);
    this.#text.bytes[at] = labels.length - start;
    this.#text.append(labels.bytes, start, labels.length);
    this.#index.add(labels.hashes[suffix]);
    this.depth = Math.max(this.depth, labels.count - suffix);
    const name = this.#offsets.add();
    this.#offsets.set(name, 0, at);
    return name;
  }

  get(name: number): Name {
    const at = this.#offsets.get(name, 0);
    return copyOf(this.#text.bytes, at + 1, at + 1 + this.#text.bytes[at]);
  }

  hashOf(name: number): number {
    return this.#index.hashOf(name);
  }

  /** Writes it after its length, and gives the offset that follows. */
  write(name: number, to: Uint8Array, at: number): number {
    const start = this.#offsets.get(name, 0);
    return copyBytes(this.#text.bytes, start, start + 1 + this.#text.bytes[start], to, at);
  }

  /** Their numbers in canonical order (RFC 4034 §6.1). They all end in the same `sharedLabels` labels. */
  sorted(sharedLabels: number): number[] {
    const keys = new Bytes();
    const starts = new Int32Array(this.count + 1);
    const order: number[] = [];
    for (let name = 0; name < this.count; name++) {
      appendKey(keys, this.#text.bytes, this.#offsets.get(name, 0) + 1, sharedLabels);
      starts[name + 1] = keys.length;
      order.push(name);
    }
    const { bytes } = keys;
    order.sort((a, b) => {
      const lengthOfA = starts[a + 1] - starts[a];
      const lengthOfB = starts[b + 1] - starts[b];
      for (let i = starts[a], j = starts[b], end = i + Math.min(lengthOfA, lengthOfB); i < end; i++, j++) {
        if (bytes[i] !== bytes[j]) return bytes[i] - bytes[j];
      }
      return lengthOfA - lengthOfB;
    });
    return order;
  }
}

/** Whether a suffix is the name whose length is at `at`. */
export function isSuffix(labels: Labels, suffix: number, text: Uint8Array, at: number): boolean {
  const { bytes, length } = labels;
  const start = labels.starts[suffix];
  if (text[at++] !== length - start) return false;
  for (let i = start; i < length; i++) if (bytes[i] !== text[at++]) return false;
  return true;
}

/** The labels from the root down, so that keys compare byte by byte as their names do. */
function appendKey(keys: Bytes, text: Uint8Array, name: number, sharedLabels: number): void {
  let count = 0;
  let length = 0;
  for (; text[name + length] !== 0; length += text[name + length] + 1) labelStarts[count++] = length;
  let at = keys.reserve(2 * length);
  const { bytes } = keys;
  for (let label = count - sharedLabels - 1; label >= 0; label--) {
    const start = name + labelStarts[label];
    for (let i = start + 1; i <= start + text[start]; i++) {
      if (text[i] <= ESCAPE) bytes[at++] = ESCAPE;
      bytes[at++] = text[i] <= ESCAPE ? text[i] + 1 : text[i];
    }
    bytes[at++] = 0;
  }
  keys.length = at;
}
