/** The kinds of value that settings take. Each message says what to write instead. */
import { isIP } from "node:net";
import * as v from "valibot";
import { type Endpoint, parseEndpoint, parseNetwork } from "../wire/address.ts";
import type { Name } from "../wire/name.ts";
import { domainFrom } from "./lines.ts";

type Schema<Input, Output = Input> = v.GenericSchema<Input, Output>;

/** The parts of valibot's schemas and actions that code walking a schema needs. */
export interface Shape {
  type: string;
  wrapped?: Shape;
  item?: Shape;
  value?: Shape;
  entries?: Record<string, Shape>;
  default?: unknown;
  pipe?: readonly Shape[];
  requirement?: unknown;
  /** Not valibot's: these are added by `about`, `withFormat` and `choice`. */
  description?: string;
  format?: Format;
  words?: string[];
}

/** What a text must hold, where many keys take the same. */
type Format = "path" | "output path" | "ip:port" | "network" | "domain";

export type Described<Result> = (text: readonly string[]) => Result;

/**
 * Gives a key its description: about(schema)`Text, with "code" in double quotes`. The JSON Schema and
 * docs/reference/settings.md are made from it, by scripts/settings-docs.
 */
export function about<Value extends v.GenericSchema>(schema: Value): Described<Value> {
  return ([description]) => ({ ...schema, description });
}

function withFormat<Value extends v.GenericSchema>(format: Format, schema: Value): Value {
  return { ...schema, format };
}

/** A schema's own checks, without those of the schemas that it holds. */
export function stepsOf(shape: Shape): Shape[] {
  return shape.wrapped ? stepsOf(shape.wrapped) : (shape.pipe?.flatMap(stepsOf) ?? [shape]);
}

export function rangeOf(shape: Shape): { minimum: number | undefined; maximum: number | undefined } {
  const bound = (type: string): number | undefined => {
    const requirement = stepsOf(shape).find((step) => step.type === type)?.requirement;
    return typeof requirement === "number" ? requirement : undefined;
  };
  return { minimum: bound("min_value"), maximum: bound("max_value") };
}

export const text = v.string("expected text in quotes");
export const boolean = v.boolean("expected true or false");

const notEmpty = v.nonEmpty<string, string>("expected a path");
/** A path. Loading makes it absolute, starting from the configuration file's directory. */
export const path = withFormat("path", v.pipe(v.string("expected the name of a file, in quotes"), notEmpty));

/** A path whose file is no reason to reload when it changes, such as one that is written. */
export const outputPath = withFormat("output path", v.pipe(text, notEmpty));

export function integer(least: number, most: number): Schema<number> {
  const message = `expected a whole number from ${least} to ${most}`;
  return v.pipe(v.number(message), v.integer(message), v.minValue(least, message), v.maxValue(most, message));
}

/** RFC 2181 §8 allows 31 bits; a year is far beyond any use, and keeps sums of times small. */
export const seconds = integer(0, 365 * 86_400);

export function flag(fallback: boolean): v.OptionalSchema<typeof boolean, boolean> {
  return v.optional(boolean, fallback);
}

/** For a list that means something else when it is left out than when it is empty. Others use `list`. */
export function array<Item extends v.GenericSchema>(item: Item): v.ArraySchema<Item, string> {
  return v.array(item, "expected a list in [brackets]");
}

export function list<Item extends v.GenericSchema>(
  item: Item,
  fallback: v.InferInput<Item>[] = [],
): v.OptionalSchema<v.ArraySchema<Item, string>, v.InferInput<Item>[]> {
  return v.optional(array(item), fallback);
}

export function table<Entries extends v.ObjectEntries>(
  entries: Entries,
): v.ObjectSchema<Entries, v.ErrorMessage<v.ObjectIssue>> {
  return v.object(entries, (issue) => (issue.input === undefined ? "is required" : "expected a [table]"));
}

/** Tables under names of the operator's choosing, such as `[static.office]`. */
export function named<Item extends v.GenericSchema>(
  item: Item,
): v.OptionalSchema<v.RecordSchema<typeof text, Item, string>, Record<string, never>> {
  return v.optional(v.record(text, item, "expected named [tables]"), {});
}

/** Text that `parse` turns into a value, or refuses by returning `undefined`. */
export function parsed<Output>(parse: (text: string) => Output | undefined, expected: string): Schema<string, Output> {
  return v.pipe(
    v.string(`expected ${expected}`),
    v.rawTransform(({ dataset, addIssue, NEVER }) => {
      const value = parse(dataset.value.trim());
      if (value === undefined) addIssue({ message: `expected ${expected}` });
      return value ?? NEVER;
    }),
  );
}

/** One of a few words, in any letter case. */
export function choice<const Word extends string>(...words: Word[]): Schema<string, Word> {
  const expected = `one of ${words.map((word) => `'${word}'`).join(", ")}`;
  const word = parsed((given) => words.find((each) => each === given.toLowerCase()), expected);
  return Object.assign(word, { words });
}

function parseIpEndpoint(given: string): Endpoint | undefined {
  const endpoint = parseEndpoint(given);
  return endpoint !== undefined && isIP(endpoint.host) !== 0 ? endpoint : undefined;
}

function parseDomain(given: string): Name | undefined {
  try {
    return domainFrom(given);
  } catch {
    return undefined;
  }
}

export const ipEndpoint = withFormat(
  "ip:port",
  parsed(parseIpEndpoint, "an IP address and a port, such as '127.0.0.1:53' or '[::1]:53'"),
);
export const network = withFormat("network", parsed(parseNetwork, "an address or a network, such as '192.0.2.0/24'"));
export const domain = withFormat("domain", parsed(parseDomain, "a domain, such as 'example.com'"));
