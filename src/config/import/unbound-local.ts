/** Unbound's `local-zone` and `local-data`, as zones, rules and a list. The closest zone decides a name. */
import { parseAddress } from "../../wire/address.ts";
import { NAMES_IN_DATA } from "../../wire/data-names.ts";
import { pointerName } from "../../wire/rdata.ts";
import { typeFromText } from "../../wire/types.ts";
import { plainDomain } from "./common.ts";
import { literal, literals, underDomain } from "./conditions.ts";
import type { TomlDraft } from "./draft.ts";
import type { Setting } from "./setting.ts";

interface LocalRecord {
  owner: string;
  ttl: number;
  type: string;
  data: string;
  source: Setting;
}

interface LocalZone {
  origin: string;
  type: string;
  records: LocalRecord[];
  children: LocalZone[];
  source: Setting;
}

const DEFAULT_TTL = 3600;
const RECORD = /^(\S+)\s+(?:IN\s+)?(?:(\d+)\s+)?(?:IN\s+)?([a-z][a-z\d]*)\s+(.+)$/i;

/** The rule's action for a name without data. Other types of zone have none. */
const ACTIONS: Record<string, string | undefined> = {
  deny: "silence",
  refuse: "refuse",
  always_deny: "silence",
  always_refuse: "refuse",
  always_nxdomain: "nxdomain",
  always_nodata: "drop",
  always_null: "rewrite 0.0.0.0 ::",
};
const TYPES = [...Object.keys(ACTIONS), "static", "redirect", "transparent", "typetransparent", "always_transparent"];
const LOGGING_TYPES: Record<string, string | undefined> = {
  inform: "transparent",
  inform_deny: "deny",
  inform_redirect: "redirect",
};
const BLOCK_FORMS: Record<string, string | undefined> = {
  always_nxdomain: "nxdomain",
  always_refuse: "refused",
  always_null: "null",
};

export function importLocalZones(server: Setting, draft: TomlDraft): void {
  const written = server.get("local-zone").items().flatMap(zoneOf);
  const zones = new Map(written.map((zone) => [zone.origin, zone]));
  const unzoned: LocalRecord[] = [];
  for (const record of recordsOf(server)) (closest(zones, record.owner)?.records ?? unzoned).push(record);
  for (const zone of zones.values()) simplify(zone);
  const outermost: LocalZone[] = [];
  for (const zone of zones.values()) {
    const parent = zone.origin === "" ? undefined : closest(zones, parentOf(zone.origin));
    (parent?.children ?? outermost).push(zone);
  }
  const listed = writeList(outermost, draft);
  writeNames(unzoned, draft, false);
  for (const zone of outermost) if (!listed.has(zone)) writeZone(zone, draft);
}

function zoneOf(source: Setting): LocalZone[] {
  const [origin, written] = source.word().split(/\s+/);
  const type = LOGGING_TYPES[written] ?? written;
  if (type !== written) source.changed("its queries are not logged apart");
  if (TYPES.includes(type)) return [{ origin: plainDomain(origin), type, records: [], children: [], source }];
  source.leaveOut(
    type === "nodefault"
      ? "a reserved name goes upstream only if it is forwarded, or with block_special_use = false"
      : `zones of type ${type} have no equivalent`,
  );
  return [];
}

function recordsOf(server: Setting): LocalRecord[] {
  const [data, pointers] = [server.get("local-data").items(), server.get("local-data-ptr").items()];
  return [
    ...data.flatMap((source) => recordOf(source.text().trim(), source)),
    ...pointers.flatMap((source) => {
      const [ip, ...rest] = source.text().trim().split(/\s+/);
      const address = parseAddress(ip);
      if (address === undefined) throw source.error("expected an IP address and a name");
      return recordOf([pointerName(address), ...rest.toSpliced(-1, 0, "PTR")].join(" "), source);
    }),
  ];
}

function recordOf(text: string, source: Setting): LocalRecord[] {
  const [, owner, ttl = DEFAULT_TTL, written, data] = RECORD.exec(text) ?? [];
  if (owner === undefined) throw source.error("expected a record, such as 'nas.lan. A 192.0.2.1'");
  const type = written.toUpperCase();
  if (owner.startsWith("*.")) {
    source.leaveOut("Unbound takes * literally; a zone of type redirect covers subdomains");
    return [];
  }
  // Unbound takes every name as absolute.
  const absolute = NAMES_IN_DATA.get(typeFromText(type) ?? 0)?.areLast ? data.replace(/\.?$/, ".") : data;
  return [{ owner: plainDomain(owner), ttl: Number(ttl), type, data: absolute, source }];
}

