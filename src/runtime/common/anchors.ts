/** The trust anchors, positive and negative, that a configuration gives. */
import { type Problems, readText } from "../../config/problems.ts";
import type { Config } from "../../config/schema.ts";
import { readAnchors } from "../../dnssec/anchor-file.ts";
import { type Anchor, ROOT_ANCHOR } from "../../dnssec/anchors.ts";
import { PRIVATE_ZONES } from "../../policy/local/reserved-domains.ts";
import type { Routing } from "../../upstreams/routes.ts";
import { foldName } from "../../wire/ancestry.ts";
import { type Name, nameFromText, ROOT, sameName } from "../../wire/name.ts";

/** The signed root denies these, though a router that is the upstream may well answer for them (RFC 6762 Appendix G). */
const PRIVATE_DOMAINS = ["corp", "home", "internal", "intranet", "lan", "local", "localdomain", "private"];

/** Those that `[dnssec]` states, or none without validation. Of two for one name, the later counts. */
export function loadAnchors({ dnssec }: Config, problems: Problems): Anchor[] {
  if (!dnssec.validate) return [];
  const stated = [...positiveAnchors(dnssec, problems), ...dnssec.insecure.map(negativeAnchor)];
  return stated.some(({ name }) => sameName(name, ROOT)) ? stated : [ROOT_ANCHOR, ...stated];
}

function positiveAnchors(dnssec: Config["dnssec"], problems: Problems): Anchor[] {
  const { trust_anchor_file: file, trust_anchors: records, allow_sha1 } = dnssec;
  const read = (key: string, where: string, text: () => string): Anchor[] => {
    const found = problems.attempt(key, () => readAnchors(text(), allow_sha1));
    for (const error of found?.errors ?? []) problems.error(key, where + error);
    for (const warning of found?.warnings ?? []) problems.warn(key, where + warning);
    return found?.anchors ?? [];
  };
  const all = [
    ...(file === undefined ? [] : read("dnssec.trust_anchor_file", `${file}: `, () => readText(file))),
    ...(records.length === 0 ? [] : read("dnssec.trust_anchors", "", () => records.join("\n"))),
  ];
  const byName = Map.groupBy(all, ({ name }) => name.toHex());
  return [...byName.values()].map((alike) => ({
    name: alike[0].name,
    signers: alike.flatMap(({ signers }) => signers),
  }));
}

/** Domains that this network serves for itself are not validated, unless an anchor is stated for them. */
export function withOwnDomains(stated: Anchor[], zones: { origin: Name }[], { forwarded }: Routing): Anchor[] {
  const domains = [
    ...[...PRIVATE_ZONES, ...PRIVATE_DOMAINS].map(nameFromText),
    ...forwarded.map(([domain]) => domain),
    ...zones.map(({ origin }) => origin),
  ];
  return [...domains.map(negativeAnchor), ...stated];
}

function negativeAnchor(name: Name): Anchor {
  return { name: foldName(name), signers: [] };
}
