import type { Config } from "../config/schema.ts";
import { Source } from "../query/answer.ts";
import { emptyAnswer } from "../query/replies.ts";
import type { Resolver } from "../query/resolver.ts";
import type { Stage } from "../query/stage.ts";
import { Rcode } from "../wire/header.ts";
import { Authority } from "./authority.ts";
import type { Zones } from "./zones.ts";

const REFUSAL: Resolver = { resolve: (query) => emptyAnswer(query, Rcode.Refused, Source.Rejected) };

export function zoneStage(zones: Zones, restart: Resolver, config: Config): Stage {
  const watchesHops = config.rule.length > 0 || config.plugin.some(({ enabled }) => enabled);
  return !zones.isEmpty && ((next) => new Authority(zones, { outsiders: false, watchesHops, restart }, next));
}

/** All that a client outside `allowed_clients` can reach. No other stage lies behind it, even for an alias. */
export function publicAuthority(zones: Zones): Resolver {
  const restart: Resolver = { resolve: (query) => authority.resolve(query) };
  const authority: Resolver = new Authority(zones, { outsiders: true, watchesHops: false, restart }, REFUSAL);
  return authority;
}
