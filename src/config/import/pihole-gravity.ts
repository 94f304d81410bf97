/** The lists, domains, groups and clients in Pi-hole's gravity.db. */
import { Database } from "bun:sqlite";
import { existsSync } from "node:fs";
import { messageOf } from "../../system/errors.ts";
import { parseNetwork } from "../../wire/address.ts";
import { parseMac } from "../devices.ts";
import { listSource } from "./common.ts";
import type { TomlDraft, TomlValues } from "./draft.ts";
import { type Note, Setting } from "./setting.ts";

interface Row {
  id: number;
  text: string;
  type: number;
  enabled: number;
  comment: string | null;
  /** The IDs of its enabled groups, joined by commas. */
  groups: string | null;
}

interface List {
  name: string;
  groups: string[];
}

const DEFAULT_GROUP = "0";
const ALLOWING_ADLIST = 1;
/** The bits of `domainlist.type`. */
const [DENIES, IS_REGEX] = [1, 2];
/** Pi-hole's cron job runs weekly. */
const REFRESH = "168h";

export function importGravity(file: string, blocks: boolean, draft: TomlDraft, notes: Note[]): void {
  const at = (key: string): Setting => new Setting(true, notes, `gravity.db${key}`);
  if (!existsSync(file))
    return at("").toDo(`${file} is missing, so nothing is blocked; copy it there and import again`);
  const { adlists, domains, clients } = readGravity(file);
  const isOn = (table: string, row: Row): boolean => {
    if (!row.enabled) at(` ${table} ${row.id}`).leaveOut("it is switched off");
    else if (row.groups === null) at(` ${table} ${row.id}`).leaveOut("it is in no group that is switched on");
    return Boolean(row.enabled) && row.groups !== null;
  };
  const lists = [
    ...adlists.filter((row) => isOn("adlist", row)).map((row) => writeAdlist(row, draft, at(` adlist ${row.id}`))),
    ...writeDomains(
      domains.filter((row) => isOn("domainlist", row)),
      draft,
      at,
    ),
  ];
  const listsFor = (groups: string[]): string[] =>
    lists.filter((list) => blocks && list.groups.some((group) => groups.includes(group))).map(({ name }) => name);
  draft.table(["clients", "default"], { lists: listsFor([DEFAULT_GROUP]) });
  for (const client of clients) {
    const selector = selectorOf(client.text.trim(), at(` client ${client.id}`));
    if (selector === undefined) continue;
    const name = draft.name("client", client.comment || client.text);
    draft.table(["clients", name], { ...selector, lists: listsFor(groupsOf(client)) });
  }
}

function readGravity(file: string): Record<"adlists" | "domains" | "clients", Row[]> {
  try {
    using database = new Database(file, { readonly: true });
    const rows = (table: string, columns: string): Row[] =>
      database
        .query<Row, []>(
          `SELECT id, comment, ${columns},
             (SELECT group_concat(group_id) FROM ${table}_by_group JOIN "group" ON "group".id = group_id
              WHERE ${table}_id = ${table}.id AND "group".enabled) AS "groups"
           FROM ${table} ORDER BY id`,
        )
        .all();
    return {
      adlists: rows("adlist", "address AS text, type, enabled"),
      domains: rows("domainlist", "domain AS text, type, enabled"),
      clients: rows("client", "ip AS text, 0 AS type, 1 AS enabled"),
    };
  } catch (error) {
    throw new Error(`${file} cannot be read as the database of Pi-hole 6: ${messageOf(error)}`, { cause: error });
  }
}

function groupsOf({ groups }: Row): string[] {
  return groups?.split(",").toSorted() ?? [];
}

function writeAdlist(row: Row, draft: TomlDraft, place: Setting): List {
  const source = listSource(row.text.trim(), REFRESH, draft);
  const name = draft.name("adlist", URL.parse(row.text)?.pathname.split("/").slice(1, 3).join("-") ?? "");
  const allows = row.type === ALLOWING_ADLIST;
  if (allows) place.changed("it now also wins over the domains that you denied yourself");
  draft.table(["lists", name], { ...source, action: allows ? "allow" : undefined, exact: true });
  return { name, groups: groupsOf(row) };
}

/** Domains with the same action and groups share a list. */
function writeDomains(rows: Row[], draft: TomlDraft, at: (key: string) => Setting): List[] {
  const alike = Map.groupBy(rows, (row) => `${row.type & DENIES} ${groupsOf(row).join()}`);
  return [...alike.values()].flatMap((members) => {
    const rules = members.flatMap((row) =>
      row.type & IS_REGEX ? regexRule(row.text, at(` domainlist ${row.id}`)) : row.text,
    );
    if (rules.length === 0) return [];
    const denies = (members[0].type & DENIES) !== 0;
    const name = draft.name(denies ? "denied" : "allowed", "domains");
    draft.table(["lists", name], { rules, action: denies ? undefined : "allow", exact: true });
    return { name, groups: groupsOf(members[0]) };
  });
}

/** Between slashes, since a bare regex such as `ads` would be read as a name. */
function regexRule(text: string, place: Setting): string[] {
  const [pattern, ...options] = text.split(";");
  const [, negation, types] = /^querytype=(!?)([\w,]+)$/i.exec(options.join(";")) ?? [];
  if (options.length === 0) return [`/${pattern}/`];
  if (types !== undefined) {
    const each = types.split(",").map((type) => (negation ? `~${type}` : type));
    return [`/${pattern}/$dnstype=${each.join("|")}`];
  }
  place.leaveOut(`of a regex's options only querytype carries over; write a [[rule]] for ${text}`);
  return [];
}

function selectorOf(client: string, place: Setting): TomlValues | undefined {
  if (parseNetwork(client)) return { match: [client] };
  const mac = parseMac(client);
  if (mac !== undefined) return { devices: [mac] };
  if (client.startsWith(":")) {
    place.leaveOut(`clients are not told apart by interface; match the network of ${client.slice(1)}`);
    return undefined;
  }
  place.toDo(`${client} is now a lease name; name your DHCP server's file in devices.lease_files`);
  return { devices: [client.split(".")[0].toLowerCase()] };
}
