/** One screenful, as lines of plain text. */
import type { Stats } from "../../admin/api.ts";
import { printable } from "../../observe/console.ts";
import type { TopCounts, TopEntry } from "../../observe/tops.ts";
import { EVERY_GROUP } from "../../policy/blocking/pauses.ts";
import { count, duration, milliseconds, percent, sparkline } from "../format.ts";
import type { History, Sample } from "./history.ts";

export interface Size {
  columns: number;
  rows: number;
}

const MAX_NAME_WIDTH = 28;
const MAX_TOP_ROWS = 20;
const MIN_TOP_WIDTH = 26;
const GUTTER = "   ";
/** The blank line and the headings above a table. */
const TABLE_HEAD_ROWS = 2;

export function frame(history: History, note: string, { columns, rows }: Size, failure?: string): string[] {
  const { version, uptimeSeconds, queries, cache, tops } = history.latest;
  const lines = [
    `resolver ${version} at ${note}`,
    failure ?? `up ${duration(uptimeSeconds)}, ${count(queries)} queries, ${count(cache.entries)} in the cache`,
    ...warnings(history.latest),
    "",
    ...gauges(history, columns),
  ];
  const room = (): number => rows - lines.length - TABLE_HEAD_ROWS;
  lines.push(...upstreamTable(history, columns, tops ? Math.floor(room() / 2) : room()));
  if (tops) lines.push(...topTables(tops, columns, Math.min(MAX_TOP_ROWS, room())));
  else lines.push("", "Set top = true under [admin] to see the busiest names and clients.");
  return lines.slice(0, rows).map((line) => fit(line, columns).trimEnd());
}

function warnings({ status, pauses }: Stats): string[] {
  const paused = pauses.map(({ group }) => (group === EVERY_GROUP ? "everyone" : group));
  return [
    ...(status.serving ? [] : ["! not serving: starting or draining"]),
    ...(status.redisUp === false ? ["! Redis cannot be reached"] : []),
    ...(paused.length > 0 ? [`! blocking is paused for ${paused.join(", ")}`] : []),
  ];
}

function gauges({ latest, samples }: History, columns: number): string[] {
  const gauge = (label: string, key: Exclude<keyof Sample, "rttMs">, show: typeof count, ceiling?: number): string => {
    const values = samples.map((sample) => sample[key]);
    const head = `${label.padEnd(12)}${show(values.at(-1) ?? NaN).padStart(10)}  `;
    return head + sparkline(values, columns - head.length, ceiling);
  };
  return [
    gauge("queries/s", "rate", count),
    gauge("cache hits", "hitRatio", percent, 1),
    gauge("blocked", "blockedRatio", percent, 1),
    gauge("failed", "failedRatio", percent, 1),
    ...(latest.dnssec ? [gauge("secure", "secureRatio", percent, 1), gauge("bogus", "bogusRatio", percent, 1)] : []),
    gauge("mean latency", "latencyMs", milliseconds),
  ];
}

function upstreamTable({ latest, samples }: History, columns: number, most: number): string[] {
  const upstreams = latest.upstreams.toSorted((a, b) => b.queries - a.queries);
  if (upstreams.length === 0) return [];
  const width = Math.min(MAX_NAME_WIDTH, Math.max("UPSTREAM".length, ...upstreams.map(({ name }) => name.length)));
  const row = (name: string, state: string, ...figures: string[]): string =>
    `${fit(name, width)}  ${state.padEnd(5)}${figures.map((figure) => figure.padStart(12)).join("")}  `;
  const shown = upstreams.length > most ? upstreams.slice(0, Math.max(0, most - 1)) : upstreams;
  const lines = shown.map(({ name, up, queries, failures, rttMs }) => {
    const head = row(name, up ? "up" : "DOWN", count(queries), count(failures), milliseconds(rttMs ?? NaN));
    const times = samples.map((sample) => sample.rttMs.get(name) ?? NaN);
    return head + sparkline(times, columns - head.length);
  });
  const rest = upstreams.slice(shown.length);
  if (rest.length > 0) lines.push(`and ${rest.length} more, ${rest.filter(({ up }) => !up).length} of them down`);
  return ["", row("UPSTREAM", "STATE", "QUERIES", "FAILURES", "ROUND TRIP"), ...lines];
}

/** Side by side, as many as fit. */
function topTables({ names, clients, blocked }: TopCounts, columns: number, most: number): string[] {
  const fitting = Math.max(1, Math.floor(columns / MIN_TOP_WIDTH));
  const tables = Object.entries({ NAMES: names, CLIENTS: clients, BLOCKED: blocked }).slice(0, fitting);
  const width = Math.floor((columns + GUTTER.length) / tables.length) - GUTTER.length;
  const height = Math.min(most, Math.max(...tables.map(([, entries]) => entries.length)));
  const cells = tables.map(([title, entries]) => {
    const digits = count(entries.at(0)?.count ?? 0).length;
    return [title, ...entries.map((entry) => `${count(entry.count).padStart(digits)} ${label(entry)}`)];
  });
  const line = (at: number): string => cells.map((column) => fit(column[at] ?? "", width)).join(GUTTER);
  return ["", ...Array.from({ length: height + 1 }, (_, at) => line(at))];
}

function label({ name, device }: TopEntry): string {
  return device === undefined ? name : `${device} ${name}`;
}

/** Exactly `width` characters, with control characters escaped. */
function fit(text: string, width: number): string {
  const safe = printable(text).trimEnd();
  return safe.length > width ? `${safe.slice(0, Math.max(0, width - 1))}…` : safe.padEnd(width);
}
