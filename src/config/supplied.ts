/** Settings whose value can come from a file or an environment variable. No message here may quote such a value. */
import * as v from "valibot";
import { type Problems, readText } from "./problems.ts";
import { about, type Described, path, type Shape, text } from "./values.ts";

type Table = Record<string, unknown>;

const variable = v.pipe(text, v.nonEmpty("expected the name of an environment variable"));

type Forms<Key extends string, Value> = Record<Key, Value> &
  Record<`${Key}_file`, v.OptionalSchema<typeof path, undefined>> &
  Record<`${Key}_env`, v.OptionalSchema<typeof variable, undefined>>;

/** The entries `KEY`, `KEY_file` and `KEY_env`. Loading puts the value in `KEY`, whichever of them gives it. */
export function suppliable<const Key extends string, Value extends v.GenericSchema>(
  key: Key,
  value: Value,
): Described<Forms<Key, Value>> {
  // Computed keys lose their types.
  return (description) =>
    ({
      [key]: about(value)(description),
      [`${key}_file`]: about(v.optional(path))([`Instead of "${key}": a file that holds it`]),
      [`${key}_env`]: about(v.optional(variable))([`Instead of "${key}": an environment variable that holds it`]),
    }) as Forms<Key, Value>;
}

/** Fills in those of a table's settings whose dotted path is `wanted`. `prefix` is the table's path, with its dot. */
export function supply(
  table: Table,
  entries: Record<string, Shape>,
  prefix: string,
  wanted: RegExp,
  problems: Problems,
): void {
  for (const [key, shape] of Object.entries(entries)) {
    if (entries[`${key}_env`]?.wrapped !== variable) continue;
    const forms = [key, `${key}_file`, `${key}_env`].filter((form) => table[form] !== undefined);
    if (forms.length > 1) problems.error(prefix + key, `has both ${forms[0]} and ${forms[1]}; keep one`);
    const [form = key] = forms;
    const source = table[form];
    if (form === key || typeof source !== "string" || source === "" || !wanted.test(prefix + key)) continue;
    const value = problems.attempt(prefix + form, () => (form === `${key}_env` ? fromVariable : fromFile)(source));
    if (value !== undefined) table[key] = shape.wrapped?.item ? value.split(/[\s,]+/).filter(Boolean) : value;
  }
}

/** Where a setting's value came from, for a message about it. */
export function originOf(table: Table, key: string): string {
  const [file, name] = [table[`${key}_file`], table[`${key}_env`]];
  if (typeof file === "string") return file;
  return typeof name === "string" ? `the variable ${name}` : key;
}

function fromFile(file: string): string {
  const value = readText(file).trim();
  if (value === "") throw new Error(`${file} is empty`);
  return value;
}

function fromVariable(name: string): string {
  const value = Object.hasOwn(process.env, name) ? process.env[name]?.trim() : undefined;
  if (value) return value;
  // Other text may be the secret itself, put here by mistake.
  if (/^[A-Z_][A-Z\d_]*$/.test(name) && !/^[A-F\d]{16,}$/.test(name))
    throw new Error(`the environment variable ${name} is ${value === undefined ? "not set" : "empty"}`);
  throw new Error("names no environment variable that has a value; write the name alone, such as 'RESOLVER_SECRET'");
}
