/** `[admin] recent`: the latest queries of all workers, as one list. */
import type { Config } from "../../config/schema.ts";
import type { LogEntry } from "../logs/record.ts";
import { NOTHING, RecentRing } from "./ring.ts";

export interface RecentMemory {
  /** Tells a cursor into these rings from one into earlier ones. */
  id: string;
  queries: number;
  /** One for each worker. Each can hold all the queries, since one busy client may reach only one worker. */
  rings: SharedArrayBuffer[];
}

export interface Selected<Item> {
  /** Oldest first. */
  queries: Item[];
  /** Where the next reading starts. */
  cursor: string;
  /** Whether some of the queries since the given cursor were not looked at. */
  missed: boolean;
}

/** The queries outlive a reload that leaves their number as it is. */
export function recentFor({ admin, workers }: Config, previous?: RecentMemory): RecentMemory | undefined {
  const queries = admin?.recent ?? 0;
  if (queries === 0) return undefined;
  if (queries === previous?.queries) return previous;
  const rings = Array.from({ length: workers }, () => RecentRing.allocate(queries));
  return { id: crypto.randomUUID(), queries, rings };
}

/** The newest `limit` entries that `pick` makes something of, among those that came after the cursor. */
export function selectRecent<Item>(
  memory: RecentMemory,
  pick: (entry: LogEntry) => Item | undefined,
  limit: number,
  after: string | undefined,
): Selected<Item> {
  const [id, ...seen] = after?.split(".") ?? [];
  const walks = memory.rings.map(
    (ring, worker) => new Walk(new RecentRing(ring), id === memory.id ? Number(seen[worker]) : NOTHING),
  );
  const queries: Item[] = [];
  for (let left = memory.queries; left > 0 && queries.length < limit; left--) {
    const walk = walks.reduce((latest, each) => (each.unixMs > latest.unixMs ? each : latest));
    const entry = walk.take();
    if (entry === undefined) break;
    const item = pick(entry);
    if (item !== undefined) queries.push(item);
  }
  return {
    queries: queries.toReversed(),
    cursor: [memory.id, ...walks.map(({ start }) => start)].join("."),
    missed: after !== undefined && walks.some(({ isComplete }) => !isComplete),
  };
}

/** Goes back through one ring, from its newest record to the one at `end`, which it leaves out. */
class Walk {
  readonly start: number;
  #position = NOTHING;
  #record: ReturnType<RecentRing["read"]>;

  constructor(
    private readonly ring: RecentRing,
    private readonly end: number,
  ) {
    this.start = ring.newest;
    this.#moveTo(this.start);
  }

  get unixMs(): number {
    return this.#record?.entry.unixMs ?? -Infinity;
  }

  get isComplete(): boolean {
    return this.#position === this.end;
  }

  take(): LogEntry | undefined {
    const record = this.#record;
    if (record !== undefined) this.#moveTo(record.previous);
    return record?.entry;
  }

  #moveTo(position: number): void {
    this.#position = position;
    this.#record = this.isComplete ? undefined : this.ring.read(position);
  }
}
