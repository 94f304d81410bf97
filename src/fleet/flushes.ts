import * as v from "valibot";
import type { Clock } from "../system/clock.ts";
import { foldName, isWithin } from "../wire/ancestry.ts";
import { type Name, nameFromText, nameToText } from "../wire/name.ts";
import type { RedisValue } from "./value.ts";

const MAX_FLUSHES = 256;
const MAX_TEXT_LENGTH = 1 << 20;
/** An answer's time of arrival is rounded once when it is sent, and once when it is taken. */
const SLACK_SECONDS = 2;

const FLUSH = v.object({
  name: v.pipe(v.string(), v.transform(nameFromText), v.transform(foldName)),
  at: v.pipe(v.number(), v.safeInteger()),
});
const STORED = v.pipe(v.string(), v.maxLength(MAX_TEXT_LENGTH), v.parseJson(), v.array(FLUSH));

/** `at` is in Unix milliseconds. */
type Flush = v.InferOutput<typeof FLUSH>;

const covers = (one: Flush, other: Flush): boolean => one.at >= other.at && isWithin(other.name, one.name);
const encode = (flushes: Flush[]): string | undefined =>
  flushes.length === 0 ? undefined : JSON.stringify(flushes.map(({ name, at }) => ({ name: nameToText(name), at })));

/** The newest first, without those that another covers. */
function latest(flushes: Flush[]): Flush[] {
  const kept: Flush[] = [];
  for (const flush of flushes.toSorted((a, b) => b.at - a.at || Buffer.compare(a.name, b.name)))
    if (kept.length < MAX_FLUSHES && !kept.some((other) => covers(other, flush))) kept.push(flush);
  return kept;
}

/** The latest flushes. They are stored, not just announced, so that they reach an instance that was away. */
export class SharedFlushes {
  #flushes: Flush[] = [];

  constructor(
    private readonly value: RedisValue,
    /** Removes the answers at and below these domains for which `isFlushed` holds. */
    private readonly carryOut: (domains: Name[]) => void,
    private readonly clock: Clock,
  ) {}

  /** For a flush that this instance has carried out. */
  note(domain: Name): void {
    const at = Math.max(Math.floor(this.clock.wall()), (this.#flushes.at(0)?.at ?? 0) + 1);
    this.#flushes = latest([{ name: foldName(domain), at }, ...this.#flushes]);
  }

  /** Whether a flush came after an answer for this folded name, which was stored at this `clock.seconds()`. */
  isFlushed(name: Name, storedAt: number): boolean {
    const arrived = this.clock.wall() - 1000 * (this.clock.seconds() - storedAt + SLACK_SECONDS);
    return this.#flushes.some((flush) => arrived <= flush.at && isWithin(name, flush.name));
  }

  async reconcile(): Promise<void> {
    if (await this.value.holds(encode(this.#flushes))) return;
    const { merged } = await this.value.change((stored) => {
      const flushes = latest([...this.#flushes, ...(this.value.parse(STORED, stored) ?? [])]);
      return { merged: flushes, text: encode(flushes) ?? "[]" };
    });
    const unknown = merged.filter((flush) => !this.#flushes.some((known) => covers(known, flush)));
    this.#flushes = latest([...this.#flushes, ...unknown]);
    if (unknown.length > 0) this.carryOut(unknown.map(({ name }) => name));
  }
}
