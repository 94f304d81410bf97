/**
 * Opens and closes each server's circuit breaker. Only a probe opens it, never clients' queries: those may fail
 * for their names' sake. One worker probes on behalf of all.
 */
import type { Config } from "../../config/schema.ts";
import type { Log } from "../../observe/log.ts";
import type { Clock } from "../../system/clock.ts";
import { messageOf } from "../../system/errors.ts";
import { encodeQuery } from "../../wire/edns.ts";
import { Flag } from "../../wire/header.ts";
import { ROOT } from "../../wire/name.ts";
import { RecordClass, RecordType } from "../../wire/types.ts";
import type { LoopDetector } from "../loops.ts";
import { isUsable } from "./reply.ts";
import type { Upstream } from "./upstream.ts";

/** Every resolver has this in its cache, and it says nothing about our clients. */
const PROBE = encodeQuery({ name: ROOT, type: RecordType.NS, class: RecordClass.IN }, Flag.RecursionDesired);
/** This many failures in a row bring the next probe forward. */
const SUSPECT_STREAK = 3;
/** A server that is down is probed after a second, then ever more slowly, the more so the more others there are. */
const MIN_PAUSE_MS = 1000;
const MAX_PAUSE_MS_PER_SERVER = 4000;

export interface Watched {
  upstream: Upstream;
  /** Whether it is measured at start and from time to time. If not, it is probed only when it seems to fail. */
  routinely: boolean;
}

interface Watch extends Watched {
  probing: boolean;
  probedAt: number;
  /** Probes failed in a row. */
  failures: number;
}

export interface ProberParts {
  settings: Pick<Config, "timeout" | "cert_refresh_delay" | "cert_refresh_concurrency">;
  loops: LoopDetector;
  clock: Clock;
  log: Log;
}

export class Prober {
  readonly #watches: Watch[] = [];
  #running = 0;
  #closed = false;

  constructor(private readonly parts: ProberParts) {}

  watch(watched: Watched): void {
    this.#watches.push({ ...watched, probing: false, probedAt: -Infinity, failures: 0 });
  }

  maintain(): void {
    const now = this.parts.clock.now();
    for (const watch of this.#watches) {
      if (watch.upstream.health.isDormant(now)) watch.upstream.health.forgive(now);
      const free = !this.#closed && !watch.probing && this.#running < this.parts.settings.cert_refresh_concurrency;
      if (free && now - watch.probedAt > this.#pauseMs(watch)) void this.#probe(watch);
    }
  }

  close(): void {
    this.#closed = true;
  }

  #pauseMs({ upstream, routinely, failures }: Watch): number {
    if (failures > 0)
      return Math.min(MIN_PAUSE_MS * 2 ** (failures - 1), MAX_PAUSE_MS_PER_SERVER * this.#watches.length);
    if (upstream.health.streak >= SUSPECT_STREAK || upstream.health.down) return MIN_PAUSE_MS;
    return routinely ? this.parts.settings.cert_refresh_delay * 60_000 : Infinity;
  }

  async #probe(watch: Watch): Promise<void> {
    const { server, health } = watch.upstream;
    const isNews = watch.failures > 0 || watch.probedAt === -Infinity;
    const suspect = watch.failures === 0 && health.streak >= SUSPECT_STREAK;
    watch.probing = true;
    this.#running++;
    try {
      const ms = await this.#measure(watch.upstream);
      health.passedProbe(ms ?? this.parts.settings.timeout);
      if (isNews) health.forgive(this.parts.clock.now());
      const outcome = ms === undefined ? "but it declined the probe" : `${ms.toFixed(1)} ms`;
      if (isNews) this.parts.log.notice(`upstream ${server.name} is up (${server.target.protocol}, ${outcome})`);
      watch.failures = 0;
    } catch (error) {
      if (this.#closed) return;
      health.failedProbe();
      if (watch.failures++ === 0) this.parts.log.warn(`upstream ${server.name} is down: ${messageOf(error)}`);
    }
    if (suspect || watch.failures === 1) this.#checkForLoop(watch.upstream);
    watch.probing = false;
    watch.probedAt = this.parts.clock.now();
    this.#running--;
    this.maintain();
  }

  /** What matters is whether the query comes back to us, not its outcome. */
  #checkForLoop({ server, transport }: Upstream): void {
    transport.exchange(this.parts.loops.markedQuery(server), this.parts.settings.timeout).catch(() => {});
  }

  /** The second exchange is the one timed: the first may include a handshake or a certificate. */
  async #measure({ transport }: Upstream): Promise<number | undefined> {
    const { timeout } = this.parts.settings;
    await transport.exchange(PROBE, timeout);
    const startedAt = performance.now();
    const reply = await transport.exchange(PROBE, timeout);
    return isUsable(reply) ? performance.now() - startedAt : undefined;
  }
}
