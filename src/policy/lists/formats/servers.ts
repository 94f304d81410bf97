/** Lists that are written as another server's configuration: dnsmasq, Unbound, BIND, SmartDNS and mosdns. */
import { RecordType } from "../../../wire/types.ts";
import { nameCoverage, patternCoverage, regexCoverage, ruleOf, NULL_ADDRESS } from "../targets.ts";
import type { Effect, ListRule } from "../types.ts";

const REDIRECTS = "it redirects or forwards: use a cloaking or forwarding rule for that";
const BLOCKING_ZONE = /^(?:always_(?:nxdomain|nodata|null|refuse|deny)|(?:inform_)?(?:deny|redirect)|refuse|static)$/;
const SMARTDNS_TYPES = new Map([
  ["4", [RecordType.A]],
  ["6", [RecordType.AAAA]],
]);

const FORMATS: [RegExp, (text: string, plain: Effect) => ListRule[]][] = [
  [/^(?:address|server|local)=/, dnsmasq],
  [/^server:$/, () => []],
  [/^local-zone:/, unboundZone],
  [/^local-data:/, unboundData],
  [/^zone\s+(?:"|\S+\s*\{)/, bind],
  [/^address\s+\//, smartdns],
  [/^(?:domain|full|keyword|regexp):/, mosdns],
];

/** `undefined` if the text is in none of these formats. */
export function serverRules(text: string, plain: Effect): ListRule[] | undefined {
  return FORMATS.find(([start]) => start.test(text))?.[1](text, plain);
}

function dnsmasq(text: string, plain: Effect): ListRule[] {
  const [, option, domains, to] = /^(\w+)=\/(.+)\/([^/]*)$/.exec(text) ?? [];
  if (domains === undefined) throw new Error("it is a dnsmasq line that names no domain");
  if (to !== "" && !(option === "address" && (to === "#" || NULL_ADDRESS.test(to)))) throw new Error(REDIRECTS);
  return domains.split("/").map((name) => ruleOf(nameCoverage(name.replace(/^\./, ""), "domain"), plain));
}

function unboundZone(text: string, plain: Effect): ListRule[] {
  const [, name, type] = /^local-zone:\s*["']?([^\s"']+)["']?\s+["']?(\w+)["']?$/.exec(text) ?? [];
  if (name === undefined) throw new Error("it is a local-zone line without a name and a type");
  const allows = type === "always_transparent";
  if (!allows && !BLOCKING_ZONE.test(type)) throw new Error(`a local-zone of type ${type} does not block`);
  return [ruleOf(nameCoverage(name, "domain"), { ...plain, action: allows ? "allow" : plain.action, closest: true })];
}

function unboundData(text: string, plain: Effect): ListRule[] {
  const [, name, to] = /^local-data:\s*["'](\S+)\s+(?:(?:\d+|IN)\s+){0,2}(?:A|AAAA)\s+(\S+)["']$/i.exec(text) ?? [];
  if (name === undefined || !NULL_ADDRESS.test(to)) throw new Error(REDIRECTS);
  return [ruleOf(nameCoverage(name, "name"), plain)];
}

function bind(text: string, plain: Effect): ListRule[] {
  const [, name, type] = /^zone\s+"?([^\s"{]+)[^{]*\{.*?\btype\s+(\w+)/.exec(text) ?? [];
  if (name === undefined) throw new Error("it is a BIND zone whose type is not on the same line");
  if (type !== "master" && type !== "primary") throw new Error(REDIRECTS);
  return [ruleOf(nameCoverage(name, "domain"), plain)];
}

function smartdns(text: string, plain: Effect): ListRule[] {
  const [, mark, name, to] = /^address\s+\/([*-]?\.)?([^/]+)\/(\S*)$/.exec(text) ?? [];
  if (name === undefined) throw new Error("it is a SmartDNS line that names no domain");
  if (!/^[#-][46]?$/.test(to) && !NULL_ADDRESS.test(to)) throw new Error(REDIRECTS);
  const coverage = nameCoverage(name, mark === "*." ? "below" : mark === "-." ? "name" : "domain");
  const types = /^[#-]/.test(to) ? SMARTDNS_TYPES.get(to.slice(1)) : undefined;
  return [ruleOf(coverage, { ...plain, action: to.startsWith("-") ? "allow" : plain.action, types: types ?? [] })];
}

function mosdns(text: string, plain: Effect): ListRule[] {
  const [kind] = text.split(":", 1);
  const value = text.slice(kind.length + 1).trim();
  if (value === "") throw new Error("it names nothing");
  if (kind === "regexp") return [ruleOf(regexCoverage(value), plain)];
  if (kind === "keyword") return [ruleOf(patternCoverage(`*${value}*`, false), plain)];
  return [ruleOf(nameCoverage(value, kind === "full" ? "name" : "domain"), plain)];
}
