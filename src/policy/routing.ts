import type { Answer } from "../query/answer.ts";
import type { Query } from "../query/query.ts";
import type { Resolver } from "../query/resolver.ts";
import type { Stage } from "../query/stage.ts";
import { NameMap } from "../wire/name-map.ts";
import type { Name } from "../wire/name.ts";
import type { Group } from "./blocking/load.ts";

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
    const set = this.domainSets.isEmpty ? undefined : this.domainSets.closest(query.labels);
    query.key.upstreamSet = set ?? this.groupSets[query.group];
    query.forwarded = set !== undefined;
    if (query.forwarded) query.trace?.("forwarding", "a line of forwarding_rules covers the name");
    return this.next.resolve(query);
  }
}
