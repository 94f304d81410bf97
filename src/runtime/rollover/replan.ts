import { type Anchor, fingerprintOf } from "../../dnssec/anchors.ts";
import type { Plan } from "../plan.ts";

/**
 * A plan as it was loaded, under other anchors. Its upstream sets get other numbers, so whatever was validated under
 * the old anchors is out of reach: answers, links, misses in flight, the snapshot and what is in Redis.
 */
export function withAnchors(plan: Plan, anchors: Anchor[]): Plan {
  const { config, routing, groups, rules } = plan;
  const [stated, current] = [plan.anchors, anchors].map((each) => fingerprintOf(each, config.dnssec.allow_sha1));
  if (stated === current) return plan;
  // The lowest bit of a set's number is always one.
  const difference = Bun.hash.xxHash32(current) << 1;
  const renumber = (set: number): number => set ^ difference;
  return {
    ...plan,
    anchors,
    routing: {
      ...routing,
      defaultSet: renumber(routing.defaultSet),
      sets: new Map(routing.sets.entries().map(([set, steps]) => [renumber(set), steps])),
      generalSets: new Set(routing.generalSets.values().map(renumber)),
      forwarded: routing.forwarded.map(([domain, set]) => [domain, renumber(set)]),
    },
    groups: groups.map((group) => ({ ...group, upstreamSet: renumber(group.upstreamSet) })),
    rules: rules.map((rule) =>
      rule.action.kind === "forward"
        ? { ...rule, action: { ...rule.action, upstreamSet: renumber(rule.action.upstreamSet) } }
        : rule,
    ),
  };
}
