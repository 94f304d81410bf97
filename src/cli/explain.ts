import { printable } from "../observe/console.ts";
import { explain } from "../runtime/explain.ts";
import { loadPlan } from "../runtime/plan.ts";
import { withSavedAnchors } from "../runtime/rollover/replan.ts";
import { parseAddress } from "../wire/address.ts";
import { type Command, parse, UsageError } from "./command.ts";
import { printJson } from "./print.ts";
import { questionFrom } from "./question.ts";

export const command: Command = {
  usage: `Usage: resolver explain NAME [TYPE] [--client IP] [--json] [--config FILE]

Tells what would happen to a query, and why. It needs no running server and sends nothing.

  --client IP   Who asks. By default 127.0.0.1
  --json        Print JSON`,

  async run(args) {
    const options = { client: { type: "string", default: "127.0.0.1" }, json: { type: "boolean" } } as const;
    const { values, positionals, configFile } = parse(args, options);
    const question = questionFrom(positionals);
    const client = parseAddress(values.client);
    if (client === undefined) throw new UsageError(`--client takes an IP address, not '${values.client}'`);

    const plan = withSavedAnchors(await loadPlan(configFile()));
    const explanation = await explain({ plan, zones: plan.zones, paused: [] }, question, client);
    if (values.json) return printJson(explanation);
    const { steps, result, records } = explanation;
    const rows = [...steps, { stage: "result", detail: result }, ...records.map((detail) => ({ stage: "", detail }))];
    const width = Math.max(...rows.map(({ stage }) => stage.length));
    for (const { stage, detail } of rows) console.log("%s  %s", stage.padEnd(width), printable(detail));
  },
};
