/** The configuration's schema as JSON Schema, for editors. It knows types and ranges, but not what text must say. */
import { configSchema } from "./schema.ts";
import { rangeOf, type Shape, stepsOf } from "./values.ts";

type JsonSchema = Record<string, unknown>;

/** A table in the manual: each key with its meaning. */
export type KeyTable = Map<string, string>;

export function jsonSchema(manual: KeyTable[]): JsonSchema {
  function convert(shape: Shape): JsonSchema {
    const { wrapped, item, value, entries } = shape;
    if (wrapped) return { ...convert(wrapped), default: isWorthShowing(shape.default) ? shape.default : undefined };
    if (item) return { type: "array", items: convert(item) };
    if (value) return { type: "object", additionalProperties: convert(value) };
    if (entries) return { ...convertTable(entries), additionalProperties: shape.type === "loose_object" };
    const steps = stepsOf(shape);
    if (shape.type === "number") {
      return { type: steps.some(({ type }) => type === "integer") ? "integer" : "number", ...rangeOf(shape) };
    }
    if (shape.type === "string" || shape.type === "boolean") {
      return { type: shape.type, ...steps.find(({ metadata }) => metadata)?.metadata };
    }
    return {};
  }

  function convertTable(entries: Record<string, Shape>): JsonSchema {
    const keys = Object.keys(entries);
    const required = keys.filter((key) => entries[key].type !== "optional");
    const properties = keys.map((key) => [
      key,
      { description: meaningOf(key, keys, manual), ...convert(entries[key]) },
    ]);
    return {
      type: "object",
      properties: Object.fromEntries(properties),
      required: required.length > 0 ? required : undefined,
    };
  }

  return { $schema: "http://json-schema.org/draft-07/schema#", title: "resolver.toml", ...convert(configSchema) };
}

/** A function gives a default that depends on the host. */
function isWorthShowing(fallback: unknown): boolean {
  return typeof fallback === "object" ? Object.keys(fallback ?? {}).length > 0 : typeof fallback !== "function";
}

/** Many [tables] have a `timeout` or a `file`. The right row is among rows for the key's own siblings. */
function meaningOf(key: string, siblings: string[], manual: KeyTable[]): string | undefined {
  const fit = (table: KeyTable): number => siblings.filter((sibling) => table.has(sibling)).length / table.size;
  const tables = manual.filter((table) => table.has(key) && fit(table) >= 0.5);
  return tables
    .sort((a, b) => fit(b) - fit(a))
    .at(0)
    ?.get(key);
}

/** The Markdown tables whose first column is `Key` or `Setting`. The meaning is in the last column. */
export function keyTablesIn(markdown: string): KeyTable[] {
  return (markdown.match(/^\| (Key|Setting) \|.*(\r?\n\|.*)+/gm) ?? []).map((rows) => {
    const table: KeyTable = new Map();
    for (const row of rows.split("\n")) {
      const cells = row.split(/(?<!\\)\|/).slice(1, -1);
      const meaning = (cells.at(-1) ?? "").trim().replace(/\[([^\]]+)\]\([^)]+\)/g, "$1");
      for (const [, key] of (cells.at(0) ?? "").matchAll(/`\[*(\w+)\]*`/g)) table.set(key, meaning);
    }
    return table;
  });
}
