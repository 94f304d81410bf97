import type { CacheStore } from "../cache/store.ts";
import type { Certificates } from "../listeners/certificates.ts";
import type { Counters } from "../observe/counters.ts";
import type { Log } from "../observe/log.ts";
import type { RecentMemory } from "../observe/recent/recent.ts";
import type { TopCounts } from "../observe/tops.ts";
import type { Policy } from "../pipeline/stages.ts";
import type { Overrides } from "../policy/blocking/overrides.ts";
import type { Pauses } from "../policy/blocking/pauses.ts";
import type { DeviceDirectory } from "../policy/devices/directory.ts";
import type { Clock } from "../system/clock.ts";
import type { Address } from "../wire/address.ts";
import type { Question } from "../wire/message.ts";
import type { Name } from "../wire/name.ts";
import type { ZoneData } from "../zones/zone-data.ts";

export interface ReloadOutcome {
  /** If there are any, nothing was changed. */
  errors: string[];
  /** Keys whose new values were not taken. */
  needRestart: string[];
}

export interface Explanation {
  steps: { stage: string; detail: string }[];
  result: string;
  /** The answer, if it is known. */
  records: string[];
  /** Where the upstream's answer came from: `unknown` if none was at hand, and null if none is needed. */
  upstreamAnswer: "cache" | "asked" | "unknown" | null;
}

/** Whose query is explained. */
export interface ExplainedClient {
  client: Address;
  clientId?: string;
  /** It stands in for the group that the client would be in. */
  group?: string;
}

export interface ServiceStatus {
  /** Workers that are listening. */
  workers: number;
  workerRestarts: number;
  reloads: number;
  failedReloads: number;
  /** False from a failed reload of the configuration, lists or certificates until one has loaded the same again. */
  lastReloadWorked: boolean;
  droppedLogLines: number;
  /** Whether Redis can be reached, if it is configured. */
  redisUp: boolean | undefined;
  /** False while starting and while draining. */
  serving: boolean;
}

/** The state of the downloads of a list with `refresh`. */
export interface ListDownload {
  name: string;
  /** Since the last download that succeeded. */
  failures: number;
  /** Since its copy was last found to be current, if it ever was. */
  ageSeconds: number | undefined;
}

/** How recent the loaded copy of a list without `refresh` is. */
export interface ListDate {
  name: string;
  /** The key that it comes by. */
  source: "url" | "files";
  unixMs: number;
}

/** What the admin routes may see and do. */
export interface Control {
  /** The configuration in use, which a reload replaces. */
  policy(): Policy & { zones: ZoneData[] };
  /** Each server's `Health` memory, by name. */
  health(): Map<string, SharedArrayBuffer>;
  status(): ServiceStatus;
  /** Who is at each address now. */
  devices(): DeviceDirectory;
  /** One for each worker that is counting. */
  tops(): Promise<TopCounts[]>;
  recent(): RecentMemory | undefined;
  reload(): Promise<ReloadOutcome>;
  downloads(): ListDownload[];
  listDates(): ListDate[];
  /** The queries that each list has blocked. */
  blocks(): Record<string, number>;
  certificates(): Certificates;
  explain(question: Question, asker: ExplainedClient): Promise<Explanation>;
  /** Forgets the chain of trust through a domain, and all NSEC and NSEC3 ranges. */
  flushValidation(domain: Name): void;
  /** Passes a flush on to Redis and the other instances, if there are any. It does not wait for them. */
  flushFleet(domain: Name): void;
  pauses: Pauses;
  overrides: Overrides;
  /** Whether the pauses and overrides are in `state_dir` as they are now. */
  areDecisionsSaved(): boolean;
  counters: Counters;
  store: CacheStore;
  clock: Clock;
  log: Log;
}
