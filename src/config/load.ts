/** From a file to a checked `Config`. */
import { existsSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { parse, TomlError } from "smol-toml";
import * as v from "valibot";
import { messageOf } from "../system/errors.ts";
import { crossCheck } from "./cross-check.ts";
import { correctValues } from "./lenient.ts";
import { normalizeKeys } from "./keys.ts";
import { ConfigError, type Problems, readText } from "./problems.ts";
import { type Config, configSchema } from "./schema.ts";

const DEFAULT_NAMES = ["resolver.toml", "dnscrypt-proxy.toml"];

/** Which `_file` and `_env` forms are read. A command must work for a user who cannot read those that it does not use. */
export const Secrets = { all: /^/, forUpstreams: /^(http_)?proxy$/, forAdmin: /^admin\.token$/ };

export function findConfigFile(): string {
  const directories = [process.cwd(), dirname(process.execPath), "/etc/resolver"];
  const found = directories.flatMap((directory) => DEFAULT_NAMES.map((name) => join(directory, name))).find(existsSync);
  if (found !== undefined) return found;
  throw new ConfigError([`no ${DEFAULT_NAMES.join(" or ")} in ${directories.join(", ")}; name one with --config FILE`]);
}

/** A relative name that is not in the working directory may be beside the binary. */
export function locateConfigFile(name: string): string {
  return [name, resolve(dirname(process.execPath), name)].find(existsSync) ?? name;
}

let commandLine: Record<string, unknown> = {};

/** Settings for the keys that the file leaves out, at every load by this process: flags must outlast a reload. */
export function setFromCommandLine(settings: Record<string, unknown>): void {
  commandLine = settings;
}

/**
 * Records what is wrong in `problems`. Settings in error are replaced by their defaults, so that the caller
 * can go on to check the files that the others name, and report everything at once.
 */
export function loadConfig(problems: Problems, secrets: RegExp = Secrets.forUpstreams): Config {
  const file = problems.configFile;
  const document = { ...commandLine, ...normalizeKeys(readToml(file), dirname(resolve(file)), secrets, problems) };
  correctValues(document, problems);
  let result = v.safeParse(configSchema, document);
  for (const issue of result.issues ?? []) problems.error(keyOf(issue), causeOf(issue));
  while (!result.success) {
    const before = JSON.stringify(document);
    for (const issue of result.issues) discard(issue);
    if (JSON.stringify(document) === before) problems.throwIfAny();
    result = v.safeParse(configSchema, document);
  }
  placeDownloads(result.output, problems);
  crossCheck(result.output, problems);
  return result.output;
}

/** Downloads go directly in `state_dir`: the server's user could not enter a subfolder that root had made. */
function placeDownloads({ lists, state_dir: directory }: Config, problems: Problems): void {
  for (const [name, list] of Object.entries(lists)) {
    if (directory === undefined || list.url === undefined || list.files.length > 0) continue;
    list.files = [problems.dependsOn(join(directory, `list-${encodeURIComponent(name.toWellFormed())}.txt`))];
  }
}

function readToml(file: string): Record<string, unknown> {
  let text = "";
  try {
    text = readText(file);
    if (text.includes("\0")) throw new Error("it is not UTF-8 text; save it as UTF-8");
    return parse(text);
  } catch (error) {
    if (!(error instanceof TomlError)) throw new ConfigError([`${file}: ${messageOf(error)}`]);
    throw new ConfigError([`${file}: ${describeSyntaxError(text, error)}`]);
  }
}

function describeSyntaxError(text: string, { line, column, message }: TomlError): string {
  // Text pasted from a web page has these, and they look like any other space.
  const odd = /(?![ \t])[\p{Zs}\u200b\ufeff]/u.exec(text.split(/\r?\n/)[line - 1]?.replace(/#.*/, "") ?? "");
  if (odd === null)
    return `line ${line}, column ${column}: ${message.split("\n")[0].replace("Invalid TOML document: ", "")}`;
  const code = odd[0].charCodeAt(0).toString(16).toUpperCase().padStart(4, "0");
  return `line ${line}, column ${odd.index + 1}: a no-break or other odd space (U+${code}); type a plain one in its place`;
}

function keyOf(issue: v.GenericIssue): string {
  const steps = (issue.path ?? []).map(({ key }) => (typeof key === "number" ? `[${key + 1}]` : `.${String(key)}`));
  return steps.join("").slice(1);
}

function causeOf(issue: v.GenericIssue): string {
  const maybeSecret = /^(keys|admin|redis|ip_encryption|proxy|http_proxy|clients\..*\.ids)\b/.test(keyOf(issue));
  const quotable = !maybeSecret && ["string", "number", "boolean"].includes(typeof issue.input);
  return quotable ? `${issue.message}, not ${JSON.stringify(issue.input)}` : issue.message;
}

/** Removes the innermost setting that is present on an issue's path. A bad item takes its whole list with it. */
function discard(issue: v.GenericIssue): void {
  const step = issue.path?.findLast(({ type, value }) => type !== "array" && value !== undefined);
  // A step that is not in an array is in a table.
  Reflect.deleteProperty(step?.input as object, String(step?.key));
}
