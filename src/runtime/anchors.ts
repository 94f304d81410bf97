/** The trust anchors, positive and negative, that a configuration gives. */
import type { Problems } from "../config/problems.ts";
import type { Config } from "../config/schema.ts";
import { readAnchorFile } from "../dnssec/anchor-file.ts";
import { type Anchor, ROOT_ANCHOR } from "../dnssec/anchors.ts";
import { PRIVATE_ZONES } from "../policy/local/reserved.ts";
import type { Routing } from "../upstreams/routes.ts";
import { foldName } from "../wire/ancestry.ts";
import { type Name, nameFromText, ROOT, sameName } from "../wire/name.ts";

/** The signed root denies these, though a router that is the upstream may well answer for them (RFC 6762 Appendix G). */
const PRIVATE_DOMAINS = ["corp", "home", "internal", "intranet", "lan", "local", "localdomain", "private"];

/** Those that `[dnssec]` states, or none without validation. Of two for one name, the later counts. */
export function loadAnchors({ dnssec }: Config, problems: Problems): Anchor[] {
  const { validate, trust_anchor_file: file, insecure } = dnssec;
  if (!validate) return [];
  const read =
    file === undefined ? [] : problems.attempt("dnssec.trust_anchor_file", () => readAnchorFile(file, problems));
  const stated = [...(read ?? []), ...insecure.map(negativeAnchor)];
  return stated.some(({ name }) => sameName(name, ROOT)) ? stated : [ROOT_ANCHOR, ...stated];
}

/** Domains that this network serves for itself are not validated, unless an anchor is stated for them. */
export function withOwnDomains(stated: Anchor[], config: Config, { forwarded }: Routing): Anchor[] {
  const domains = [
    ...[...PRIVATE_ZONES, ...PRIVATE_DOMAINS].map(nameFromText),
    ...forwarded.map(([domain]) => domain),
    ...config.zone.map(({ origin }) => origin),
  ];
  return [...domains.map(negativeAnchor), ...stated];
}

function negativeAnchor(name: Name): Anchor {
  return { name: foldName(name), signers: [] };
}
