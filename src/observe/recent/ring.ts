/**
 * One worker's latest queries. It writes over the oldest and never waits. The main thread reads backwards from the
 * newest, and checks after each copy that the writer has not come round meanwhile.
 */
import { copyWords } from "../../query/packet.ts";
import { WORD_BYTES } from "../../wire/bytes.ts";
import { type LogEntry, MAX_RECORD_WORDS, newRecordBuffer, readEntry, type RecordBuffer } from "../logs/record.ts";

/** A usual record fits in this. With longer ones, fewer queries are kept. */
const WORDS_PER_QUERY = 48;
/** A position counts words across laps, and wraps here. */
const POSITION_MASK = (1 << 30) - 1;
/** The position before the first record. */
export const NOTHING = -1;

const enum Head {
  Newest,
  Next,
  Words = 16,
}

/** What goes before each record. */
const enum Link {
  Previous,
  Length,
  Record,
}

/** A record is never split: the last one runs on into this much room past the end. */
const MAX_WORDS = Link.Record + MAX_RECORD_WORDS;
/** The newest record and the one being written both lie ahead of the newest position. */
const WRITER_WORDS = 2 * MAX_WORDS;

export class RecentRing implements RecordBuffer {
  readonly words: Int32Array;
  readonly bytes: Buffer;
  readonly #head: Int32Array;
  /** A power of two. */
  readonly #lap: number;

  static allocate(queries: number): SharedArrayBuffer {
    const lap = 2 ** Math.ceil(Math.log2(queries * WORDS_PER_QUERY + WRITER_WORDS));
    const memory = new SharedArrayBuffer((Head.Words + lap + MAX_WORDS) * WORD_BYTES);
    new Int32Array(memory)[Head.Newest] = NOTHING;
    return memory;
  }

  constructor(memory: SharedArrayBuffer) {
    this.#head = new Int32Array(memory, 0, Head.Words);
    this.words = new Int32Array(memory, Head.Words * WORD_BYTES);
    this.bytes = Buffer.from(memory, Head.Words * WORD_BYTES);
    this.#lap = this.words.length - MAX_WORDS;
  }

  get newest(): number {
    return Atomics.load(this.#head, Head.Newest);
  }

  /** The word at which the next record goes. */
  reserve(): number {
    return (this.#head[Head.Next] & (this.#lap - 1)) + Link.Record;
  }

  publish(end: number): void {
    const head = this.#head;
    const position = head[Head.Next];
    const at = position & (this.#lap - 1);
    this.words[at + Link.Previous] = head[Head.Newest];
    this.words[at + Link.Length] = end - at;
    head[Head.Next] = (position + Math.min(end, this.#lap) - at) & POSITION_MASK;
    Atomics.store(head, Head.Newest, position);
  }

  /** The record at a position, and the position before it. `undefined` if it has been written over. */
  read(position: number): { entry: LogEntry; previous: number } | undefined {
    if (position === NOTHING) return undefined;
    const at = position & (this.#lap - 1);
    const copy = (scratch ??= newRecordBuffer(MAX_WORDS));
    copyWords(this.words, at, copy.words, 0, Math.min(this.words[at + Link.Length], MAX_WORDS));
    if (((this.newest - position) & POSITION_MASK) + WRITER_WORDS > this.#lap) return undefined;
    return { entry: readEntry(copy, Link.Record), previous: copy.words[Link.Previous] };
  }
}

let scratch: RecordBuffer | undefined;
