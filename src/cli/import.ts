import { importConfig } from "../config/import/import.ts";
import { Problems } from "../config/problems.ts";
import type { Config } from "../config/schema.ts";
import { printable } from "../observe/console.ts";
import { loadRules } from "../policy/rules/load.ts";
import { loadServers } from "../upstreams/catalog/servers.ts";
import { Routes } from "../upstreams/routes.ts";
import { loadZones } from "../zones/load.ts";
import { type Command, parse, UsageError } from "./command.ts";

export const command: Command = {
  usage: `Usage: resolver import FILE > resolver.toml

Converts Blocky's YAML (a file or a folder), or KittenDNS's config.toml with the secret.toml beside it.
Standard error lists what was left out, what changed its meaning, and what is left to do.`,

  async run(args) {
    const { positionals } = parse(args, {});
    if (positionals.length !== 1) throw new UsageError("name one file or folder to import");
    const { toml, config, notes } = importConfig(positionals[0]);
    await Bun.write(Bun.stdout, toml);
    const lines = notes.map(({ kind, key, text }) => `${kind}: ${key}: ${text}`);
    lines.push(...obstaclesIn(config).map((error) => `to do: ${error}`));
    for (const line of new Set(lines.toSorted())) console.error("%s", printable(line));
  },
};

/** What the schema accepts and loading would not. Lists and certificates may be on another host, so they are not read. */
function obstaclesIn(config: Config): string[] {
  const problems = new Problems("resolver.toml");
  loadRules(config, new Routes(loadServers(config, problems), config, problems), problems);
  loadZones(config, problems);
  return problems.errors;
}
