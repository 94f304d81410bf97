import { importConfig } from "../config/import/import.ts";
import { Problems } from "../config/problems.ts";
import type { Config } from "../config/schema.ts";
import { listSpecs } from "../policy/blocking/load.ts";
import { LineParser } from "../policy/lists/syntax.ts";
import { loadRules } from "../policy/rules/load.ts";
import { messageOf } from "../system/errors.ts";
import { loadServers } from "../upstreams/catalog/servers.ts";
import { Routes } from "../upstreams/routes.ts";
import { loadZones } from "../zones/load.ts";
import { type Command, parse, UsageError } from "./command.ts";
import { printError } from "./print.ts";

export const command: Command = {
  usage: `Usage: resolver import FILE > resolver.toml

Converts one of these:

  AdGuard Home  AdGuardHome.yaml
  Blocky        Its YAML, as a file or a folder
  KittenDNS     config.toml, with the secret.toml beside it
  Pi-hole 6     pihole.toml, with the gravity.db beside it
  Unbound       An unbound.conf that forwards, with its includes

Standard error lists what was left out, what changed its meaning, and what is left to do.`,

  async run(args) {
    const { positionals } = parse(args, {});
    if (positionals.length !== 1) throw new UsageError("name one file or folder to import");
    const { toml, config, notes } = importConfig(positionals[0]);
    await Bun.write(Bun.stdout, toml);
    const lines = notes.map(({ kind, key, text }) => `${kind}: ${key}: ${text}`);
    lines.push(...loadErrorsIn(config).map((error) => `to do: ${error}`));
    lines.push(...skippedRules(config).map((rule) => `left out: ${rule}`));
    for (const line of new Set(lines.toSorted())) printError(line);
  },
};

/** What the schema accepts and loading would not. Lists and certificates may be on another host, so they are not read. */
function loadErrorsIn(config: Config): string[] {
  const problems = new Problems("resolver.toml");
  loadRules(config, new Routes(loadServers(config, problems), config, problems), problems);
  loadZones(config, problems);
  return problems.errors;
}

/** The inline rules that their lists would skip. */
function skippedRules(config: Config): string[] {
  return listSpecs(config, new Problems("resolver.toml")).flatMap((spec) => {
    const parser = new LineParser(spec, Object.keys(config.schedules));
    return spec.rules.flatMap((rule, index) => {
      try {
        parser.parse(rule, index + 1);
        return [];
      } catch (error) {
        return `lists.${spec.name}: ${rule}: ${messageOf(error)}`;
      }
    });
  });
}
