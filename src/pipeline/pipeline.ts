import type { Counters } from "../observe/counters.ts";
import type { Log } from "../observe/log.ts";
import type { Observer } from "../observe/observer.ts";
import { Cookies } from "../clients/abuse/cookies.ts";
import type { AbuseMemory } from "../clients/abuse/memory.ts";
import { RateLimit } from "../clients/abuse/rate-limit.ts";
import { Groups } from "../clients/groups.ts";
import { KnownDevices } from "../policy/devices/known.ts";
import { UNIDENTIFIED } from "../policy/devices/view.ts";
import { NetworkMap, NetworkSet } from "../clients/networks.ts";
import { Answer, DROPPED, Source } from "../query/answer.ts";
import { PendingAnswer, type AnswerWaiter } from "../query/pending-answer.ts";
import type { Query } from "../query/query.ts";
import { emptyAnswer, internalFailure, refused } from "../query/replies.ts";
import type { Resolver } from "../query/resolver.ts";
import type { Clock } from "../system/clock.ts";
import type { Address } from "../wire/address.ts";
import { Flag, Opcode, Rcode } from "../wire/header.ts";
import type { TsigKey } from "../zones/updates/keys.ts";
import type { SubmitUpdate } from "../zones/updates/request.ts";
import type { Zones } from "../zones/zones.ts";
import { finish, type FinishSettings } from "./finish.ts";
import { buildPublicStages } from "./public-stages.ts";
import { answerUpdate, isUpdate, signReply, TsigVerifier } from "./signed.ts";
import type { Policy } from "./stages.ts";
import { checkQuery } from "./check-query.ts";

export interface PipelineParts {
  stages: Resolver;
  zones: Zones;
  devices?: KnownDevices;
  submitUpdate: SubmitUpdate;
  abuse: AbuseMemory;
  counters: Counters;
  observers: Observer[];
  clock: Clock;
  log: Log;
}

/** Takes a packet as it arrived and gives the finished reply. It never throws: a fault becomes SERVFAIL. */
export class Pipeline implements Resolver {
  /** Queries that have yet to be answered. */
  waiting = 0;
  readonly #allowed: NetworkSet;
  /** A map, since this list may be long. */
  readonly #denied: NetworkMap | undefined;
  readonly #publicZones: Resolver;
  readonly #verifier: TsigVerifier;
  readonly #groups: Groups;
  readonly #devices: KnownDevices;
  readonly #groupNames: string[];
  readonly #roaming: boolean[];
  readonly #cookies: Cookies | undefined;
  readonly #rateLimit: RateLimit | undefined;
  readonly #settings: FinishSettings;

  constructor(
    policy: Policy,
    private readonly parts: PipelineParts,
  ) {
    const { config, groups, keys } = policy;
    this.#verifier = new TsigVerifier(keys, parts.clock, parts.log);
    this.#allowed = new NetworkSet(config.allowed_clients);
    const denied = config.denied_clients.map((network) => ({ network, value: 1 }));
    this.#denied = denied.length > 0 ? new NetworkMap(denied, 0) : undefined;
    this.#groups = new Groups(groups);
    this.#devices = parts.devices ?? new KnownDevices();
    this.#groupNames = groups.map(({ name }) => name);
    this.#roaming = groups.map(({ roaming }) => roaming);
    const { abuse, clock, log } = parts;
    this.#publicZones = buildPublicStages(policy, parts);
    const cookies = config.cookies ? new Cookies(config.cookie_secret ?? abuse.cookieSecret, clock) : undefined;
    this.#cookies = cookies;
    this.#rateLimit = config.rate_limit && new RateLimit(config.rate_limit, abuse, clock, log);
    const { max_udp_size, extended_errors, cache_rotate, instance_name } = config;
    const nsid = instance_name === undefined ? undefined : Buffer.from(instance_name);
    this.#settings = { max_udp_size, extended_errors, cache_rotate, nsid, cookies };
  }

  admits(client: Address): boolean {
    return this.#allowed.has(client) && !this.#denies(client);
  }

