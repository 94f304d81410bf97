import type { ExplainedClient, Explanation } from "../admin/control.ts";
import { explainedClient } from "../admin/explained-client.ts";
import { DeviceMonitor } from "../runtime/main/devices/monitor.ts";
import { explain } from "../runtime/main/explain.ts";
import { loadPlan } from "../runtime/main/plan/plan.ts";
import { withSavedAnchors } from "../runtime/main/rollover/replan.ts";
import { Clock } from "../system/clock.ts";
import { formatAddress } from "../wire/address.ts";
import type { Question } from "../wire/message.ts";
import { nameToText } from "../wire/name.ts";
import { typeToText } from "../wire/types.ts";
import { directoryOf } from "../zones/directory.ts";
import type { AdminClient } from "./admin-client.ts";
import { type Command, parse, UsageError } from "./command.ts";
import { decisionsFor, fromUpstreams } from "./explain-sources.ts";
import { print, printError, printJson, warningLog } from "./print.ts";
import { questionFrom } from "./question.ts";

const OPTIONS = {
  client: { type: "string" },
  "client-id": { type: "string" },
  group: { type: "string" },
  ask: { type: "boolean" },
  json: { type: "boolean" },
} as const;

export const command: Command = {
  usage: `Usage: resolver explain NAME|URL [TYPE] [--client WHO] [--client-id ID | --group NAME] [--ask] [--json] [--config FILE]

Tells what would happen to a query, and why. It needs no running server, and sends nothing upstream unless told to.
If one is running with [admin], its pauses, overrides and cached answers count too.

  --client WHO    An IP address, a lease name or a MAC address. By default 127.0.0.1
  --client-id ID  The client ID that it gives
  --group NAME    Explain it for this group of [clients]
  --ask           Ask the upstream, to see a block that comes through an alias or an address
  --json          Print JSON`,

  async run(args) {
    const { values, positionals, configFile } = parse(args, OPTIONS);
    const question = questionFrom(positionals);
    const plan = withSavedAnchors(await loadPlan(configFile()));
    for (const { name, errors } of plan.lists?.reports ?? [])
      for (const error of errors) printError(`note: leaving out list ${name}: ${error}`);
    const devices = new DeviceMonitor(plan, new Clock(), warningLog());
    const who = { client: values.client, clientId: values["client-id"], group: values.group };
    const asker = explainedClient(who, plan.groups, devices.directory);
    if (typeof asker === "string") throw new UsageError(asker);

    const { decisions, running } = await decisionsFor(plan, configFile());
    using upstreams = values.ask ? fromUpstreams(plan) : undefined;
    let explanation = await explain(
      { plan, zones: directoryOf(plan.zones), devices: devices.view, ...decisions },
      question,
      asker,
      upstreams,
    );
    if (explanation.upstreamAnswer === "unknown" && running !== undefined)
      explanation = (await fromItsCache(running, question, asker)) ?? explanation;
    if (values.json) printJson(explanation);
    else printExplanation(explanation);
  },
};

/** Used only for a cached answer. Otherwise the file is explained, since it may be newer than the running resolver. */
async function fromItsCache(
  running: AdminClient,
  { name, type }: Question,
  asker: ExplainedClient,
): Promise<Explanation | undefined> {
  const request = { ...asker, name: nameToText(name), type: typeToText(type), client: formatAddress(asker.client) };
  const explanation = await running.call("explain", request).catch(() => undefined);
  return explanation?.upstreamAnswer === "cache" ? explanation : undefined;
}

function printExplanation({ steps, result, records, upstreamAnswer }: Explanation): void {
  const rows = [...steps, { stage: "result", detail: result }, ...records.map((detail) => ({ stage: "", detail }))];
  if (upstreamAnswer === "unknown")
    rows.push({ stage: "", detail: "an alias or address in it may be blocked; --ask shows that" });
  const width = Math.max(...rows.map(({ stage }) => stage.length));
  for (const { stage, detail } of rows) print(`${stage.padEnd(width)}  ${detail}`);
}