function parentOf(name: string): string {
  return name.replace(/^[^.]*\.?/, "");
}

function closest(zones: Map<string, LocalZone>, name: string): LocalZone | undefined {
  return zones.get(name) ?? (name === "" ? undefined : closest(zones, parentOf(name)));
}

/** Block lists for Unbound spell the same few outcomes in several ways. */
function simplify(zone: LocalZone): void {
  const { type, records } = zone;
  if (records.length === 0 && type === "static") zone.type = "always_nxdomain";
  if (records.length === 0 && type === "refuse") zone.type = "always_refuse";
  if (type === "redirect" && records.length > 0 && records.every(({ data }) => data === "0.0.0.0" || data === "::")) {
    zone.type = "always_null";
  }
}

/** Rules are tried one by one, so the commonest kind of block, of which there may be a million, goes in a list. */
function writeList(zones: LocalZone[], draft: TomlDraft): Set<LocalZone> {
  const isUniform = ({ type, children }: LocalZone): boolean =>
    children.every((child) => child.type === type && isUniform(child));
  const blocks = zones.filter((zone) => BLOCK_FORMS[zone.type] && /^[\w.-]+$/.test(zone.origin) && isUniform(zone));
  const [commonest] = [...Map.groupBy(blocks, ({ type }) => type).values()].toSorted((a, b) => b.length - a.length);
  if (commonest === undefined) return new Set();
  draft.set("Blocking", { blocked_query_response: BLOCK_FORMS[commonest[0].type] });
  draft.table(["lists", "local-zones"], { rules: commonest.map(({ origin }) => `*.${origin}`) });
  commonest[0].source.changed("zones that block became [lists.local-zones], which also blocks aliases for their names");
  return new Set(commonest);
}

function writeZone(zone: LocalZone, draft: TomlDraft): void {
  const { origin, type, records, children } = zone;
  const within = origin === "" ? "true" : underDomain(origin);
  const condition = [`(${within})`, ...children.map((child) => `not (${underDomain(child.origin)})`)].join(" and ");
  if (type === "static") {
    // A delegation hands the names of a closer zone back to the upstreams.
    const open = children.filter((child) => child.type.endsWith("transparent"));
    const delegations = open.map((child) => `${child.origin}. NS ${origin}.\n`);
    draft.append("zone", "A static zone", { origin, records: masterText(records) + delegations.join("") });
  } else if (type === "redirect") {
    writeRewrite(condition, records, draft);
  } else {
    if (!type.startsWith("always_")) writeNames(records, draft, type !== "transparent");
    if (ACTIONS[type]) draft.append("rule", `A zone of type ${type}`, { condition, action: ACTIONS[type] });
  }
  for (const child of children) writeZone(child, draft);
}

/** Records that answer for their own name, and leave the names around it alone. */
function writeNames(all: LocalRecord[], draft: TomlDraft, onlyTheirTypes: boolean): void {
  for (const [owner, records] of Map.groupBy(all, (record) => record.owner)) {
    // A zone would answer NXDOMAIN for the names below it. Service and reverse names have none, so they can be zones.
    if (/^_|^(\d+\.){4}in-addr\.arpa$|^([\da-f]\.){32}ip6\.arpa$/.test(owner)) {
      draft.append("zone", "A local name", { origin: owner, records: masterText(records) });
      continue;
    }
    const types = onlyTheirTypes ? ` and type in ${literals([...new Set(records.map(({ type }) => type))])}` : "";
    writeRewrite(`host == ${literal(owner)}${types}`, records, draft);
  }
}

function writeRewrite(condition: string, records: LocalRecord[], draft: TomlDraft): void {
  const kept = records.filter(({ type, source }) => {
    if (/^(A|AAAA|CNAME)$/.test(type)) return true;
    source.leaveOut(`a ${type} record needs a [[zone]], which would deny the other names below it`);
    return false;
  });
  if (kept.length === 0 && records.length > 0) return;
  const action = kept.length > 0 ? `rewrite ${kept.map(({ data }) => data).join(" ")}` : "drop";
  draft.append("rule", "A local name", { condition, action, ttl: kept[0]?.ttl });
}

function masterText(records: LocalRecord[]): string {
  return `$ORIGIN .\n${records.map(({ owner, ttl, type, data }) => `${owner}. ${ttl} ${type} ${data}\n`).join("")}`;
}
