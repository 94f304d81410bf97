import type { Clock } from "./clock.ts";

const NOT_QUEUED = -1;

/** Something with one deadline. It holds its own index in the heap, so queueing allocates nothing. */
export abstract class Timed {
  dueAt = Infinity;
  place = NOT_QUEUED;

  /** It has left the queue by now, and may join it again. */
  abstract onDue(now: number): void;
}

/** A thread's deadlines, by `Clock.now()`, in a binary heap. One timer serves them all, and is seldom set. */
export class Deadlines {
  readonly #heap: Timed[] = [];
  #timer: Timer | undefined;
  #timerAt = Infinity;

  constructor(readonly clock: Clock) {}

  set(item: Timed, dueAt: number): void {
    if (item.place === NOT_QUEUED) item.place = this.#heap.push(item) - 1;
    item.dueAt = dueAt;
    this.#settle(item, item.place);
    if (dueAt < this.#timerAt) this.#wakeAt(dueAt);
  }

  clear(item: Timed): void {
    const { place } = item;
    if (place === NOT_QUEUED) return;
    item.place = NOT_QUEUED;
    const last = this.#heap.pop();
    if (last !== undefined && last !== item) this.#settle(last, place);
  }

  /** Runs what is due. The timer does so by itself, but it does not see the clock jump. */
  maintain(): void {
    const now = this.clock.now();
    const heap = this.#heap;
    try {
      while (heap.length > 0 && heap[0].dueAt <= now) {
        const [item] = heap;
        this.clear(item);
        item.onDue(now);
      }
    } finally {
      this.#wakeAt(heap.at(0)?.dueAt ?? Infinity);
    }
  }

  #wakeAt(time: number): void {
    clearTimeout(this.#timer);
    this.#timerAt = time;
    if (time !== Infinity)
      this.#timer = setTimeout(this.#onTimer, Math.max(1, Math.ceil(time - this.clock.now()))).unref();
  }

  readonly #onTimer = (): void => this.maintain();

  /** Moves an item from this place up or down to where it belongs. */
  #settle(item: Timed, place: number): void {
    const heap = this.#heap;
    for (let parent = (place - 1) >> 1; place > 0 && heap[parent].dueAt > item.dueAt; parent = (place - 1) >> 1) {
      this.#put(heap[parent], place);
      place = parent;
    }
    for (let child = 2 * place + 1; child < heap.length; child = 2 * place + 1) {
      if (child + 1 < heap.length && heap[child + 1].dueAt < heap[child].dueAt) child++;
      if (heap[child].dueAt >= item.dueAt) break;
      this.#put(heap[child], place);
      place = child;
    }
    this.#put(item, place);
  }

  #put(item: Timed, place: number): void {
    this.#heap[place] = item;
    item.place = place;
  }
}
