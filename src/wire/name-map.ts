import { Labels } from "./labels.ts";
import type { Name } from "./name.ts";

interface Item<Value> {
  name: Name;
  value: Value;
  /** Another name with the same hash. */
  next: Item<Value> | undefined;
}

const scratch = new Labels();

/** A map from names to values that ignores case, and is searched without allocating. */
export class NameMap<Value> {
  readonly #items = new Map<number, Item<Value>>();
  /** The most labels in any name, so that longer suffixes need not be tried. */
  #depth = 0;

  constructor(entries: Iterable<readonly [Name, Value]> = []) {
    for (const [name, value] of entries) this.set(name, value);
  }

  get isEmpty(): boolean {
    return this.#items.size === 0;
  }

  set(name: Name, value: Value): void {
    const hash = scratch.read(name).hashes[0];
    const item = this.#find(scratch, 0);
    if (item !== undefined) item.value = value;
    else this.#items.set(hash, { name: scratch.suffix(0), value, next: this.#items.get(hash) });
    this.#depth = Math.max(this.#depth, scratch.count);
  }

  delete(name: Name): void {
    const hash = scratch.read(name).hashes[0];
    let rest: Item<Value> | undefined;
    for (let item = this.#items.get(hash); item !== undefined; item = item.next) {
      if (!scratch.suffixIs(0, item.name)) rest = { ...item, next: rest };
    }
    if (rest === undefined) this.#items.delete(hash);
    else this.#items.set(hash, rest);
  }

  /** The value of a name, or of one of its suffixes. */
  get(labels: Labels, suffix: number = 0): Value | undefined {
    return this.#find(labels, suffix)?.value;
  }

  /** The value of the name or its suffix `from` or, failing that, of its nearest ancestor that has one. */
  closest(labels: Labels, from: number = 0): Value | undefined {
    for (let suffix = Math.max(from, labels.count - this.#depth); suffix <= labels.count; suffix++) {
      const item = this.#find(labels, suffix);
      if (item !== undefined) return item.value;
    }
    return undefined;
  }

  #find(labels: Labels, suffix: number): Item<Value> | undefined {
    let item = this.#items.get(labels.hashes[suffix]);
    while (item !== undefined && !labels.suffixIs(suffix, item.name)) item = item.next;
    return item;
  }
}
