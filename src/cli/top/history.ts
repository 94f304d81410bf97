/** Turns the resolver's running totals into a figure for each interval. */
import type { Stats } from "../../admin/api.ts";

/** One for each column of a very wide terminal. */
const MAX_SAMPLES = 500;

/** A ratio is NaN for an interval without queries. */
export interface Sample {
  rate: number;
  hitRatio: number;
  blockedRatio: number;
  failedRatio: number;
  secureRatio: number;
  bogusRatio: number;
  latencyMs: number;
  rttMs: Map<string, number>;
}

const GAP: Sample = {
  rate: NaN,
  hitRatio: NaN,
  blockedRatio: NaN,
  failedRatio: NaN,
  secureRatio: NaN,
  bogusRatio: NaN,
  latencyMs: NaN,
  rttMs: new Map(),
};

export class History {
  readonly samples: Sample[];
  #latestAtMs = performance.now();

  /** The first sample covers all the time since the resolver started. */
  constructor(public latest: Stats) {
    this.samples = [sampleOf(latest, undefined, latest.uptimeSeconds)];
  }

  add(stats: Stats): void {
    const atMs = performance.now();
    const seconds = (atMs - this.#latestAtMs) / 1000;
    const restarted = stats.uptimeSeconds < this.latest.uptimeSeconds || stats.queries < this.latest.queries;
    this.#push(restarted ? sampleOf(stats, undefined, stats.uptimeSeconds) : sampleOf(stats, this.latest, seconds));
    this.latest = stats;
    this.#latestAtMs = atMs;
  }

  /** For an interval in which the resolver could not be reached. */
  addGap(): void {
    this.#push(GAP);
  }

  #push(sample: Sample): void {
    if (this.samples.push(sample) > MAX_SAMPLES) this.samples.shift();
  }
}

type Total = (stats: Stats) => number | undefined;

function sampleOf(now: Stats, before: Stats | undefined, seconds: number): Sample {
  const growth = (total: Total): number => Math.max(0, (total(now) ?? 0) - ((before && total(before)) ?? 0));
  const queries = growth((stats) => stats.queries);
  const per = (part: number, whole: number): number => (whole === 0 ? NaN : part / whole);
  const share = (total: Total): number => per(growth(total), queries);
  const hits = growth(({ cache }) => cache.hits);
  const sumMs = growth(({ latency }) => latency.sumMs);
  const timed = growth(({ latency }) => latency.counts.reduce((sum, count) => sum + count, 0));
  return {
    rate: queries / Math.max(1, seconds),
    hitRatio: per(hits, hits + growth(({ cache }) => cache.misses)),
    blockedRatio: share(({ outcomes }) => outcomes.blocked),
    failedRatio: share(({ outcomes }) => outcomes.failed),
    secureRatio: share(({ dnssec }) => dnssec?.secure),
    bogusRatio: share(({ dnssec }) => dnssec?.bogus),
    latencyMs: per(sumMs, timed),
    rttMs: new Map(now.upstreams.map(({ name, up, rttMs }) => [name, up ? (rttMs ?? NaN) : NaN])),
  };
}
