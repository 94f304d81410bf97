/** EDNS client subnet (RFC 7871). Unless these stages are in the chain, no subnet goes upstream. */
import { findScope, longestPrefix } from "../cache/scopes.ts";
import type { CacheStore } from "../cache/store.ts";
import type { Config } from "../config/schema.ts";
import { type Answer, Source } from "../query/answer.ts";
import type { Query } from "../query/query.ts";
import { emptyAnswer } from "../query/replies.ts";
import type { Resolver } from "../query/resolver.ts";
import { type AnswerFilter, filtered } from "../query/stage.ts";
import {
  formatAddress,
  IPV4_MAPPED_BITS,
  isIPv4,
  NEARBY_NETWORKS,
  type Network,
  networkOf,
  parseNetwork,
} from "../wire/address.ts";
import { OptionCode } from "../wire/edns.ts";
import { Rcode } from "../wire/header.ts";
import { decodeSubnet, echoOf, familyBits, narrowScope } from "../wire/subnet.ts";
import { NetworkSet } from "../clients/networks.ts";

export function sendsSubnets(config: Config): boolean {
  return config.edns_client_subnet.length > 0 || config.ecs_forward || config.ecs_from_client;
}

/** A client that sent a subnet gets it back in every reply (§7.2.2). The scope is 0 until an upstream narrows it. */
export class SubnetEcho implements Resolver {
  constructor(private readonly next: Resolver) {}

  resolve(query: Query): Answer | PromiseLike<Answer> {
    const option = query.depth === 0 ? query.option(OptionCode.ClientSubnet) : undefined;
    if (option === undefined) return this.next.resolve(query);
    if (decodeSubnet(option) === undefined) return emptyAnswer(query, Rcode.FormErr, Source.Rejected);
    query.addReplyOption(OptionCode.ClientSubnet, echoOf(option));
    return this.next.resolve(query);
  }
}

/** Chooses the subnet that goes upstream, and answers from an entry that covers it. */
export class ClientSubnet implements Resolver, AnswerFilter {
  readonly #nearby = new NetworkSet(NEARBY_NETWORKS.flatMap((text) => parseNetwork(text) ?? []));

  constructor(
    private readonly config: Config,
    private readonly store: CacheStore,
    private readonly next: Resolver,
  ) {}

  resolve(query: Query): Answer | PromiseLike<Answer> {
    if (query.forwarded) return this.next.resolve(query);
    const option = query.option(OptionCode.ClientSubnet);
    const stated = option && decodeSubnet(option);
    if (stated === undefined) return this.#ask(query, this.#substitute(query, Infinity));
    if (stated.bits === familyBits(stated)) return this.#ask(query, this.#cut(stated));
    const mayForward = this.config.ecs_forward || this.config.edns_client_subnet.length > 0;
    if (mayForward && !this.#nearby.has(stated.address))
      return filtered(this, query, this.#ask(query, this.#cut(stated)));
    // The same client would get another answer for a public subnet, so it must not keep this one for all.
    if (mayForward) narrowEcho(query, stated.bits);
    return this.#ask(query, this.#substitute(query, stated.bits - familyBits(stated)));
  }

  /** Sets the scope that the client gets back. If a scope is longer than the subnet sent, the cache keeps no length. */
  filterAnswer(query: Query, answer: Answer): Answer {
    const { subnet: sent, key } = query;
    if (sent === undefined) return answer;
    const cached = key.isExact ? Infinity : (key.subnet?.bits ?? 0);
    const scopeBits = answer.source === Source.Upstream ? answer.scopeBits : cached;
    // §7.3.1: if the client could have said more, it must not use the answer for the narrower subnets in its own.
    const most = sent.bits < longestPrefix(sent, this.config) ? sent.bits + 1 : sent.bits;
    if (scopeBits > familyBits(sent)) narrowEcho(query, Math.min(scopeBits, most));
    return answer;
  }

  #ask(query: Query, subnet: Network | undefined): Answer | PromiseLike<Answer> {
    if (subnet === undefined) return this.next.resolve(query);
    query.subnet = subnet;
    query.trace?.("subnet", `${formatAddress(subnet.address)}/${subnet.bits - familyBits(subnet)} goes upstream`);
    const isCached = this.config.cache && findScope(this.store, query.key, subnet, query.now);
    const hit = isCached ? this.store.get(query) : undefined;
    if (hit !== undefined) return hit;
    query.key.setSubnet(subnet, true);
    return this.next.resolve(query);
  }

  /**
   * As much of the client's address as it allows (§7.1.2), else a configured subnet. A private address is never sent:
   * it would reveal the client, and say nothing of where it is.
   */
  #substitute({ client }: Query, allowedBits: number): Network | undefined {
    const { edns_client_subnet: fixed, ecs_from_client } = this.config;
    if (ecs_from_client && !this.#nearby.has(client))
      return this.#cut({ address: client, bits: (isIPv4(client) ? IPV4_MAPPED_BITS : 0) + allowedBits });
    return fixed.at(Math.floor(Math.random() * fixed.length));
  }

  #cut(subnet: Network): Network {
    return networkOf(subnet.address, Math.min(subnet.bits, longestPrefix(subnet, this.config)));
  }
}

function narrowEcho({ replyOptions }: Query, scopeBits: number): void {
  for (const { code, data } of replyOptions) if (code === OptionCode.ClientSubnet) narrowScope(data, scopeBits);
}
