/** All that a client outside `allowed_clients` can reach. No other stage lies behind these, even for an alias. */
import { parentsStage } from "../policy/local/parents.ts";
import { denies } from "../policy/rules/load.ts";
import { rulesStage } from "../policy/rules/stage.ts";
import { refused } from "../query/replies.ts";
import type { Resolver } from "../query/resolver.ts";
import { chain } from "../query/stage.ts";
import { Authority } from "../zones/authority.ts";
import type { Policy, StageParts } from "./stages.ts";

const REFUSAL: Resolver = { resolve: refused };

export function buildPublicStages(
  { config, groups, rules }: Policy,
  { zones, clock, log }: Pick<StageParts, "zones" | "clock" | "log">,
): Resolver {
  // Any other action would ask upstreams on an outsider's behalf, or show it private addresses.
  const applicable = rules.filter((rule) => denies(rule) || rule.action.kind === "allow");
  // The client's own question and each alias's target enter here alike.
  const restart: Resolver = { resolve: (query) => (authority.zoneOf(query) ? stages : REFUSAL).resolve(query) };
  const authority = new Authority(zones, { outsiders: true, watchesHops: applicable.length > 0, restart }, REFUSAL);
  const stages: Resolver = chain<Resolver>(
    [
      rulesStage({ config, restart, clock, log }, applicable, groups),
      parentsStage({
        names: zones
          .all()
          .filter((zone) => zone.public)
          .map(({ origin }) => origin),
      }),
    ],
    authority,
  );
  return restart;
}
