import { messageOf } from "../system/errors.ts";
import { AdminClient } from "./admin-client.ts";
import { type Command, parse, UsageError } from "./command.ts";
import { printJson } from "./print.ts";
import { frame } from "./top/frame.ts";
import { History } from "./top/history.ts";
import { takeScreen } from "./top/screen.ts";

const INTERVAL_MS = 1000;
const TIMEOUT_MS = 2000;
const PIPED_SIZE = { columns: 100, rows: Infinity };

export const command: Command = {
  usage: `Usage: resolver top [--json] [--config FILE]

Watches the running resolver: rate, hit ratio, latency and upstreams. It needs [admin], and with
top = true there it shows the busiest names and clients too. Press q to quit.
When the output is not a terminal, it prints one frame of averages since the start.

  --json  Print the statistics once, as JSON`,

  async run(args) {
    const { values, positionals, configFile } = parse(args, { json: { type: "boolean" } });
    if (positionals.length > 0) throw new UsageError(`unexpected '${positionals[0]}'`);
    const admin = new AdminClient(configFile());
    const stats = await admin.call("stats", undefined);
    if (values.json) return printJson(stats);
    const history = new History(stats);
    if (process.stdout.isTTY) return watch(admin, history);
    console.log("%s", frame(history, `${admin.address}, averages since the start`, PIPED_SIZE).join("\n"));
  },
};

/** Runs until a key or a signal ends the process. */
async function watch(admin: AdminClient, history: History): Promise<never> {
  let failure: string | undefined;
  const draw = takeScreen((size) => frame(history, `${admin.address}, q quits`, size, failure));
  for (;;) {
    draw();
    await Bun.sleep(INTERVAL_MS);
    try {
      history.add(await admin.call("stats", undefined, TIMEOUT_MS));
      failure = undefined;
    } catch (error) {
      history.addGap();
      failure = messageOf(error);
    }
  }
}
