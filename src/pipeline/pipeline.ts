import type { Config } from "../config/schema.ts";
import type { Counters } from "../observe/counters.ts";
import type { Log } from "../observe/log.ts";
import { NetworkSet } from "../policy/networks.ts";
import { type Answer, DROPPED, Source } from "../query/answer.ts";
import type { Query } from "../query/query.ts";
import { emptyAnswer, failure } from "../query/replies.ts";
import type { Resolver } from "../query/resolver.ts";
import { messageOf } from "../system/errors.ts";
import type { Address } from "../wire/address.ts";
import { ErrorCode } from "../wire/edns.ts";
import { Flag, flagsOf, HEADER_BYTES, Rcode } from "../wire/header.ts";
import { finish } from "./finish.ts";
import { vet } from "./vet.ts";

/** Takes a packet as it arrived and gives the finished reply. It never throws: a fault becomes SERVFAIL. */
export class Pipeline implements Resolver {
  readonly #allowed: NetworkSet;
  readonly #maxUdpSize: number;

  constructor(
    config: Pick<Config, "allowed_clients" | "max_udp_size">,
    private readonly stages: Resolver,
    private readonly counters: Counters,
    private readonly log: Log,
  ) {
    this.#allowed = new NetworkSet(config.allowed_clients);
    this.#maxUdpSize = config.max_udp_size;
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
    const rcode = this.#allowed.has(query.client) ? fault : Rcode.Refused;
    return rcode === Rcode.NoError ? this.stages.resolve(query) : emptyAnswer(query, rcode, Source.Rejected);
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
    return finish(query, answer, this.#maxUdpSize);
  }

  #fault(query: Query, error: unknown): Answer {
    this.log.error(`a query failed: ${messageOf(error)}`);
    return this.#finish(query, failure(query, { code: ErrorCode.Other, text: "internal error" }));
  }
}
