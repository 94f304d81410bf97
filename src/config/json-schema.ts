/** The configuration's schema as JSON Schema, for editors. It knows types and ranges, but not what text must say. */
import { configSchema } from "./schema.ts";
import { rangeOf, type Shape, stepsOf } from "./values.ts";

type JsonSchema = Record<string, unknown>;

export function jsonSchema(): JsonSchema {
  return { $schema: "http://json-schema.org/draft-07/schema#", title: "resolver.toml", ...convert(configSchema) };
}

/** A key's description as one line of Markdown. */
export function descriptionOf({ description }: Shape): string | undefined {
  return description?.trim().replace(/\s+/g, " ").replaceAll('"', "`");
}

/** Empty lists and tables are left out. So is a function, which gives a default that depends on the host. */
export function defaultOf({ default: fallback }: Shape): unknown {
  const isEmpty = typeof fallback === "object" && Object.keys(fallback ?? {}).length === 0;
  return isEmpty || typeof fallback === "function" ? undefined : fallback;
}

function convert(shape: Shape): JsonSchema {
  const { type, wrapped, item, value, entries } = shape;
  if (wrapped) return { ...convert(wrapped), default: defaultOf(shape) };
  if (item) return { type: "array", items: convert(item) };
  if (value) return { type: "object", additionalProperties: convert(value) };
  if (entries) return { ...convertTable(entries), additionalProperties: type === "loose_object" };
  if (type === "number") {
    return { type: stepsOf(shape).some((step) => step.type === "integer") ? "integer" : "number", ...rangeOf(shape) };
  }
  return type === "string" || type === "boolean" ? { type, enum: shape.words } : {};
}

function convertTable(entries: Record<string, Shape>): JsonSchema {
  const keys = Object.keys(entries);
  const required = keys.filter((key) => entries[key].type !== "optional");
  const properties = keys.map((key) => [key, { description: descriptionOf(entries[key]), ...convert(entries[key]) }]);
  return {
    type: "object",
    properties: Object.fromEntries(properties),
    required: required.length > 0 ? required : undefined,
  };
}
