/**
 * Opens and closes each server's circuit breaker. Only a failed probe opens it, since a client's query may fail because
 * of the name and not the server. One worker probes on behalf of all.
 */
import type { Config } from "../../config/schema.ts";
import type { Log } from "../../observe/log.ts";
import type { Clock } from "../../system/clock.ts";
import { messageOf } from "../../system/errors.ts";
import type { LoopDetector } from "../loops.ts";
import { ROOT_QUERY } from "../net/keepalive.ts";
import { overdueAfterMs } from "../net/overdue.ts";
import { Throttled } from "../transport.ts";
import { isUsable } from "./reply.ts";
import type { SignatureProbe } from "./signature-probe.ts";
import { isHealthy, type Upstream } from "./upstream.ts";

/** This many failures in a row bring the next probe forward. */
const SUSPECT_FAILURES = 3;
/** A server that is down is probed after a second, then ever more slowly, the more so the more others there are. */
const MIN_PAUSE_MS = 1000;
const MAX_PAUSE_MS_PER_SERVER = 4000;
/** Under `ordered` no query shows that a standby has died, so those next in line are probed this often. */
const STANDBY_PAUSE_MS = 30_000;
const STANDBYS_PER_SET = 3;
const MAX_STANDBYS = 16;
/** A server that strips signatures gets no queries either, so only a probe shows that it has stopped. */
const STRIPPING_PAUSE_MS = 30_000;

interface Watch {
  upstream: Upstream;
  /** Whether it is measured at start and from time to time. If not, it is probed only when it seems to fail. */
  routinely: boolean;
  probing: boolean;
  probedAt: number;
  /** Probes failed in a row. */
  failures: number;
}

export interface ProberParts {
  settings: Pick<Config, "timeout" | "cert_refresh_delay" | "cert_refresh_concurrency">;
  loops: LoopDetector;
  signatures: SignatureProbe;
  clock: Clock;
  log: Log;
}

export class Prober {
  readonly #watches: Watch[] = [];
  readonly #orders: Upstream[][] = [];
  #standbys = new Set<Upstream>();
  #standbysUntil = -Infinity;
  #running = 0;
  #closed = false;

  constructor(private readonly parts: ProberParts) {}

  watch(watched: Pick<Watch, "upstream" | "routinely">): void {
    this.#watches.push({ ...watched, probing: false, probedAt: -Infinity, failures: 0 });
  }

  /** Watched servers that are asked in this order. If there are too many standbys, earlier calls win. */
  watchOrder(upstreams: Upstream[]): void {
    if (upstreams.length > 1) this.#orders.push(upstreams);
  }

  maintain(): void {
    const now = this.parts.clock.now();
    if (now >= this.#standbysUntil) this.#chooseStandbys(now);
    for (const watch of this.#watches) {
      if (watch.upstream.health.isIdle(now)) watch.upstream.health.reset(now);
      const free = !this.#closed && !watch.probing && this.#running < this.parts.settings.cert_refresh_concurrency;
      if (free && now - watch.probedAt > this.#pauseMs(watch)) void this.#probe(watch);
    }
  }

  close(): void {
    this.#closed = true;
  }

  #chooseStandbys(now: number): void {
    const nextInLine = this.#orders
      .values()
      .flatMap((order) => order.values().filter(isHealthy).drop(1).take(STANDBYS_PER_SET));
    this.#standbys = new Set([...new Set(nextInLine)].slice(0, MAX_STANDBYS));
    this.#standbysUntil = now + MIN_PAUSE_MS;
  }

  #pauseMs({ upstream, routinely, failures }: Watch): number {
    if (failures > 0)
      return Math.min(MIN_PAUSE_MS * 2 ** (failures - 1), MAX_PAUSE_MS_PER_SERVER * this.#watches.length);
    if (upstream.health.failuresInRow >= SUSPECT_FAILURES || upstream.health.down) return MIN_PAUSE_MS;
    if (upstream.health.strips) return STRIPPING_PAUSE_MS;
    if (this.#standbys.has(upstream)) return STANDBY_PAUSE_MS;
    return routinely ? this.parts.settings.cert_refresh_delay * 60_000 : Infinity;
  }

  async #probe(watch: Watch): Promise<void> {
    const { server, health } = watch.upstream;
    const isNewlyUp = watch.failures > 0 || watch.probedAt === -Infinity;
    const suspect = watch.failures === 0 && health.failuresInRow >= SUSPECT_FAILURES;
    watch.probing = true;
    this.#running++;
    try {
      const ms = await this.#measure(watch.upstream);
      // A server that asks for a pause is up, but its speed is unknown.
      if (ms === "throttled") health.replied();
      else health.passedProbe(ms === "declined" ? this.parts.settings.timeout : ms);
      if (isNewlyUp) health.reset(this.parts.clock.now());
      const outcome = typeof ms === "string" ? `but it ${ms} the probe` : `${ms.toFixed(1)} ms`;
      if (isNewlyUp) this.parts.log.notice(`upstream ${server.name} is up (${server.target.protocol}, ${outcome})`);
      watch.failures = 0;
      await this.parts.signatures.strips(server.name);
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

  /** The quicker of two exchanges counts: the first may include a handshake or a certificate, and either a repeat. */
  async #measure(upstream: Upstream): Promise<number | "declined" | "throttled"> {
    try {
      const first = await this.#exchange(upstream, 0);
      const second = await this.#exchange(upstream, first.ms);
      if (!second.usable) return "declined";
      return first.usable ? Math.min(first.ms, second.ms) : second.ms;
    } catch (error) {
      if (error instanceof Throttled) return "throttled";
      throw error;
    }
  }

  /** It is repeated when it is overdue, so that one lost datagram does not mark a server down. */
  async #exchange({ transport }: Upstream, roundTripMs: number): Promise<{ ms: number; usable: boolean }> {
    const { timeout } = this.parts.settings;
    const repeatAfterMs = Math.min(overdueAfterMs(roundTripMs, timeout), timeout / 2);
    const startedAt = performance.now();
    const reply = await transport.exchange(ROOT_QUERY, timeout, repeatAfterMs);
    return { ms: performance.now() - startedAt, usable: isUsable(reply) };
  }
}
