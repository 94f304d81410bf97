import type { Counters } from "../observe/counters.ts";
import type { Log } from "../observe/log.ts";
import { Groups } from "../policy/blocking/groups.ts";
import { NetworkSet } from "../policy/networks.ts";
import { type Answer, DROPPED, Source } from "../query/answer.ts";
import type { Query } from "../query/query.ts";
import { emptyAnswer, failure } from "../query/replies.ts";
import type { Resolver } from "../query/resolver.ts";
import { messageOf } from "../system/errors.ts";
import type { Address } from "../wire/address.ts";
import { ErrorCode } from "../wire/edns.ts";
import { Flag, flagsOf, HEADER_BYTES, Rcode } from "../wire/header.ts";
import { finish, type FinishSettings } from "./finish.ts";
import type { Policy } from "./stages.ts";
import { vet } from "./vet.ts";

/** Takes a packet as it arrived and gives the finished reply. It never throws: a fault becomes SERVFAIL. */
export class Pipeline implements Resolver {
  readonly #allowed: NetworkSet;
  readonly #groups: Groups;
  readonly #groupNames: string[];
  readonly #settings: FinishSettings;

  constructor(
    { config, groups }: Policy,
    private readonly stages: Resolver,
    private readonly counters: Counters,
    private readonly log: Log,
  ) {
    this.#allowed = new NetworkSet(config.allowed_clients);
    this.#groups = new Groups(groups);
    this.#groupNames = groups.map(({ name }) => name);
    this.#settings = { max_udp_size: config.max_udp_size, extended_errors: config.extended_errors };
  }

  admits(client: Address): boolean {
    return this.#allowed.has(client);
  }

  resolve(query: Query): Answer | Promise<Answer> {
    try {
      const answer = this.#answer(query);
      return answer instanceof Promise ? this.#finishLater(query.keep(), answer) : this.#finish(query, answer);
    } catch (error) {
      return this.#fault(query, error);
    }
  }

  #answer(query: Query): Answer | Promise<Answer> {
    // Replying to a reply could set two servers talking for ever.
    if (query.packet.length < HEADER_BYTES || flagsOf(query.packet.bytes) & Flag.Response) return DROPPED;
    const fault = vet(query);
    if (!this.#allowed.has(query.client)) {
      query.trace?.("access", "the client is not in allowed_clients");
      return emptyAnswer(query, Rcode.Refused, Source.Rejected);
    }
    if (fault !== Rcode.NoError) return emptyAnswer(query, fault, Source.Rejected);
    query.group = this.#groups.indexOf(query.client);
    query.trace?.("group", this.#groupNames[query.group]);
    return this.stages.resolve(query);
  }

  async #finishLater(query: Query, answer: Promise<Answer>): Promise<Answer> {
    try {
      return this.#finish(query, await answer);
    } catch (error) {
      return this.#fault(query, error);
    }
  }

  #finish(query: Query, answer: Answer): Answer {
    this.counters.count(answer.source);
    return finish(query, answer, this.#settings);
  }

  #fault(query: Query, error: unknown): Answer {
    this.log.error(`a query failed: ${messageOf(error)}`);
    return this.#finish(query, failure(query, { code: ErrorCode.Other, text: "internal error" }));
  }
}
