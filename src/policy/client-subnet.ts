/** EDNS client subnet (RFC 7871). Unless this stage is in the chain, no subnet goes upstream. */
import type { CacheStore } from "../cache/store.ts";
import type { Config } from "../config/schema.ts";
import { type Answer, Source } from "../query/answer.ts";
import type { Query } from "../query/query.ts";
import { emptyAnswer } from "../query/replies.ts";
import type { Resolver } from "../query/resolver.ts";
import { type Judge, judged } from "../query/stage.ts";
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
import { decodeSubnet, encodeSubnet, familyBits } from "../wire/subnet.ts";
import { NetworkSet } from "./networks.ts";

export function sendsSubnets(config: Config): boolean {
  return config.edns_client_subnet.length > 0 || config.ecs_forward || config.ecs_from_client;
}

export class ClientSubnet implements Resolver, Judge {
  readonly #nearby = new NetworkSet(NEARBY_NETWORKS.flatMap((text) => parseNetwork(text) ?? []));

  constructor(
    private readonly config: Config,
    private readonly store: CacheStore,
    private readonly next: Resolver,
  ) {}

  resolve(query: Query): Answer | PromiseLike<Answer> {
    const option = query.option(OptionCode.ClientSubnet);
    const stated = option && decodeSubnet(option);
    if (option !== undefined && stated === undefined) return emptyAnswer(query, Rcode.FormErr, Source.Rejected);
    const subnet = query.forwarded ? undefined : this.#subnetFor(query, stated);
    if (subnet === undefined) return this.next.resolve(query);

    query.subnet = subnet;
    query.trace?.("subnet", `${formatAddress(subnet.address)}/${subnet.bits - familyBits(subnet)} goes upstream`);
    this.#chooseScope(query, subnet);
    return stated === undefined ? this.next.resolve(query) : judged(this, query, this.next.resolve(query));
  }

  /** A client that sent a subnet gets it back, with the scope that the answer holds for (RFC 7871 §7.2.1). */
  judge(query: Query, answer: Answer): Answer {
    const stated = decodeSubnet(query.option(OptionCode.ClientSubnet) ?? new Uint8Array(0));
    const sent = query.subnet;
    if (stated === undefined || sent === undefined) return answer;
    const scopeBits = answer.source === Source.Upstream ? answer.scopeBits : (query.key.subnet?.bits ?? 0);
    const wasTheirs = Bun.deepEquals(networkOf(stated.address, sent.bits).address, sent.address);
    const echoed = Math.max(familyBits(stated), wasTheirs ? Math.min(scopeBits, sent.bits) : 0);
    query.addReplyOption(OptionCode.ClientSubnet, encodeSubnet(stated, echoed));
    return answer;
  }

  /** The client's own choice, else its address, else one of ours. A private address would only tell on it. */
  #subnetFor({ client }: Query, stated: Network | undefined): Network | undefined {
    const { edns_client_subnet: fixed, ecs_from_client, ecs_forward } = this.config;
    const optsOut = stated !== undefined && stated.bits === familyBits(stated);
    const mayForward = ecs_forward || fixed.length > 0;
    if (stated !== undefined && (optsOut || (mayForward && !this.#nearby.has(stated.address))))
      return this.#cut(stated);
    if (ecs_from_client && !this.#nearby.has(client)) return this.#cut({ address: client, bits: 128 });
    return fixed.at(Math.floor(Math.random() * fixed.length));
  }

  #cut({ address, bits }: Network): Network {
    const most = isIPv4(address) ? IPV4_MAPPED_BITS + this.config.ecs_ipv4_prefix : this.config.ecs_ipv6_prefix;
    return networkOf(address, Math.min(bits, most));
  }

  /** Points the key at the narrowest fresh entry that covers the subnet (RFC 7871 §7.3.2), else at an expired one. */
  #chooseScope({ key, now }: Query, subnet: Network): void {
    let fallback = { bits: subnet.bits, exact: true };
    key.setSubnet(subnet, true);
    if (this.store.expiryOf(key) > now) return;
    for (let bits = subnet.bits; bits >= familyBits(subnet); bits--) {
      key.setSubnet({ address: subnet.address, bits }, false);
      const expiry = this.store.expiryOf(key);
      if (expiry > now) return;
      if (expiry > -Infinity && fallback.exact) fallback = { bits, exact: false };
    }
    key.setSubnet({ address: subnet.address, bits: fallback.bits }, fallback.exact);
  }
}
