/** From `[[rule]]` tables to checked rules. */
import { domainFrom } from "../../config/lines.ts";
import type { Problems } from "../../config/problems.ts";
import type { Config } from "../../config/schema.ts";
import type { Routes } from "../../upstreams/routes.ts";
import { formatAddress, parseAddress } from "../../wire/address.ts";
import type { Name } from "../../wire/name.ts";
import { addressData, type TypedData } from "../../wire/rdata.ts";
import { DENIAL_TTL } from "../denials.ts";
import { checkCondition } from "./check.ts";
import type { Condition } from "./condition.ts";
import { hint } from "./syntax.ts";

export type RuleAction =
  | { kind: "allow" | "refuse" | "silence" }
  | { kind: "drop" | "inspect" | "nxdomain"; ttl: number }
  | { kind: "addresses"; records: TypedData[]; ttl: number }
  | { kind: "alias"; target: Name; ttl: number }
  | { kind: "forward"; upstreamSet: number };

/** Plain data, for the workers. */
export interface Rule {
  /** Such as `rule[2]`. */
  key: string;
  /** The rule as written, on one line. */
  text: string;
  condition: Condition;
  action: RuleAction;
}

const VERBS = ["allow", "drop", "forward", "inspect", "nxdomain", "refuse", "rewrite", "silence"] as const;
/** As in KittenDNS. */
const REWRITE_TTL = 3600;
const MAX_ADDRESSES = 100;

export function describeRule({ key, text }: Rule): string {
  return `${key}: ${text}`;
}

export function denies({ action: { kind } }: Rule): boolean {
  return kind === "drop" || kind === "inspect" || kind === "nxdomain" || kind === "refuse" || kind === "silence";
}

/** Whether a query that it matches never gets the name's own records. */
export function hides({ action: { kind } }: Rule): boolean {
  return kind !== "allow" && kind !== "forward";
}

export function loadRules(config: Config, routes: Routes, problems: Problems): Rule[] {
  const groups = [...new Set(["default", ...Object.keys(config.clients)])];
  return config.rule.flatMap((written, index) => {
    const key = `rule[${index + 1}]`;
    const warn = (cause: string): void => problems.warn(`${key}.condition`, cause);
    const condition = problems.attempt(`${key}.condition`, () => checkCondition(written.condition, { groups, warn }));
    const action = problems.attempt(`${key}.action`, () => actionOf(written.action, written.ttl, routes));
    if (condition === undefined || action === undefined) return [];
    if (written.ttl !== undefined && !("ttl" in action)) {
      problems.error(`${key}.ttl`, `${action.kind} makes no records; remove ttl`);
    }
    const text = `${written.condition.trim()} => ${written.action.trim() || "allow"}`.replaceAll(/\s+/g, " ");
    return { key, text, condition, action };
  });
}

function actionOf(text: string, ttl: number | undefined, routes: Routes): RuleAction {
  const [word = "allow", ...items] = text.match(/'[^']*'|"[^"]*"|[^\s,]+/g) ?? [];
  const values = items.map((item) => item.replace(/^(['"])(.*)\1$/, "$2").trim());
  const kind = VERBS.find((verb) => verb === word.toLowerCase());
  if (kind === undefined) throw new Error(`there is no action '${word}'; ${hint(word, VERBS)}`);
  if (kind === "rewrite") return rewriteOf(values, ttl ?? REWRITE_TTL);
  if (kind === "forward") return { kind, upstreamSet: routes.setOf(values, "forwarded") };
  if (values.length > 0) throw new Error(`${kind} takes nothing after it; remove '${values.join(" ")}'`);
  return kind === "allow" || kind === "refuse" || kind === "silence" ? { kind } : { kind, ttl: ttl ?? DENIAL_TTL };
}

function rewriteOf(values: string[], ttl: number): RuleAction {
  if (values.length === 0) throw new Error("rewrite needs addresses or a name, as in rewrite '192.0.2.1'");
  if (values.length > MAX_ADDRESSES) throw new Error(`rewrite takes at most ${MAX_ADDRESSES} addresses`);
  // A mistyped address must not pass for a name.
  const isName = values.length === 1 && !/^[\d.]+$|^\.|[:/*'"[\]]/.test(values[0]);
  if (isName) return { kind: "alias", target: domainFrom(values[0].toLowerCase()), ttl };
  const records = new Map<string, TypedData>();
  for (const value of values) {
    const address = parseAddress(value);
    if (address === undefined) throw new Error(`'${value}' is not an IP address; rewrite takes addresses, or one name`);
    records.set(formatAddress(address), addressData(address));
  }
  return { kind: "addresses", records: [...records.values()], ttl };
}
