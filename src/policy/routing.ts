import type { Answer } from "../query/answer.ts";
import type { Query } from "../query/query.ts";
import type { Resolver } from "../query/resolver.ts";
import type { Stage } from "../query/stage.ts";
import { NameMap } from "../wire/name-map.ts";
import type { Name } from "../wire/name.ts";
import { RecordType } from "../wire/types.ts";
import type { Group } from "../clients/groups.ts";
import { hasPublicParent, isReserved } from "./local/reserved-domains.ts";

export function routingStage(groups: Group[], forwarded: [Name, number][]): Stage {
  const groupSets = groups.map((group) => group.upstreamSet);
  return (next) => new Router(groupSets, new NameMap(forwarded), next);
}

/**
 * Chooses a query's upstreams: by `forwarding_rules`, else by the client's group. It only marks the query. The mark
 * is part of the cache key, so neither the name nor its answer reaches another set's servers or clients.
 */
class Router implements Resolver {
  constructor(
    private readonly groupSets: number[],
    private readonly domainSets: NameMap<number>,
    private readonly next: Resolver,
  ) {}

  resolve(query: Query): Answer | PromiseLike<Answer> {
    const set = this.domainSets.isEmpty ? undefined : this.#setOf(query);
    query.key.upstreamSet = set ?? this.groupSets[query.group];
    query.forwarded = set !== undefined;
    if (query.forwarded) query.trace?.("forwarding", "a line of forwarding_rules covers the name");
    return this.next.resolve(query);
  }

  /** DS records are on the parent's side of a zone cut (RFC 4035 §4.2), so they take the parent's route. */
  #setOf(query: Query): number | undefined {
    const { labels } = query;
    const own = this.domainSets.closest(labels);
    if (query.type !== RecordType.DS || own === undefined) return own;
    if (hasPublicParent(query)) return this.domainSets.closest(labels, 1);
    // A private name goes only to the servers of a private domain.
    for (let suffix = 1; isReserved(labels, suffix); suffix++) {
      const set = this.domainSets.get(labels, suffix);
      if (set !== undefined) return set;
    }
    return own;
  }
}
