/** Adblock rules, with the modifiers that AdGuard has for DNS. */
import { parseNetwork } from "../../../wire/address.ts";
import { RecordType } from "../../../wire/types.ts";
import { plainDomain } from "../../patterns.ts";
import { addressReply, NODATA, NXDOMAIN, recordReply, REFUSED, SERVFAIL, typeOf } from "../replies.ts";
import { adblockCoverage, networkToText, regexCoverage, ruleOf } from "../targets.ts";
import type { Effect, RuleReply, ListRule } from "../types.ts";

const CODES = new Map(Object.entries({ NOERROR: NODATA, NXDOMAIN, REFUSED, SERVFAIL }));

export function adblockRule(text: string, plain: Effect, exact: boolean): ListRule {
  const allows = text.startsWith("@@");
  const rule = allows ? text.slice(2) : text;
  const regex = /^\/(.+?)\/(?:\$([a-z~].*))?$/i.exec(rule);
  const [, pattern = "", modifiers] = regex ?? /^([^$]*)(?:\$(.*))?$/.exec(rule) ?? [];
  const effect: Effect = { ...plain, action: allows ? "allow" : plain.action };
  for (const modifier of modifiers?.split(/(?<!\\),/).toSorted() ?? []) modify(effect, modifier);
  const byName = effect.types.length + effect.exceptTypes.length + effect.exceptDomains.length > 0;
  const coverage = regex
    ? regexCoverage(pattern)
    : adblockCoverage(pattern, exact, byName || effect.clients !== undefined);
  if ((byName || effect.rewrites) && coverage.target.kind === "network") {
    throw new Error("$dnstype, $denyallow and $dnsrewrite do not apply to addresses");
  }
  return ruleOf(coverage, effect);
}

function modify(effect: Effect, modifier: string): void {
  const [written] = modifier.split("=", 1);
  const name = written.toLowerCase();
  const value = modifier.slice(name.length + 1);
  const values = value
    .toLowerCase()
    .split(/(?<!\\)\|/)
    .toSorted();
  const wanted = values.filter((each) => !each.startsWith("~"));
  const unwanted = values.filter((each) => each.startsWith("~")).map((each) => each.slice(1));
  if (name === "important") effect.important = true;
  else if (name === "badfilter") effect.cancels = true;
  else if (name === "denyallow") effect.exceptDomains = values.map(plainDomain);
  else if (name === "dnstype") [effect.types, effect.exceptTypes] = [wanted.map(typeOf), unwanted.map(typeOf)];
  else if (name === "client") effect.clients = { only: wanted.map(clientOf), except: unwanted.map(clientOf) };
  else if (name === "dnsrewrite") {
    effect.rewrites = true;
    // An exception without a value is one to every rewrite.
    if (value !== "" || effect.action === "block") effect.reply = rewriteOf(value.replaceAll("\\,", ","));
  } else throw new Error(`the modifier ${JSON.stringify(`$${name}`)} is not supported`);
}

function clientOf(written: string): string {
  const text = written.replace(/^(["'])(.*)\1$/, "$2").replaceAll(/\\(.)/g, "$1");
  if (text === "") throw new Error("$client names no client");
  const network = parseNetwork(text);
  if (network === undefined && /^[\d.]+\.\d+(?:\/\d*)?$/.test(text)) {
    throw new Error(`${JSON.stringify(text)} is a broken address`);
  }
  return network === undefined ? text : networkToText(network);
}

/** A response code, an address, a name, or in full `CODE;TYPE;DATA`. */
function rewriteOf(value: string): RuleReply {
  if (value === "") return NODATA;
  const full = /^(\w+);(\w*);(.*)$/.exec(value);
  if (full === null && !/^[A-Z]+$/.test(value)) {
    return CODES.get(value.toUpperCase()) ?? addressReply(value) ?? recordReply(RecordType.CNAME, value);
  }
  const [, code = value, typeName = "", data = ""] = full ?? [];
  const reply = CODES.get(code.toUpperCase());
  if (reply === undefined) throw new Error(`${JSON.stringify(code)} is not one of ${[...CODES.keys()].join(", ")}`);
  if (reply !== NODATA || typeName + data === "") return reply;
  const type = typeOf(typeName);
  return recordReply(type, type === RecordType.TXT ? `"${data.replaceAll(/["\\]/g, "\\$&")}"` : data);
}
