/** Blocky's groups of lists, their schedules and the blocked reply. */
import { isIP } from "node:net";
import { setStateDir } from "./common.ts";
import { type TomlDraft, type TomlValues, unlessEmpty } from "./draft.ts";
import { type Setting, splitCommas } from "./setting.ts";
import { milliseconds, pathOf, seconds, sourceKind, YEAR } from "./values.ts";

export interface ListGroup {
  block: string[];
  allow: string[];
  schedule?: string;
}

const DAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
const DAY_MINUTES = 24 * 60;

export function importLists(blocking: Setting, draft: TomlDraft): Map<string, ListGroup> {
  const groups = new Map<string, ListGroup>();
  const kinds = { block: blocking.get("denylists", "blackLists"), allow: blocking.get("allowlists", "whiteLists") };
  const loading = importLoading(blocking, Object.values(kinds), draft);
  for (const [action, lists] of Object.entries(kinds)) {
    for (const sources of lists.entries()) {
      groups.set(sources.name, {
        block: [],
        allow: [],
        ...groups.get(sources.name),
        [action]: listsOf(sources, action, loading, draft),
      });
    }
    if (lists.given) lists.changed("||name^ now covers subdomains, and hosts lines with a real address are skipped");
  }
  for (const names of blocking.get("listSchedules").entries()) {
    const group = groups.get(names.name);
    if (group !== undefined && names.items().length > 0)
      group.schedule = scheduleOf(names, blocking.get("schedules"), draft);
  }
  draft.set("The blocked reply", {
    blocked_query_response: responseOf(blocking.get("blockType"), groups.size > 0),
    reject_ttl: seconds(blocking.get("blockTTL"), "6h"),
  });
  return groups;
}

/** The keys that every list with a URL gets. */
function importLoading(blocking: Setting, kinds: Setting[], draft: TomlDraft): TomlValues {
  const period = blocking.get("loading.refreshPeriod", "refreshPeriod");
  const strategy = blocking.get("loading.strategy", "startStrategy");
  const failsOnError = strategy.choice({ blocking: false, fast: false, failonerror: true }, "blocking");
  const required = blocking.get("failStartOnListError").flag() || failsOnError;
  const periodMs = milliseconds(period, "4h");
  const sources = kinds.flatMap((lists) => lists.entries()).flatMap((group) => group.items());
  if (!sources.some((source) => sourceKind(source) === "url")) return {};

  setStateDir(draft);
  blocking.changed("downloads are kept in state_dir, beside resolver.toml; the server must be able to write there");
  if (required) strategy.toDo("the lists are required, so run `resolver lists update` before the first start");
  else if (strategy.word() === "blocking")
    strategy.changed("only the very first start serves before the lists have arrived");
  if (periodMs <= 0) period.changed("a start does not download a list again, so it is refreshed once a year");
  const minutes = period.clamp(Math.round((periodMs > 0 ? periodMs / 1000 : YEAR) / 60), 1, YEAR / 60);
  return { refresh: minutes % 60 === 0 ? `${minutes / 60}h` : `${minutes}m`, required: required || undefined };
}

function responseOf(type: Setting, isUsed: boolean): string {
  const word = type.word("zeroip");
  if (word === "nxdomain") return word;
  if (isUsed) type.changed("blocked queries for types other than A and AAAA get NOERROR instead of NXDOMAIN");
  if (word === "zeroip") return "null";
  const addresses = splitCommas(word);
  if (!addresses.every((address) => isIP(address))) throw type.error("expected zeroIP, nxDomain or IP addresses");
  const [ipv4, ipv6] = [4, 6].map((family) => addresses.filter((address) => isIP(address) === family));
  if (ipv4.length > 1 || ipv6.length > 1) type.changed("only the first address of each family is given");
  return `a:${ipv4[0] ?? "0.0.0.0"},aaaa:${ipv6[0] ?? "::"}`;
}

/** Each download is a list of its own, and the other sources share one. */
function listsOf(sources: Setting, action: string, loading: TomlValues, draft: TomlDraft): string[] {
  const { url = [], file = [], inline = [] } = Object.groupBy(sources.items(), sourceKind);
  const names = url.map((source) => {
    const name = draft.name(action, sources.name);
    draft.table(["lists", name], { action, exact: true, url: source.text(), ...loading });
    return name;
  });
  if (file.length + inline.length === 0) return names;
  const lines = inline.flatMap((source) => source.text().split("\n"));
  const rules = lines.flatMap((line) => line.replace(/#.*/, "").trim() || []);
  const name = draft.name(action, sources.name);
  draft.table(["lists", name], {
    action,
    exact: true,
    files: unlessEmpty(file.map(pathOf)),
    rules: unlessEmpty(rules),
  });
  return [...names, name];
}

/** Blocky's ranges exclude their end and run overnight. Ours include it and stay within a day. */
function scheduleOf(names: Setting, schedules: Setting, draft: TomlDraft): string {
  const days: Record<string, { after: string; before: string }[]> = {};
  for (const name of names.texts()) {
    const schedule = schedules.entries().find((each) => each.name === name);
    if (schedule === undefined) throw names.error(`there is no schedule named '${name}'`);
    const add = (day: number, start: number, end: number): void => {
      // Equal times would mean the whole day.
      if (end - start === 1) schedule.changed("a span of a single minute is left out");
      if (end - start > 1) (days[DAYS[day % DAYS.length]] ??= []).push({ after: clock(start), before: clock(end - 1) });
    };
    const [start, end] = [minutesOf(schedule.get("start")) ?? 0, minutesOf(schedule.get("end")) ?? DAY_MINUTES];
    for (const weekday of schedule.get("weekdays").items()) {
      const day = DAYS.indexOf(weekday.word());
      if (day < 0) throw weekday.error(`expected one of ${DAYS.join(", ")}`);
      add(day, start, start > end ? DAY_MINUTES : end);
      if (start > end) add(day + 1, 0, end);
    }
  }
  const name = draft.name("when", names.name);
  draft.table(["schedules", name], days);
  return name;
}

function minutesOf(time: Setting): number | undefined {
  if (!time.given) return undefined;
  const parts = /^([01]?\d|2[0-3]):([0-5]\d)$/.exec(time.word());
  if (parts === null) throw time.error("expected a time, such as 21:30");
  return 60 * Number(parts[1]) + Number(parts[2]);
}

function clock(minutes: number): string {
  return `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}`;
}
