/**
 * The admin routes and their JSON. A token goes in `Authorization: Bearer`, on every route but `live` and `ready`.
 * A POST carries a JSON object, as `application/json`. A request that fails gets a `Failure`.
 */
import type { Latency } from "../observe/latency.ts";
import type { QueryFields } from "../observe/logs/fields.ts";
import type { TopCounts } from "../observe/tops.ts";
import type { Override } from "../policy/blocking/overrides.ts";
import type { Pause } from "../policy/blocking/pauses.ts";
import type { Explanation, ReloadOutcome, ServiceStatus } from "./control.ts";

export const ROUTES = {
  metrics: { method: "GET", path: "/metrics" },
  live: { method: "GET", path: "/healthz" },
  ready: { method: "GET", path: "/readyz" },
  stats: { method: "GET", path: "/api/stats" },
  blocking: { method: "GET", path: "/api/blocking" },
  pause: { method: "POST", path: "/api/blocking/pause" },
  resume: { method: "POST", path: "/api/blocking/resume" },
  allow: { method: "POST", path: "/api/blocking/allow" },
  block: { method: "POST", path: "/api/blocking/block" },
  undo: { method: "POST", path: "/api/blocking/undo" },
  flush: { method: "POST", path: "/api/cache/flush" },
  reload: { method: "POST", path: "/api/reload" },
  explain: { method: "POST", path: "/api/explain" },
  log: { method: "POST", path: "/api/log" },
} as const;

export type AdminRoute = keyof typeof ROUTES;

/** What each JSON route takes and gives. */
export interface Api {
  live: { request: undefined; reply: { status: "live" } };
  /** Fails with 503 while the resolver is not ready. */
  ready: { request: undefined; reply: { status: "ready" } };
  stats: { request: undefined; reply: Stats };
  /** Fails with 409 without `recent`. */
  log: { request: RecentRequest; reply: RecentQueries };
  blocking: { request: undefined; reply: Blocking };
  /** Every group, and until resumed, unless it says otherwise. */
  pause: { request: { group?: string; seconds?: number }; reply: Blocking };
  resume: { request: { group?: string }; reply: Blocking };
  /** A name, or a URL's host, with its subdomains. For every group, and until undone, unless it says otherwise. */
  allow: { request: { name: string; group?: string; seconds?: number }; reply: Blocking };
  block: Api["allow"];
  undo: { request: { name: string; group?: string }; reply: Blocking };
  /** A name goes with its subdomains. With no name, everything goes. */
  flush: { request: { name?: string }; reply: { flushed: number } };
  /** A configuration with errors gets 422, and its `Failure` is a `ReloadOutcome` too. */
  reload: { request: Record<string, never>; reply: ReloadOutcome };
  /** The defaults are `A` and 127.0.0.1. */
  explain: {
    request: { name: string; type?: string; client?: string; clientId?: string; group?: string };
    reply: Explanation;
  };
}

export interface Failure {
  error: string;
}

export interface Blocking {
  /** The resolver's clock, in Unix milliseconds. */
  now: number;
  groups: string[];
  pauses: Pause[];
  overrides: Override[];
  /** Whether a restart would find the pauses and overrides in `state_dir`. */
  saved: boolean;
}

export const MAX_RECENT_REPLY = 10_000;

/** A query must pass every filter that is given. */
export interface RecentRequest {
  client?: string | undefined;
  group?: string | undefined;
  /** Part of the name, or of the alias or address that was blocked. */
  name?: string | undefined;
  result?: string | undefined;
  /** The newest this many, or 100. */
  limit?: number | undefined;
  /** An earlier reply's `cursor`, to get only what has come since. */
  after?: string | undefined;
}

export interface RecentQuery extends QueryFields {
  time: string;
}

export interface RecentQueries {
  /** Oldest first. */
  queries: RecentQuery[];
  cursor: string;
  /** Whether queries since `after` were left out, for the limit or because they are no longer kept. */
  missed: boolean;
}

export interface UpstreamStats {
  name: string;
  up: boolean;
  queries: number;
  failures: number;
  /** A moving average. Null before the first sample. */
  rttMs: number | null;
  latency: Latency;
}

/** Counts run from the start of the process. */
export interface Stats {
  version: string;
  uptimeSeconds: number;
  status: ServiceStatus;
  queries: number;
  /** The keys are those of `resolver_queries_total`'s `outcome`, such as `cached` and `blocked`. */
  outcomes: Record<string, number>;
  protocols: Record<string, number>;
  rcodes: Record<string, number>;
  /** Answers that this resolver validated, cached ones included. Null without `validate = true`. */
  dnssec: Record<"secure" | "insecure" | "bogus", number> | null;
  latency: Latency;
  cache: { entries: number; capacity: number; hits: number; misses: number };
  upstreams: UpstreamStats[];
  pauses: Pause[];
  /** Busiest first. Null without `top = true`. */
  tops: TopCounts | null;
}
