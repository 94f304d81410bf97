import type { Problems } from "../../config/problems.ts";
import { Labels } from "../../wire/labels.ts";
import { NameMap } from "../../wire/name-map.ts";
import { nameToText } from "../../wire/name.ts";
import type { ZoneData } from "../../zones/zone-data.ts";
import { hostsIn } from "../local/parents.ts";
import type { Rule } from "./load.ts";

/** A denial that fails validation still denies, but a rewrite that fails it is of no use. */
export function checkRewrites(rules: Rule[], zones: ZoneData[], problems: Problems): void {
  const byOrigin = new NameMap<ZoneData>();
  for (const zone of zones) byOrigin.set(zone.origin, zone);
  const labels = new Labels();
  for (const { key, condition, action } of rules) {
    if (action.kind !== "addresses" && action.kind !== "alias") continue;
    const host = hostsIn(condition).find((name) => byOrigin.closest(labels.read(name))?.signing !== undefined);
    if (host === undefined) continue;
    const cause = `${nameToText(host)} is in a signed zone, so clients that validate reject this rewrite`;
    problems.warn(key, `${cause}; put the record in the zone, and sign it again`);
  }
}
