import { readdirSync } from "node:fs";
import { join } from "node:path";
import { jsonSchema, type KeyTable, keyTablesIn } from "../config/json-schema.ts";
import { readText } from "../config/problems.ts";
import { type Command, parse, UsageError } from "./command.ts";

export const command: Command = {
  usage: `Usage: resolver schema [--docs DIRECTORY]

Prints a JSON Schema of the configuration, with which an editor completes and checks it.

  --docs DIRECTORY   Describe the keys from the tables in this copy of the manual`,

  async run(args) {
    const { values, positionals } = parse(args, { docs: { type: "string" } });
    if (positionals.length > 0) throw new UsageError(`unexpected argument '${positionals[0]}'`);
    const schema = jsonSchema(values.docs === undefined ? [] : readManual(values.docs));
    await Bun.write(Bun.stdout, `${JSON.stringify(schema, undefined, 2)}\n`);
  },
};

function readManual(directory: string): KeyTable[] {
  const pages = readdirSync(directory, { recursive: true, encoding: "utf8" }).filter((name) => name.endsWith(".md"));
  return pages.sort().flatMap((name) => keyTablesIn(readText(join(directory, name))));
}
