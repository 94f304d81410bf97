/** Walks parsed TOML beside the schema: folds the keys' case, reports unknown keys and makes paths absolute. */
import { resolve } from "node:path";
import { meansUnset } from "./lenient.ts";
import { didYouMean, nearest } from "./nearest.ts";
import type { Problems } from "./problems.ts";
import { configSchema } from "./schema.ts";
import { supply } from "./supplied.ts";
import type { Shape } from "./values.ts";

type Table = Record<string, unknown>;

/** JavaScript treats these specially, and the schema library drops them without a word. */
const RESERVED_NAMES = ["__proto__", "constructor", "prototype"];

function isTable(value: unknown): value is Table {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !(value instanceof Date);
}

/** It also reads the `secrets` that are given by a file or a variable. */
export function normalizeKeys(document: Table, directory: string, secrets: RegExp, problems: Problems): Table {
  function normalize(shape: Shape, value: unknown, at: string): unknown {
    const { wrapped, item, value: named, entries } = shape;
    if (wrapped) return normalize(wrapped, value, at);
    if (typeof value === "string" && value !== "") {
      if (shape.format === "path") return problems.dependsOn(resolve(directory, value));
      if (shape.format === "output path") return resolve(directory, value);
    }
    if (item && Array.isArray(value)) return value.map((each, index) => normalize(item, each, `${at}[${index + 1}]`));
    // The schema library would take [[a list]] for a table. A value that it refuses gets the right message.
    if ((named || entries) && typeof value === "object" && !isTable(value)) return null;
    if (named && isTable(value)) return normalizeNamed(named, value, at);
    if (entries && isTable(value) && shape.type === "object") return normalizeTable(entries, value, at);
    return value;
  }

  function normalizeNamed(shape: Shape, tables: Table, at: string): Table {
    const normalized = Object.entries(tables).map(([name, value]): [string, unknown] => {
      if (RESERVED_NAMES.includes(name)) problems.error(`${at}.${name}`, "this name is reserved; choose another");
      return [name, normalize(shape, value, `${at}.${name}`)];
    });
    return Object.fromEntries<unknown>(normalized);
  }

  function normalizeTable(entries: Record<string, Shape>, table: Table, at: string): Table {
    const normalized: Table = {};
    for (const [written, value] of Object.entries(table)) {
      const key = written.toLowerCase();
      const here = at === "" ? written : `${at}.${written}`;
      if (!Object.hasOwn(entries, key)) problems.error(here, `unknown key${hintFor(key, Object.keys(entries))}`);
      else if (Object.hasOwn(normalized, key))
        problems.error(here, "is set twice, in different letter case; remove one");
      else if (!meansUnset(here.toLowerCase(), value)) normalized[key] = normalize(entries[key], value, here);
    }
    supply(normalized, entries, at === "" ? "" : `${at.toLowerCase()}.`, secrets, problems);
    return normalized;
  }

  return normalizeTable(configSchema.entries, document, "");
}

function hintFor(key: string, known: string[]): string {
  // In TOML a key belongs to the last [table] above it, which catches out anyone who appends a line.
  if (Object.hasOwn(configSchema.entries, key)) return "; it is a top-level key, so move it above the first [table]";
  if (/^time_?zone$/.test(key) && !known.includes("time_zone"))
    return "; set TZ in the environment, or time_zone in a [schedules.NAME] table";
  return didYouMean(nearest(key, known));
}
