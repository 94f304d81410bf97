/** `resolver allow` and `resolver block`. */
import type { Blocking } from "../admin/api.ts";
import { hostFrom } from "../config/lines.ts";
import { EVERY_GROUP } from "../policy/blocking/pauses.ts";
import type { ListAction } from "../policy/lists/types.ts";
import { nameToText } from "../wire/name.ts";
import { AdminClient } from "./admin-client.ts";
import { secondsArgument } from "./blocking.ts";
import { type Command, parse, readArgument, UsageError } from "./command.ts";
import { duration } from "./format.ts";
import { print, printJson } from "./print.ts";

const OPTIONS = { group: { type: "string" }, undo: { type: "boolean" }, json: { type: "boolean" } } as const;

export function commandFor(action: ListAction): Command {
  return {
    usage: `Usage: resolver ${action} NAME [DURATION] [--group NAME] [--json] [--config FILE]
       resolver ${action} --undo NAME [--group NAME]
       resolver ${action}

${action === "allow" ? "Allows" : "Blocks"} a name and its subdomains at once, whatever the lists say. It needs [admin].
Without a name, it lists what has been allowed and blocked this way.

  NAME          A domain, or a URL
  DURATION      Such as 90s, 10m or 1h30m. Without one, it lasts until it is undone
  --group NAME  One group of [clients]. By default all of them
  --undo        Leave the name to the lists again
  --json        Print JSON`,

    async run(args) {
      const { values, positionals, configFile } = parse(args, OPTIONS);
      const request = requestFor(action, positionals, values);
      const state = await request(new AdminClient(configFile()));
      if (values.json) return printJson(state);
      printOverrides(state);
      if (positionals.length > 0 && !state.saved)
        console.error("note: this is not saved for a restart; that needs a state_dir that can be written");
    },
  };
}

function requestFor(
  action: ListAction,
  words: string[],
  { group, undo }: { group?: string; undo?: boolean },
): (admin: AdminClient) => Promise<Blocking> {
  if (words.length === 0) {
    if (undo || group !== undefined) throw new UsageError(`${undo ? "--undo" : "--group"} needs a name`);
    return (admin) => admin.call("blocking", undefined);
  }
  if (words.length > (undo ? 1 : 2)) throw new UsageError(`expected one name${undo ? "" : ", and perhaps a duration"}`);
  const name = nameToText(readArgument(() => hostFrom(words[0])));
  if (undo) return (admin) => admin.call("undo", { name, group });
  const seconds = words.length === 1 ? undefined : secondsArgument(words[1]);
  return (admin) => admin.call(action, { name, group, seconds });
}

function printOverrides({ now, overrides, pauses }: Blocking): void {
  if (overrides.length === 0) return print("no name is allowed or blocked by command");
  const width = Math.max(...overrides.map(({ name }) => name.length));
  for (const { action, name, group, until } of overrides) {
    const who = group === EVERY_GROUP ? "every group" : `group ${group}`;
    const length = until === null ? "until undone" : `for ${duration((until - now) / 1000)}`;
    print(`${action}  ${name.padEnd(width)}  ${who}, ${length}`);
  }
  if (pauses.length > 0) print("a pause is on, and suspends these too; see 'resolver blocking'");
}
