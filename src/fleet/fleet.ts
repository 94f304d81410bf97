/** What instances share through Redis. It lives in the main thread, so no query ever waits for it. */
import { flushWhere } from "../cache/flush.ts";
import type { CacheStore } from "../cache/store.ts";
import type { Log } from "../observe/log.ts";
import { Throttle } from "../observe/throttle.ts";
import type { Policy } from "../pipeline/stages.ts";
import type { Overrides } from "../policy/blocking/overrides.ts";
import type { Pauses } from "../policy/blocking/pauses.ts";
import type { Clock } from "../system/clock.ts";
import { messageOf } from "../system/errors.ts";
import { SerialQueue } from "../system/serial-queue.ts";
import type { Rcode } from "../wire/header.ts";
import type { Name } from "../wire/name.ts";
import type { UpdateRequest } from "../zones/updates/request.ts";
import type { ZoneUpdater } from "../zones/updates/updater.ts";
import { SharedAnswers } from "./answers.ts";
import { RedisConnection } from "./connection.ts";
import { reconcileOverrides, reconcilePauses } from "./decisions.ts";
import { SharedFlushes } from "./flushes.ts";
import { StoredZone } from "./records/stored-zone.ts";
import type { ZoneStorage } from "./records/zone.ts";
import { SharedZones } from "./records/zones.ts";
import { RedisValue } from "./value.ts";

/** Part of every key and channel, so that instances with different formats ignore each other. */
const FORMAT = "v1";
const ANSWER_FORMAT = "v2";
const ZONE_FORMAT = "v2";
const WARN_EVERY_SECONDS = 60;

export interface FleetParts {
  plan: () => Policy;
  store: CacheStore;
  flushValidation: (domain: Name) => void;
  zones: ZoneUpdater;
  pauses: Pauses;
  overrides: Overrides;
  clock: Clock;
  log: Log;
}

export class Fleet {
  readonly #redis: RedisConnection;
  readonly #answers: SharedAnswers;
  readonly #flushes: SharedFlushes;
  readonly #pauses: RedisValue;
  readonly #overrides: RedisValue;
  readonly #zones: SharedZones;
  readonly #firstAttempt: Promise<void>;
  /** By task. */
  readonly #warnings = new Map<string, Throttle>();
  readonly #reconcile = new SerialQueue().coalesce(() => this.#reconcileAll());

  constructor(private readonly parts: FleetParts) {
    const { plan, store, zones, pauses, overrides, clock, log } = parts;
    const settings = plan().config.redis;
    if (settings === undefined) throw new Error("a fleet needs [redis]");
    const named = (name: string): string => `${settings.prefix}${FORMAT}:${name}`;
    const answers = `${settings.prefix}${ANSWER_FORMAT}:answers`;
    const channels = {
      [answers]: (message: string) => this.#answers.receive(message),
      [named("changes")]: () => void this.#reconcile(),
    };
    const onUp = (): void => this.#catchUp();
    const redis = new RedisConnection({ url: settings.url, probeKey: named("probe"), channels, onUp }, log);
    this.#redis = redis;
    const value = (name: string): RedisValue => new RedisValue(redis, named(name), named("changes"));
    this.#flushes = new SharedFlushes(value("flushes"), (domains) => this.#carryOutFlushes(domains), clock);
    const isFlushed = (name: Name, storedAt: number): boolean => this.#flushes.isFlushed(name, storedAt);
    const oldChannel = named("answers");
    this.#answers = new SharedAnswers({ redis, channel: answers, oldChannel, plan, store, isFlushed, clock });
    this.#pauses = value("pauses");
    this.#overrides = value("overrides");
    const zoneKey = (name: string): string => `${settings.prefix}${ZONE_FORMAT}:${name}`;
    const storageFor = (origin: string): ZoneStorage => ({
      stored: new StoredZone(redis, zoneKey(`zone:${origin}`), zoneKey(`journal:${origin}`), named("changes")),
      format1: value(`zone:${origin}`),
    });
    // Only old instances listen for answers of format 1.
    const hasOldInstances = (): Promise<boolean> => redis.hasListeners(oldChannel);
    this.#zones = new SharedZones({ storageFor, hasOldInstances, updater: zones, clock });
    pauses.onChange = overrides.onChange = () => void this.#reconcile();
    this.#firstAttempt = redis.maintain();
  }

  /** Whether Redis is connected and takes writes. */
  get up(): boolean {
    return this.#redis.up && !this.#redis.readOnly;
  }

  share(entries: Int32Array[]): void {
    if (this.up) void this.#attempt("share answers", this.#answers.share(entries));
  }

  async update(request: UpdateRequest): Promise<Rcode> {
    await this.#firstAttempt;
    return this.#zones.update(request);
  }

  /** Passes on a flush that this instance has carried out, now or when Redis is back. */
  flush(domain: Name): void {
    this.#flushes.note(domain);
    this.#answers.markForPurge(domain);
    void this.#reconcile();
    this.#purge();
  }

  /** Call it once a second. It finds any change whose announcement was missed. */
  maintain(): void {
    void this.#redis.maintain();
    void this.#reconcile();
    if (this.#redis.up) void this.#attempt("read answers", this.#loadAnswers());
    this.#purge();
  }

  close(): void {
    this.#redis.close();
  }

  #catchUp(): void {
    this.#answers.forgetLoaded();
    this.maintain();
  }

  #purge(): void {
    if (this.up) void this.#attempt("delete flushed answers", this.#answers.purge());
  }

  #carryOutFlushes(domains: Name[]): void {
    const { store, flushValidation, log } = this.parts;
    for (const domain of domains) flushValidation(domain);
    const count = flushWhere(store, (name, storedAt) => this.#flushes.isFlushed(name, storedAt));
    if (count > 0) log.notice(`flushed ${count} cached answers, as another instance was told to`);
  }

  async #loadAnswers(): Promise<void> {
    const count = await this.#answers.load();
    if (count > 0) this.parts.log.notice(`took ${count} cached answers from Redis`);
  }

  async #reconcileAll(): Promise<void> {
    if (!this.#redis.up) return;
    await Promise.all([
      this.#attempt("share flushes", this.#flushes.reconcile()),
      this.#attempt("share pauses", reconcilePauses(this.#pauses, this.parts.pauses)),
      this.#attempt("share overrides", reconcileOverrides(this.#overrides, this.parts.overrides)),
      this.#attempt("share dynamic records", this.#zones.reconcile()),
    ]);
  }

  /** The connection reports an outage itself. This is for the rest, such as a Redis that is full. */
  async #attempt(task: string, work: Promise<void>): Promise<void> {
    try {
      await work;
    } catch (error) {
      const { clock, log } = this.parts;
      const throttle = this.#warnings.getOrInsert(task, new Throttle(1, WARN_EVERY_SECONDS));
      if (this.up && throttle.admits(clock.seconds())) log.warn(`could not ${task}: ${messageOf(error)}`);
    }
  }
}
