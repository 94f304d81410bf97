/** Who holds how many of something scarce. Every operation takes constant time. */

/** A place in a circle. A new one is a circle by itself. */
class Link<Value> {
  #previous: Link<Value> = this;
  next: Link<Value> = this;

  constructor(readonly value: Value) {}

  leave(): void {
    this.#previous.next = this.next;
    this.next.#previous = this.#previous;
    this.next = this.#previous = this;
  }

  joinBefore(other: Link<Value>): void {
    this.#previous = other.#previous;
    this.next = other;
    other.#previous = this.#previous.next = this;
  }
}

/** Values that take turns. Not a `Set`, which finds its first value by walking past all that were deleted. */
class Rota<Value> {
  readonly #links = new Map<Value, Link<Value>>();
  #first: Link<Value> | undefined;

  get size(): number {
    return this.#links.size;
  }

  add(value: Value): void {
    const link = new Link(value);
    this.#links.set(value, link);
    if (this.#first === undefined) this.#first = link;
    else link.joinBefore(this.#first);
  }

  delete(value: Value): void {
    const link = this.#links.get(value);
    this.#links.delete(value);
    if (link === this.#first) this.#first = this.size === 0 ? undefined : link?.next;
    link?.leave();
  }

  /** The one that has waited longest for its turn. */
  next(): Value | undefined {
    const first = this.#first;
    this.#first = first?.next;
    return first?.value;
  }
}

export class Shares<Holder, Item> {
  readonly #items = new Map<Holder, Rota<Item>>();
  /** At index `n`, those who hold `n + 1` items. The last is never empty. */
  readonly #ranks: Rota<Holder>[] = [];
  #size = 0;

  get size(): number {
    return this.#size;
  }

  /** The largest share. */
  get most(): number {
    return this.#ranks.length;
  }

  heldBy(holder: Holder): number {
    return this.#items.get(holder)?.size ?? 0;
  }

  add(holder: Holder, item: Item): void {
    const items = this.#items.get(holder) ?? new Rota();
    if (items.size === 0) this.#items.set(holder, items);
    else this.#ranks[items.size - 1].delete(holder);
    items.add(item);
    (this.#ranks[items.size - 1] ??= new Rota()).add(holder);
    this.#size++;
  }

  /** `holder` must hold `item`. */
  delete(holder: Holder, item: Item): void {
    const items = this.#items.get(holder);
    if (items === undefined) return;
    this.#ranks[items.size - 1].delete(holder);
    items.delete(item);
    if (items.size === 0) this.#items.delete(holder);
    else this.#ranks[items.size - 1].add(holder);
    if (this.#ranks[this.most - 1].size === 0) this.#ranks.pop();
    this.#size--;
  }

  /** An item from a largest share, which is `preferred`'s if that is one. Each call gives the next in turn. */
  nextOfLargest(preferred: Holder): Item | undefined {
    const holder = this.heldBy(preferred) === this.most ? preferred : this.#ranks[this.most - 1].next();
    return holder === undefined ? undefined : this.#items.get(holder)?.next();
  }
}