  resolve(query: Query): Answer | PromiseLike<Answer> {
    try {
      const fault = checkQuery(query, this.#cookies);
      // Replying to a reply could set two servers talking for ever.
      if (!query.isRequest) return this.#finish(query, DROPPED);
      const limit = this.#rateLimit;
      if (limit !== undefined && !limit.admits(query, this.#isProven(query), fault === Rcode.NoError))
        return this.#turnAway(query, limit);
      if (this.#denies(query.client)) return this.#refuseDenied(query);
      if (query.isSigned) return this.#resolveSigned(query);
      const answer = this.#answer(query, fault, undefined);
      if (!(answer instanceof Answer)) return this.#finishLater(query.keep(), answer);
      // Sending a failure costs more than all the rest, and that time is needed for other clients.
      return this.#finish(query, query.duringFlood && answer.source === Source.Failed ? DROPPED : answer);
    } catch (error) {
      return this.#finish(query, this.#fault(query, error));
    }
  }

  #denies(client: Address): boolean {
    return this.#denied?.get(client) === 1;
  }

  /** No signature, client ID or public zone is looked at. */
  #refuseDenied(query: Query): Answer {
    query.outsider = true;
    query.trace?.("access", "the client is in denied_clients");
    return this.#finish(query, refused(query));
  }

  /** Whether the source address cannot have been forged. */
  #isProven(query: Query): boolean {
    return query.protocol !== "udp" || (this.#cookies?.provesAddress(query) ?? false);
  }

  #turnAway(query: Query, limit: RateLimit): Answer {
    this.#identify(query);
    const answer = limit.turnAway(query);
    this.parts.counters.count(query, answer, Source.Limited);
    const reply = finish(query, answer, this.#settings);
    const { observers } = this.parts;
    for (let at = 0; at < observers.length; at++) observers[at].limited?.(query, reply);
    return reply;
  }

  /** A known client ID chooses the group, then the device, then the address. Returns whether the client is a new device. */
  #identify(query: Query): boolean {
    const named = query.clientId === undefined ? undefined : this.#groups.indexOfId(query.clientId);
    query.outsider = !this.#allowed.has(query.client) && !(named !== undefined && this.#roaming[named]);
    const chosen = named ?? this.#devices.groupOf(query.client);
    query.group = chosen >= 0 ? chosen : this.#groups.indexOf(query.client);
    return chosen === UNIDENTIFIED;
  }

  /** Always a promise: a listener looks for an immediate reply in the buffer that it lent, and this one is not there. */
  #resolveSigned(signed: Query): Promise<Answer> {
    const query = signed.withoutTsig();
    const fault = checkQuery(query, this.#cookies, true);
    const verdict = this.#verifier.verify(signed, query);
    const { signer } = verdict;
    const finishAndSign = (answer: Answer): Answer =>
      signReply(query, this.#finish(query.keep(), answer, signer?.bytes), signer);
    if (verdict.key === undefined)
      return Promise.resolve(finishAndSign(emptyAnswer(query, verdict.rcode, Source.Rejected)));
    return Promise.try(() => this.#answer(query, fault, verdict.key))
      .then(finishAndSign)
      .catch((error: unknown) => finishAndSign(this.#fault(query, error)));
  }

  /** `key` is the one that signed the query. */
  #answer(query: Query, fault: Rcode, key: TsigKey | undefined): Answer | PromiseLike<Answer> {
    const isNewDevice = this.#identify(query);
    if (query.outsider) query.trace?.("access", "the client is not in allowed_clients");
    if (fault !== Rcode.NoError) return this.#reject(query, fault);
    if (key !== undefined) {
      if (isUpdate(query)) return answerUpdate(query, key, this.parts.submitUpdate);
      // Keys belong to the local zones. Past those lies the cache, which a signed query must not use.
      if (this.parts.zones.closest(query.labels) === undefined) return refused(query);
    }
    if (query.outsider) return this.#publicZones.resolve(query);
    query.trace?.("group", this.#groupNames[query.group]);
    return isNewDevice ? this.#resolveNewDevice(query) : this.parts.stages.resolve(query);
  }

  /** A device's first query from an address waits for its group, or the device would keep an answer meant for others. */
  #resolveNewDevice(query: Query): Answer | PromiseLike<Answer> {
    const traced = this.#devices.trace(query.client);
    if (traced === undefined) return this.parts.stages.resolve(query);
    const kept = query.keep();
    return traced.then((name) => {
      if (name !== undefined && this.#groupNames.includes(name)) kept.group = this.#groupNames.indexOf(name);
      return this.parts.stages.resolve(kept);
    });
  }

  /** A query with no question is malformed, unless it asks for a cookie (RFC 7873 §5.4). */
  #reject(query: Query, fault: Rcode): Answer {
    const bare = fault === Rcode.FormErr && query.questionless && (query.flags & Flag.OpcodeMask) === Opcode.Query;
    const rcode = bare && this.#cookies !== undefined ? this.#cookies.rcodeForCookieQuery(query) : fault;
    if (rcode === fault) return emptyAnswer(query, fault, Source.Rejected);
    return query.outsider ? refused(query) : emptyAnswer(query, rcode, Source.Local);
  }

  #finishLater(query: Query, answer: PromiseLike<Answer>): PendingAnswer {
    this.waiting++;
    const reply = new LateReply(query, this.#finishLate);
    if (answer instanceof PendingAnswer) answer.tell(reply);
    else
      answer.then(
        (late) => reply.onAnswer(late),
        (error: unknown) => reply.onAnswer(this.#fault(query, error)),
      );
    return reply;
  }

  readonly #finishLate = (query: Query, answer: Answer): Answer => {
    this.waiting--;
    try {
      return this.#finish(query, answer);
    } catch (error) {
      return this.#finish(query, this.#fault(query, error));
    }
  };

  #finish(query: Query, answer: Answer, reserved: number = 0): Answer {
    this.parts.counters.count(query, answer, answer.source);
    const reply = finish(query, answer, this.#settings, reserved);
    const { observers } = this.parts;
    for (let at = 0; at < observers.length; at++) observers[at].answered(query, reply);
    return reply;
  }

  #fault(query: Query, error: unknown): Answer {
    return internalFailure(query, error, this.parts.log);
  }
}

/** Finishes an answer when it comes, in the buffer of the listener that waits for it if that lends one. */
class LateReply extends PendingAnswer implements AnswerWaiter {
  constructor(
    private readonly query: Query,
    private readonly finishLate: (query: Query, answer: Answer) => Answer,
  ) {
    super();
  }

  onAnswer(answer: Answer): void {
    this.query.lent = this.waiter?.lent;
    const reply = this.finishLate(this.query, answer);
    this.query.lent = undefined;
    this.give(reply);
  }
}
