import type { Config } from "../config/schema.ts";
import type { Query } from "../query/query.ts";
import type { Resolver } from "../query/resolver.ts";
import type { Stage } from "../query/stage.ts";
import { Authority } from "./authority.ts";
import type { Zones } from "./zones.ts";

export function zoneStage(
  zones: Zones,
  restart: Resolver,
  config: Config,
  hasPublicParent: (query: Query) => boolean,
): Stage {
  const watchesHops = config.rule.length > 0 || config.plugin.some(({ enabled }) => enabled);
  const asksParent = config.offline_mode ? undefined : hasPublicParent;
  const options = { outsiders: false, watchesHops, restart, asksParent };
  return !zones.isEmpty && ((next) => new Authority(zones, options, next));
}
