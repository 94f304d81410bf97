import type { Blocking } from "../admin/api.ts";
import { EVERY_GROUP, MAX_PAUSE_SECONDS } from "../policy/blocking/pauses.ts";
import { secondsFrom } from "../wire/text/words.ts";
import { AdminClient } from "./admin-client.ts";
import { type Command, parse, readArgument, UsageError } from "./command.ts";
import { duration } from "./format.ts";
import { print, printJson } from "./print.ts";

export const command: Command = {
  usage: `Usage: resolver blocking [status] [--json] [--config FILE]
       resolver blocking pause [DURATION] [--group NAME]
       resolver blocking resume [--group NAME]

Shows, pauses or resumes blocking by the lists. It needs [admin].

  DURATION      Such as 90s, 10m or 1h30m. Without one, the pause lasts until 'resume'
  --group NAME  One group of [clients]. By default all of them
  --json        Print JSON`,

  async run(args) {
    const { values, positionals, configFile } = parse(args, { group: { type: "string" }, json: { type: "boolean" } });
    const change = requestFor(positionals, values.group);
    const state = await change(new AdminClient(configFile()));
    if (values.json) printJson(state);
    else printState(state);
  },
};

function requestFor(words: string[], group: string | undefined): (admin: AdminClient) => Promise<Blocking> {
  const [action = "status", ...rest] = words;
  if (action === "pause" && rest.length <= 1) {
    const seconds = rest.length === 0 ? undefined : secondsArgument(rest[0]);
    return (admin) => admin.call("pause", { group, seconds });
  }
  if (action === "resume" && rest.length === 0) return (admin) => admin.call("resume", { group });
  if (action !== "status" || rest.length > 0)
    throw new UsageError(`expected 'status', 'pause [DURATION]' or 'resume', not '${words.join(" ")}'`);
  if (group !== undefined) throw new UsageError("--group goes with 'pause' and 'resume'");
  return (admin) => admin.call("blocking", undefined);
}

export function secondsArgument(text: string): number {
  const seconds = readArgument(() => secondsFrom(text, MAX_PAUSE_SECONDS));
  if (seconds === 0) throw new UsageError("a duration is at least a second; leave it out for no end");
  return seconds;
}

function printState({ now, groups, pauses }: Blocking): void {
  const width = Math.max(...groups.map((name) => name.length));
  for (const name of groups) {
    const own = pauses.filter(({ group }) => group === name || group === EVERY_GROUP);
    const end = Math.max(...own.map(({ until }) => until ?? Infinity));
    const length = end === Infinity ? "until resumed" : `for ${duration((end - now) / 1000)}`;
    print(`${name.padEnd(width)}  ${own.length === 0 ? "blocking" : `paused ${length}`}`);
  }
}
