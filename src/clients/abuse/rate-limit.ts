import type { RateLimitSettings, Rates } from "../../config/abuse.ts";
import type { Log } from "../../observe/log.ts";
import { Throttle } from "../../observe/throttle.ts";
import { type Answer, DROPPED, Source } from "../../query/answer.ts";
import type { HashSeed } from "../../query/key.ts";
import type { Query } from "../../query/query.ts";
import { emptyAnswer } from "../../query/replies.ts";
import type { Clock } from "../../system/clock.ts";
import { formatAddress } from "../../wire/address.ts";
import { writeU16 } from "../../wire/bytes.ts";
import { ErrorCode } from "../../wire/edns.ts";
import { Flag, Header, Rcode } from "../../wire/header.ts";
import { NetworkMap } from "../networks.ts";
import { Buckets, Rate } from "./buckets.ts";
import type { AbuseMemory } from "./memory.ts";
import { combine, PrefixHash } from "../prefix.ts";
import { RecentTime } from "./recent-time.ts";

const LOG_INTERVAL_SECONDS = 60;
const LIMITED = { code: ErrorCode.Other, text: "rate limit exceeded" };

/** Indexes of tiers. Those of the forwarders follow the ordinary one. */
const EXEMPT = -1;
const ORDINARY = 0;

interface Tier {
  client: Rate;
  name: Rate | undefined;
  /** Part of each key, so that a client whose limits a reload changes starts afresh. */
  salt: number;
}

export class RateLimit {
  readonly #clients: Buckets;
  readonly #names: Buckets;
  readonly #seed: HashSeed;
  readonly #prefixes: PrefixHash;
  readonly #tiers: Tier[];
  readonly #tierIndexes: NetworkMap;
  readonly #slipChance: number;
  readonly #time: RecentTime;
  readonly #throttle = new Throttle(1, LOG_INTERVAL_SECONDS);
  #unlogged = 0;

  constructor(
    settings: RateLimitSettings,
    memory: AbuseMemory,
    clock: Clock,
    private readonly log: Log,
  ) {
    const forwarders = Object.values(settings.forwarders);
    const entries = [
      ...forwarders.flatMap(({ networks }, index) => networks.map((network) => ({ network, value: index + 1 }))),
      ...settings.exempt.map((network) => ({ network, value: EXEMPT })),
    ];
    this.#clients = new Buckets(memory.clients);
    this.#names = new Buckets(memory.names);
    this.#time = new RecentTime(clock);
    this.#seed = memory.seed;
    this.#prefixes = new PrefixHash(memory.seed, settings.ipv4_prefix, settings.ipv6_prefix);
    this.#tiers = [settings, ...forwarders].map(tierOf);
    this.#tierIndexes = new NetworkMap(entries, ORDINARY);
    this.#slipChance = settings.slip === 0 ? 0 : 1 / settings.slip;
  }

  /**
   * Queries whose address is `proven` have buckets of their own, which a forger cannot drain.
   * `named` says whether the query's key holds its name.
   */
  admits(query: Query, proven: boolean, named: boolean): boolean {
    const index = this.#tierIndexes.get(query.client);
    if (index === EXEMPT) return true;
    const { client, name, salt } = this.#tiers[index];
    const key = this.#prefixes.of(query.client) ^ (proven ? ~salt : salt);
    const now = this.#time.roughly(query.now);
    // The name first, so that a program stuck on one name does not use up its whole machine's tokens.
    if (
      name !== undefined &&
      named &&
      !this.#take(this.#names, combine(key, query.key.nameHash(this.#seed)), name, now)
    )
      return false;
    return this.#take(this.#clients, key, client, now);
  }

  /** Reads the clock afresh before it refuses, since the rough time may be too early. */
  #take(buckets: Buckets, key: number, rate: Rate, roughMs: number): boolean {
    return buckets.take(key, rate, roughMs) || buckets.take(key, rate, this.#time.exactly());
  }

  /** The answer for a query over the limit. */
  turnAway(query: Query): Answer {
    this.#report(query);
    if (query.protocol !== "udp") return emptyAnswer(query, Rcode.Refused, Source.Limited, LIMITED);
    // Truncated replies go out at random. Were it every nth, a forger could time a flood to get them all.
    if (Math.random() >= this.#slipChance) return DROPPED;
    const answer = emptyAnswer(query, Rcode.NoError, Source.Limited);
    writeU16(answer.bytes, Header.Flags, Flag.Response | Flag.Truncated);
    return answer;
  }

  #report({ now, client, protocol }: Query): void {
    this.#unlogged++;
    if (!this.#throttle.admits(now)) return;
    this.log.warn(
      `${formatAddress(client)} is over rate_limit on ${protocol}; queries limited since the last report: ${this.#unlogged}`,
    );
    this.#unlogged = 0;
  }
}

function tierOf({ qps, burst, name_qps, name_burst }: Rates): Tier {
  return {
    client: new Rate(qps, burst),
    name: name_qps === undefined ? undefined : new Rate(name_qps, name_burst),
    salt: [qps, burst, name_qps, name_burst].reduce((hash: number, value) => combine(hash, value ?? 0), 0),
  };
}
