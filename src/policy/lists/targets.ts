/** What a rule is about: a name, a network, wildcards or a regex. Each function throws with the cause. */
import { formatAddress, IPV4_MAPPED_BITS, isIPv4, type Network, parseNetwork } from "../../wire/address.ts";
import { checked, parsePattern, patternToText, plainDomain } from "../patterns.ts";
import type { Target } from "./types.ts";

export interface Reach {
  target: Target;
  subdomains: boolean;
}

export function nameTarget(written: string): Target {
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

function networkReach(network: Network): Reach {
  return { target: { kind: "network", text: networkToText(network), network }, subdomains: false };
}

/** A dnscrypt-proxy pattern, or an address. */
export function patternReach(text: string, exact: boolean): Reach {
  const network = networkOf(text);
  if (network !== undefined) return networkReach(network);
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

export function regexReach(source: string): Reach {
  if (source.replaceAll(/\[[^\]]*\]/g, "").includes("/"))
    throw new Error("it matches a URL's path, which DNS does not see");
  return { target: { kind: "regex", text: `/${source}/`, source }, subdomains: false };
}

/** An Adblock pattern. It may match every name only if the rule's modifiers have `narrowed` it. */
export function adblockReach(text: string, exact: boolean, narrowed: boolean): Reach {
  const [, start = "", written = "", end = ""] = /^(\|\||\||:\/\/)?(.*?)(\^\|?|\|)?$/.exec(text) ?? [];
  if (/^[*.]*$/.test(written)) {
    if (!narrowed) throw new Error("it would match every name");
    return { target: { kind: "globs", text: "*", globs: ["*"] }, subdomains: false };
  }
  const network = parseNetwork(written);
  if (network !== undefined) return networkReach(network);
  if (/[/:?=&^|[\\]|^(?:https?|wss?)$/.test(written))
    throw new Error("it matches a part of a URL that DNS does not see");
  if (!written.includes("*")) {
    if (start !== "" && end !== "") return { target: nameTarget(written), subdomains: start === "||" };
    if (start === "" && end === "") return patternReach(written, exact);
  }
  const body = written.toLowerCase();
  const tail = end === "" ? `${body}*` : body.replace(/\.$/, "");
  const heads = start === "" ? ["*"] : start === "||" ? ["", "*."] : [""];
  const globs = heads.map((head) => checked({ kind: "glob", text: head + tail }).text);
  return { target: { kind: "globs", text: start + body + end, globs }, subdomains: false };
}
