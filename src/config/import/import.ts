/** From another program's files to TOML that the schema accepts, and an account of the differences. */
import { existsSync, readdirSync, realpathSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { parse, TomlError } from "smol-toml";
import { messageOf } from "../../system/errors.ts";
import { normalizeKeys } from "../keys.ts";
import { Secrets } from "../load.ts";
import { Problems, readText } from "../problems.ts";
import { type Config, configSchema } from "../schema.ts";
import { fromAdGuardHome } from "./adguard.ts";
import { fromBlocky } from "./blocky.ts";
import { TomlDraft } from "./draft.ts";
import { fromKittenDns } from "./kittendns.ts";
import { fromPihole } from "./pihole.ts";
import { mainFileOf, type Program, programOf } from "./recognize.ts";
import { isTable, type Note, Setting } from "./setting.ts";
import { readUnbound } from "./unbound-syntax.ts";
import { fromUnbound } from "./unbound.ts";
import * as v from "valibot";

interface Imported {
  toml: string;
  config: Config;
  notes: Note[];
}

export function importConfig(given: string): Imported {
  const path = mainFileOf(given);
  const folder = dirname(path);
  const notes: Note[] = [];
  const [program, document] = readSource(path, notes);
  const root = new Setting(document, notes);
  const secretFile = join(folder, "secret.toml");
  const hasSecret = program === "KittenDNS" && existsSync(secretFile);
  const secret = new Setting(hasSecret ? readDocument(secretFile, parse) : undefined, notes, "secret.toml");
  const draft = new TomlDraft();
  const converters: Record<Program, () => void> = {
    "AdGuard Home": () => fromAdGuardHome(root, draft, folder),
    Blocky: () => fromBlocky(root, draft),
    KittenDNS: () => fromKittenDns(root, secret, draft),
    "Pi-hole": () => fromPihole(root, draft, folder),
    Unbound: () => fromUnbound(root, draft),
  };
  try {
    converters[program]();
  } catch (error) {
    throw new Error(`${path}: ${messageOf(error)}`, { cause: error });
  }
  root.reportUnread();
  secret.reportUnread();
  const toml = draft.toToml(`Imported from ${program}. Verify it with: resolver --check-config`);
  return { toml, config: check(toml, path), notes };
}

/** The file is read once, since it may be a pipe. */
function readSource(path: string, notes: Note[]): [Program, unknown] {
  if (statSync(path).isDirectory()) return ["Blocky", readBlockyFolder(path)];
  const text = readText(path);
  const program = programOf(path, text);
  if (program === "Unbound") return [program, readUnbound(path, text, notes)];
  return [program, readDocument(path, program === "KittenDNS" || program === "Pi-hole" ? parse : Bun.YAML.parse, text)];
}

function readBlockyFolder(path: string): unknown {
  const names = readdirSync(path, { recursive: true, encoding: "utf8" }).filter((name) => /\.ya?ml$/.test(name));
  if (names.length === 0) throw new Error(`${path} has no .yml or .yaml file; for KittenDNS, name its config.toml`);
  return names
    .toSorted()
    .map((name) => readDocument(join(path, name), Bun.YAML.parse))
    .reduce(merge);
}

function merge(earlier: unknown, later: unknown): unknown {
  if (!isTable(earlier) || !isTable(later)) return later ?? earlier;
  const merged = Object.entries(later).map(([key, value]): [string, unknown] => [key, merge(earlier[key], value)]);
  return { ...earlier, ...Object.fromEntries(merged) };
}

function readDocument(file: string, parser: (text: string) => unknown, text: string = readText(file)): unknown {
  try {
    if (text.includes("\0")) throw new Error("it is not UTF-8 text; save it as UTF-8");
    const document = parser(text);
    // Several YAML documents in one file come as a list.
    return Array.isArray(document) ? document.reduce(merge, {}) : document;
  } catch (error) {
    // The rest of a TOML error quotes the line, which may hold a secret.
    const line = error instanceof TomlError ? error.line : lineOfYamlError(file);
    throw new Error(`${file}: ${line === undefined ? "" : `line ${line}: `}${messageOf(error).split("\n")[0]}`, {
      cause: error,
    });
  }
}

/** `Bun.YAML.parse` gives no position, but the loader of modules does. It reads a file of this name as data alone. */
function lineOfYamlError(file: string): number | undefined {
  try {
    if (/\.ya?ml$/.test(realpathSync(file))) import.meta.require(realpathSync(file));
    return undefined;
  } catch (error) {
    return error instanceof BuildMessage ? error.position?.line : undefined;
  }
}

function check(toml: string, path: string): Config {
  const problems = new Problems(path);
  const result = v.safeParse(configSchema, normalizeKeys(parse(toml), ".", Secrets.forUpstreams, problems));
  for (const issue of result.issues ?? []) problems.error(`as ${v.getDotPath(issue)}`, issue.message);
  problems.throwIfAny();
  return v.parse(configSchema, parse(toml));
}
