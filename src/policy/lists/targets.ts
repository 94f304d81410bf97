/** What a rule is about: a name, a network, wildcards or a regex. Each function throws with the cause. */
import { formatAddress, IPV4_MAPPED_BITS, isIPv4, type Network, parseNetwork } from "../../wire/address.ts";
import { checkedPattern, parsePattern, patternToText, plainDomain } from "../patterns.ts";
import type { Effect, ListRule, RuleTarget } from "./types.ts";

export interface Coverage {
  target: RuleTarget;
  subdomains: boolean;
  belowOnly?: true;
}

/** A name alone, with its subdomains, or only those. */
type Scope = "name" | "domain" | "below";

/** The addresses by which hosts files and servers' lists say "nowhere". */
export const NULL_ADDRESS = /^(?:0|0\.0\.0\.0|127\.\d+\.\d+\.\d+|[0:]*:[0:]*:0*1?)$/;

const MAX_LITERAL_REGEX_LENGTH = 512;
/** A regex that ends in a literal name: what comes before the name, and the name. */
const LITERAL_END = /^(\^|.*?(?:\\\.|\)[?*]?))((?:[\w-]|\\-)+(?:(?:\\\.|\[\.\])(?:[\w-]|\\-)+)*)\$$/;
/** The starts of such a regex that say no more than a scope. */
const SCOPES = new Map<string, Scope>([
  ["^", "name"],
  ...String.raw`(^|\.) (\.|^) (^|.*\.) (.*\.|^) (^|.+\.) (.+\.|^) (^|^.*\.) ^(.*\.)? ^(.+\.)? ^(.*\.)* ^(.+\.)* ^(.*\.|) ^(|.*\.) ^([^.]+\.)* ^(\S+\.)? .*(^|\.)`
    .split(" ")
    .map((start) => [start, "domain"] as const),
  ...String.raw`\. .*\. .+\. ^.*\. ^.+\.`.split(" ").map((start) => [start, "below"] as const),
]);

export function ruleOf({ target, ...scope }: Coverage, effect: Effect): ListRule {
  return { target, effect: { ...effect, ...scope } };
}

export function nameCoverage(written: string, scope: Scope): Coverage {
  const target = nameTarget(written);
  return scope === "below" ? { target, subdomains: true, belowOnly: true } : { target, subdomains: scope === "domain" };
}

export function nameTarget(written: string): RuleTarget {
  const text = plainDomain(written);
  if (/^[\d.]+$/.test(text)) throw new Error(`${JSON.stringify(written)} is neither a name nor an address`);
  return { kind: "name", text };
}

export function networkToText({ address, bits }: Network): string {
  return formatAddress(address) + (bits === 128 ? "" : `/${bits - (isIPv4(address) ? IPV4_MAPPED_BITS : 0)}`);
}

/** An address, a CIDR, or whole groups before a star: `192.168.*`, `fe80:abcd:*`. */
function networkOf(text: string): Network | undefined {
  if (/^(?:\d+\.){1,3}\*$|^(?:\d+\.){1,3}\d+\*$/.test(text)) {
    const groups = text.split(/[.*]/).filter(Boolean);
    return parseNetwork(`${[...groups, 0, 0, 0].slice(0, 4).join(".")}/${8 * groups.length}`);
  }
  if (/^(?:[\da-f]+:){1,7}[\da-f]*\*$/i.test(text)) {
    const groups = text.split(/[:*]/).filter(Boolean);
    return parseNetwork(`${groups.join(":")}${groups.length < 8 ? "::" : ""}/${16 * groups.length}`);
  }
  return parseNetwork(text);
}

export function networkCoverage(network: Network): Coverage {
  return { target: { kind: "network", text: networkToText(network), network }, subdomains: false };
}

/** A dnscrypt-proxy pattern, or an address. */
export function patternCoverage(text: string, exact: boolean): Coverage {
  const network = networkOf(text);
  if (network !== undefined) return networkCoverage(network);
  if (/[/:]/.test(text)) throw new Error("it is a URL or a broken address, and not a name");
  const pattern = parsePattern(text);
  if (pattern.kind === "exact" || pattern.kind === "suffix") {
    return {
      target: nameTarget(pattern.text),
      subdomains: pattern.kind === "suffix" && (!exact || /^[*.]/.test(text)),
    };
  }
  const glob = patternToText(pattern);
  return { target: { kind: "globs", text: glob, globs: [glob] }, subdomains: false };
}

export function regexCoverage(source: string): Coverage {
  const [, start = "", literal = ""] = (source.length <= MAX_LITERAL_REGEX_LENGTH && LITERAL_END.exec(source)) || [];
  const scope = SCOPES.get(start.replace("(?:", "("));
  if (scope !== undefined && /[a-z]/i.test(literal)) return nameCoverage(literal.replaceAll(/[\\[\]]/g, ""), scope);
  if (source.replaceAll(/\[[^\]]*\]/g, "").includes("/"))
    throw new Error("it matches a URL's path, which DNS does not see");
  return { target: { kind: "regex", text: `/${source}/`, source }, subdomains: false };
}

/** Whether Adblock syntax takes the text for a part of a name, as with `.track.` and `-ads.`, and not for a domain. */
export function isFragment(text: string): boolean {
  return /^(?=.*[a-z\d])[\w.-]+$/i.test(text) && /^\..*\.$|^-|[-_]$/.test(text);
}

/** An Adblock pattern. It may match every name only if the rule's modifiers have `narrowed` it. */
export function adblockCoverage(text: string, exact: boolean, narrowed: boolean): Coverage {
  const [, start = "", written = "", end = ""] = /^(\|\||\||:\/\/)?(.*?)(\^\|?|\|)?$/.exec(text) ?? [];
  if (/^[*.]*$/.test(written)) {
    if (!narrowed) throw new Error("it would match every name");
    return { target: { kind: "globs", text: "*", globs: ["*"] }, subdomains: false };
  }
  const network = parseNetwork(written);
  if (network !== undefined) return networkCoverage(network);
  if (/[/:?=&^|[\\]|^(?:https?|wss?)$/.test(written))
    throw new Error("it matches a part of a URL that DNS does not see");
  if (!written.includes("*")) {
    if (start !== "" && end !== "") return { target: nameTarget(written), subdomains: start === "||" };
    if (start === "" && end === "" && !isFragment(written)) return patternCoverage(written, exact);
  }
  const body = written.toLowerCase();
  const tail = end === "" ? `${body}*` : body.replace(/\.$/, "");
  const heads = start === "" ? ["*"] : start === "||" ? ["", "*."] : [""];
  const globs = heads.map((head) => checkedPattern({ kind: "glob", text: head + tail }).text);
  return { target: { kind: "globs", text: start + body + end, globs }, subdomains: false };
}
