import { AdminClient } from "./admin-client.ts";
import { type Command, parse, UsageError } from "./command.ts";
import { count, percent } from "./format.ts";
import { print, printJson } from "./print.ts";

export const command: Command = {
  usage: `Usage: resolver cache [stats] [--json] [--config FILE]
       resolver cache flush [NAME]

Shows how the cache does, or empties it. It needs [admin].

  NAME    Flush only this name and its subdomains
  --json  Print JSON`,

  async run(args) {
    const { values, positionals, configFile } = parse(args, { json: { type: "boolean" } });
    const [action = "stats", ...names] = positionals;
    if (action === "flush" && names.length <= 1) {
      // An unset shell variable must not empty the whole cache.
      if (names[0]?.trim() === "") throw new UsageError("the name is empty; leave it out to flush everything");
      const reply = await new AdminClient(configFile()).call("flush", { name: names.at(0) });
      if (values.json) return printJson(reply);
      return print(`Flushed ${count(reply.flushed)} ${reply.flushed === 1 ? "entry" : "entries"}.`);
    }
    if (action !== "stats" || names.length > 0)
      throw new UsageError(`expected 'stats' or 'flush [NAME]', not '${positionals.join(" ")}'`);

    const { cache } = await new AdminClient(configFile()).call("stats", undefined);
    if (values.json) return printJson(cache);
    print(`entries    ${count(cache.entries)} of ${count(cache.capacity)}`);
    print(`hits       ${count(cache.hits)}`);
    print(`misses     ${count(cache.misses)}`);
    print(`hit ratio  ${percent(cache.hits / (cache.hits + cache.misses))}`);
  },
};
