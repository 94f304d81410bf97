/** `resolver lists`: what each list holds, and `update` to download them. */
import { loadConfig } from "../config/load.ts";
import { Problems } from "../config/problems.ts";
import { printable } from "../observe/console.ts";
import { listSpecs } from "../policy/blocking/load.ts";
import { formatHint } from "../policy/lists/formats/guess.ts";
import type { ListReport, ListSpec } from "../policy/lists/types.ts";
import { compileListsInThread } from "../runtime/main/plan/compile.ts";
import { type Command, parse, UsageError } from "./command.ts";
import { print, printError, printJson } from "./print.ts";
import { DEFAULT_IDLE_TIMEOUT_SECONDS, updateAll } from "./update/all.ts";

const JSON_VERSION = 1;
const MAX_TIMEOUT_SECONDS = 1800;

type Summary = ListReport & Pick<ListSpec, "action" | "files">;

export const command: Command = {
  usage: `Usage: resolver lists [--json] [--skipped] [--config FILE]
       resolver lists update [--timeout SECONDS] [--config FILE]

Shows how many rules each list holds, or downloads the lists and sources that have a URL.

  --skipped          Also show the skipped lines, with file, line and reason
  --json             Print all of that as JSON
  --timeout SECONDS  How long a server may stay silent (default: ${DEFAULT_IDLE_TIMEOUT_SECONDS})`,

  async run(args: string[]): Promise<void> {
    const { values, positionals, configFile } = parse(args, {
      json: { type: "boolean" },
      skipped: { type: "boolean" },
      timeout: { type: "string" },
    });
    const action = positionals.join(" ");
    if (action === "update") {
      if (values.json || values.skipped) throw new UsageError("--json and --skipped do not go with 'update'");
      return update(configFile(), parseTimeout(values.timeout));
    }
    if (action !== "") throw new UsageError(`expected 'update' or nothing after 'lists', not '${action}'`);
    if (values.timeout !== undefined) throw new UsageError("--timeout goes with 'update'");
    return show(configFile(), values);
  },
};

function parseTimeout(given: string | undefined): number {
  const seconds = Number(given ?? DEFAULT_IDLE_TIMEOUT_SECONDS);
  if (seconds > 0 && seconds <= MAX_TIMEOUT_SECONDS) return seconds;
  throw new UsageError(`--timeout takes seconds, above 0 and up to ${MAX_TIMEOUT_SECONDS}, not '${given}'`);
}

async function update(configFile: string, idleTimeoutSeconds: number): Promise<void> {
  const problems = new Problems(configFile);
  const config = loadConfig(problems);
  let tried = 0;
  let failures = 0;
  for await (const { key, failed, text } of updateAll(
    config,
    listSpecs(config, problems),
    problems,
    idleTimeoutSeconds,
  )) {
    tried++;
    if (failed) failures++;
    if (failed) printError(`error: ${key}: ${text}`);
    else print(`${key}: ${text}`);
  }
  if (tried === 0) print("Nothing to update: no list or source has a URL.");
  if (failures > 0) throw new Error(`${failures} of ${tried} could not be updated`);
}

async function show(configFile: string, options: { json?: boolean; skipped?: boolean }): Promise<void> {
  const problems = new Problems(configFile);
  const config = loadConfig(problems);
  const specs = listSpecs(config, problems);
  problems.throwIfAny();
  const { reports } = await compileListsInThread(specs, Object.keys(config.schedules));
  const lists = reports.map((report, at): Summary => ({ ...report, action: specs[at].action, files: specs[at].files }));

  if (options.json) printJson({ version: JSON_VERSION, lists });
  else if (lists.length === 0) print("No lists are configured.");
  else {
    printCounts(lists);
    if (options.skipped) lists.forEach(printSkips);
    else if (lists.some(({ skipped }) => skipped > 0)) console.log("\nAdd --skipped to see which lines, and why.");
  }
  for (const { name, errors } of lists) {
    const fix = config.lists[name]?.url === undefined ? "" : "; run 'resolver lists update'";
    for (const error of errors) problems.error(`lists.${name}`, printable(error) + fix);
  }
  problems.throwIfAny();
}

function printCounts(lists: Summary[]): void {
  const width = Math.max("list".length, ...lists.map(({ name }) => name.length));
  const row = (name: string, action: string, ...counts: string[]): void =>
    print(`${name.padEnd(width)}  ${action.padEnd(6)}${counts.map((count) => count.padStart(10)).join("")}`);
  row("list", "action", "loaded", "skipped");
  for (const { name, action, loaded, skipped } of lists) row(name, action, String(loaded), String(skipped));
  for (const { name, loaded, skips } of lists) {
    if (loaded === 0 && skips.length > 0) print(`Nothing loads from ${name}${formatHint(skips)}.`);
  }
}

function printSkips({ name, skipped, skips }: Summary): void {
  if (skipped === 0) return;
  console.log("\nSkipped in %s:", printable(name));
  for (const { file, line, reason, text } of skips) print(`  ${file}:${line}: ${reason}: ${text}`);
  if (skipped > skips.length) print(`  and ${skipped - skips.length} more`);
}
