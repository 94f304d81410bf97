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
import { isUsable } from "./reply.ts";
import type { Upstream } from "./upstream.ts";

/** Every resolver has this in its cache, and it says nothing about our clients. */
const PROBE = encodeQuery({ name: ROOT, type: RecordType.NS, class: RecordClass.IN }, Flag.RecursionDesired);
/** This many failures in a row bring the next probe forward. */
const SUSPECT_STREAK = 3;
/** A server that is down is probed after a second, then ever more slowly, the more so the more others there are. */
const MIN_PAUSE_MS = 1000;
const MAX_PAUSE_MS_PER_SERVER = 4000;

interface Watch {
  upstream: Upstream;
  probing: boolean;
  probedAt: number;
  /** Probes failed in a row. */
  failures: number;
}

type Settings = Pick<Config, "timeout" | "cert_refresh_delay" | "cert_refresh_concurrency">;

export class Prober {
  readonly #watches: Watch[];
  #running = 0;
  #closed = false;

  constructor(
    upstreams: Upstream[],
    private readonly settings: Settings,
    private readonly clock: Clock,
    private readonly log: Log,
  ) {
    this.#watches = upstreams.map((upstream) => ({ upstream, probing: false, probedAt: -Infinity, failures: 0 }));
  }

  maintain(): void {
    const now = this.clock.now();
    for (const watch of this.#watches) {
      if (watch.upstream.health.isDormant(now)) watch.upstream.health.forgive(now);
      const free = !this.#closed && !watch.probing && this.#running < this.settings.cert_refresh_concurrency;
      if (free && now - watch.probedAt >= this.#pauseMs(watch)) void this.#probe(watch);
    }
  }

  close(): void {
    this.#closed = true;
  }

  #pauseMs({ upstream, failures }: Watch): number {
    if (failures > 0)
      return Math.min(MIN_PAUSE_MS * 2 ** (failures - 1), MAX_PAUSE_MS_PER_SERVER * this.#watches.length);
    return upstream.health.streak >= SUSPECT_STREAK ? MIN_PAUSE_MS : this.settings.cert_refresh_delay * 60_000;
  }

  async #probe(watch: Watch): Promise<void> {
    const { server, health } = watch.upstream;
    const isNews = watch.failures > 0 || watch.probedAt === -Infinity;
    watch.probing = true;
    this.#running++;
    try {
      const ms = await this.#measure(watch.upstream);
      health.passedProbe(ms);
      if (isNews) health.forgive(this.clock.now());
      if (isNews) this.log.notice(`upstream ${server.name} is up (${server.target.protocol}, ${ms.toFixed(1)} ms)`);
      watch.failures = 0;
    } catch (error) {
      if (this.#closed) return;
      health.failedProbe();
      if (watch.failures++ === 0) this.log.warn(`upstream ${server.name} is down: ${messageOf(error)}`);
    }
    watch.probing = false;
    watch.probedAt = this.clock.now();
    this.#running--;
    this.maintain();
  }

  /** The second exchange is the one timed: the first may include a handshake or a certificate. */
  async #measure({ transport }: Upstream): Promise<number> {
    const { timeout } = this.settings;
    await transport.exchange(PROBE, timeout);
    const startedAt = performance.now();
    const reply = await transport.exchange(PROBE, timeout);
    return isUsable(reply) ? performance.now() - startedAt : timeout;
  }
}
