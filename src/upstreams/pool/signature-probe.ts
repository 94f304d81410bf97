/** Finds the servers that never pass signatures on, whatever the name (RFC 8027 §3.1). */
import type { Log } from "../../observe/log.ts";
import type { Clock } from "../../system/clock.ts";
import { encodeQuery } from "../../wire/edns.ts";
import { Flag, Rcode, rcodeOf } from "../../wire/header.ts";
import { ROOT } from "../../wire/name.ts";
import { locateRecords } from "../../wire/records.ts";
import { RecordClass, RecordType } from "../../wire/types.ts";
import { overdueAfterMs } from "../net/overdue.ts";
import { isMisunderstood } from "../outgoing.ts";
import { isUsable } from "./reply.ts";
import type { Upstream } from "./upstream.ts";

/** A flood of unsigned replies brings one probe in this time. */
const FRESH_MS = 1000;
/** A client may be waiting for the outcome. */
const TIMEOUT_SHARE = 1 / 3;

export function signedRootQuery(type: RecordType): Uint8Array {
  return encodeQuery({ name: ROOT, type, class: RecordClass.IN }, Flag.RecursionDesired | Flag.CheckingDisabled, true);
}

/** Unlike the root's keys, its SOA record always fits a datagram. */
export const SIGNED_PROBE = signedRootQuery(RecordType.SOA);

export type Signatures = "passes signatures on" | "strips DNSSEC signatures" | "does not understand EDNS";

/** What a reply to `SIGNED_PROBE` shows of its server, if anything. */
export function signaturesIn(reply: Uint8Array): Signatures | undefined {
  if (isMisunderstood(rcodeOf(reply))) return "does not understand EDNS";
  if (!isUsable(reply) || rcodeOf(reply) !== Rcode.NoError) return undefined;
  const types = locateRecords(reply).flatMap(({ section, type }) => (section === "answers" ? type : []));
  if (!types.includes(RecordType.SOA)) return undefined;
  return types.includes(RecordType.RRSIG) ? "passes signatures on" : "strips DNSSEC signatures";
}

interface Watch {
  upstream: Upstream;
  latest: Promise<void> | undefined;
  freshUntil: number;
}

/** Any worker may probe. The outcome goes into the server's `Health`, where all see it. */
export class SignatureProbe {
  readonly #watches = new Map<string, Watch>();

  constructor(
    private readonly timeoutMs: number,
    private readonly clock: Clock,
    private readonly log: Log,
  ) {}

  watch(upstream: Upstream): void {
    const { name } = upstream.server;
    if (!this.#watches.has(name)) this.#watches.set(name, { upstream, latest: undefined, freshUntil: -Infinity });
  }

  /** Probes now, unless that has just been done. False for a server that is not watched. It does not reject. */
  async strips(server: string): Promise<boolean> {
    const watch = this.#watches.get(server);
    if (watch === undefined) return false;
    if (this.clock.now() >= watch.freshUntil) {
      watch.freshUntil = Infinity;
      watch.latest = this.#probe(watch.upstream).finally(() => (watch.freshUntil = this.clock.now() + FRESH_MS));
    }
    await watch.latest;
    return watch.upstream.health.strips;
  }

  async #probe(upstream: Upstream): Promise<void> {
    const { server, health } = upstream;
    const differs = (found: Signatures | undefined): boolean =>
      found !== undefined && (found !== "passes signatures on") !== health.strips;
    // Large services lose a signature now and then, so the state changes only if two replies agree.
    if (!differs(await this.#ask(upstream))) return;
    const found = await this.#ask(upstream);
    if (!differs(found)) return;
    health.strips = !health.strips;
    if (health.strips)
      this.log.warn(`upstream ${server.name} ${found}, so its answers cannot be validated; it is now a last resort`);
    else this.log.notice(`upstream ${server.name} ${found} again`);
  }

  #ask({ transport, health }: Upstream): Promise<Signatures | undefined> {
    const timeoutMs = this.timeoutMs * TIMEOUT_SHARE;
    return transport
      .exchange(SIGNED_PROBE, timeoutMs, overdueAfterMs(health.roundTripMs, timeoutMs))
      .then(signaturesIn)
      .catch(() => undefined);
  }
}
