import { type Anchor, fingerprintOf } from "../../../dnssec/anchors.ts";
import { pointFor, signersOf } from "../../../dnssec/rollover.ts";
import { absolute } from "../../../wire/text/words.ts";
import type { Plan } from "../plan/plan.ts";
import { savedPoints, type TrustPoints } from "./file.ts";

/** The plan under the anchors that a server would start with. */
export function withSavedAnchors(plan: Plan): Plan {
  const { state_dir } = plan.config;
  return state_dir === undefined ? plan : withLearned(plan, savedPoints(state_dir));
}

export function withLearned(plan: Plan, points: TrustPoints): Plan {
  return withAnchors(plan, learnedAnchors(plan.anchors, points));
}

/** An anchor whose keys are all revoked counts as never stated (RFC 5011 §5). */
export function learnedAnchors(stated: Anchor[], points: TrustPoints): Anchor[] {
  return stated.flatMap((anchor) => {
    if (anchor.signers.length === 0) return anchor;
    const { name } = anchor;
    const signers = signersOf(name, pointFor(anchor, points.get(absolute(name))));
    return signers.length > 0 ? { name, signers } : [];
  });
}

/**
 * A plan as it was loaded, under other anchors. Its upstream sets get other numbers, so whatever was validated under
 * the old anchors is out of reach: answers, links, misses in flight, the snapshot and what is in Redis.
 */
function withAnchors(plan: Plan, anchors: Anchor[]): Plan {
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
