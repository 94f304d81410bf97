import type { ReloadOutcome } from "../admin/control.ts";
import { ConfigError } from "../config/problems.ts";
import { AdminClient, RequestRejected } from "./admin-client.ts";
import { type Command, parse, UsageError } from "./command.ts";
import { print, printJson } from "./print.ts";

/** Millions of rules take a while to compile on a small machine. */
const TIMEOUT_MS = 300_000;

export const command: Command = {
  usage: `Usage: resolver reload [--json] [--config FILE]

Has the running resolver load its configuration again, and waits for the outcome. It needs [admin].
If there are errors, it prints them and exits with 1, and the resolver carries on as it was.

  --json  Print JSON`,

  async run(args) {
    const { values, positionals, configFile } = parse(args, { json: { type: "boolean" } });
    if (positionals.length > 0) throw new UsageError(`unexpected '${positionals[0]}'`);
    const { errors, needRestart } = await reload(configFile());
    if (values.json) printJson({ errors, needRestart });
    if (errors.length > 0) throw new ConfigError([...errors, "nothing was reloaded"]);
    if (values.json) return;
    print("Reloaded.");
    if (needRestart.length > 0) print(`A restart is needed to change ${needRestart.join(", ")}.`);
  },
};

async function reload(file: string): Promise<ReloadOutcome> {
  try {
    return await new AdminClient(file).call("reload", {}, TIMEOUT_MS);
  } catch (error) {
    if (error instanceof ConfigError) return { errors: error.errors, needRestart: [] };
    if (error instanceof RequestRejected && "errors" in error.reply && Array.isArray(error.reply.errors))
      return { errors: error.reply.errors.map(String), needRestart: [] };
    throw error;
  }
}
