import { jsonSchema } from "../config/json-schema.ts";
import { type Command, parse, UsageError } from "./command.ts";

export const command: Command = {
  usage: `Usage: resolver schema

Prints a JSON Schema of the configuration, with which an editor completes, explains and checks its keys.

  --docs DIRECTORY   Accepted and not needed: the keys' descriptions are built in`,

  async run(args) {
    const { positionals } = parse(args, { docs: { type: "string" } });
    if (positionals.length > 0) throw new UsageError(`unexpected argument '${positionals[0]}'`);
    await Bun.write(Bun.stdout, `${JSON.stringify(jsonSchema(), undefined, 2)}\n`);
  },
};
