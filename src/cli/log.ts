import { MAX_RECENT_REPLY, type RecentQueries, type RecentQuery, type RecentRequest } from "../admin/api.ts";
import { jsonText, localTime, printable } from "../observe/console.ts";
import { OUTCOMES } from "../observe/outcomes.ts";
import { messageOf } from "../system/errors.ts";
import { AdminClient, RequestRejected } from "./admin-client.ts";
import { type Command, parse, UsageError } from "./command.ts";
import { printError } from "./print.ts";

const POLL_MS = 250;
const RESULTS = Object.keys(OUTCOMES);

const OPTIONS = {
  follow: { type: "boolean", short: "f" },
  blocked: { type: "boolean" },
  result: { type: "string" },
  client: { type: "string" },
  group: { type: "string" },
  name: { type: "string" },
  limit: { type: "string", short: "n" },
  json: { type: "boolean" },
} as const;

type Show = (query: RecentQuery) => void;

export const command: Command = {
  usage: `Usage: resolver log [--follow] [--blocked] [--client X] [--name X] [--json] [--config FILE]

Shows the running resolver's latest queries, oldest first, and for a block the list and the rule.
It needs [admin], with a line such as recent = 10000.

  -f, --follow     Go on printing queries as they come
  --blocked        The same as --result blocked
  --result WORD    One of ${RESULTS.join(", ")}
  --client X       An address, a network, or a device's lease name or MAC address
  --group NAME     A group of [clients]
  --name TEXT      Part of the name, or of the alias or address that was blocked
  -n, --limit N    How many to show: 100 unless given, and at most ${MAX_RECENT_REPLY}
  --json           Print one JSON object a line`,

  async run(args) {
    const { values, positionals, configFile } = parse(args, OPTIONS);
    if (positionals.length > 0) throw new UsageError(`unexpected '${positionals[0]}'; to look for a name, use --name`);
    const { client, group, name } = values;
    const filter = { client, group, name, result: resultOf(values.result, values.blocked) };
    const limit = limitOf(values.limit);
    const show: Show = (query) => process.stdout.write(`${values.json ? jsonText(query) : printable(lineOf(query))}\n`);
    // The console would hide that the reader of a pipe has left.
    process.stdout.on("error", (error: NodeJS.ErrnoException) => process.exit(error.code === "EPIPE" ? 0 : 1));
    const admin = new AdminClient(configFile());
    const { queries, cursor } = await admin.call("log", { ...filter, limit });
    for (const query of queries) show(query);
    if (values.follow) return follow(admin, filter, cursor, show);
    if (queries.length === 0) printError("no recent query matches");
  },
};

function resultOf(given: string | undefined, blocked: boolean | undefined): string | undefined {
  if (blocked && given !== undefined) throw new UsageError("give --blocked or --result, not both");
  const result = blocked ? "blocked" : given?.toLowerCase();
  if (result === undefined || RESULTS.includes(result)) return result;
  throw new UsageError(`--result takes one of ${RESULTS.join(", ")}`);
}

function limitOf(given: string | undefined): number | undefined {
  if (given === undefined) return undefined;
  if (/^[1-9]\d*$/.test(given) && Number(given) <= MAX_RECENT_REPLY) return Number(given);
  throw new UsageError(`--limit takes a number from 1 to ${MAX_RECENT_REPLY}`);
}

/** Runs until it is interrupted or its reader leaves, and outlasts a restart of the resolver. */
async function follow(admin: AdminClient, filter: RecentRequest, after: string, show: Show): Promise<never> {
  let isUnreachable = false;
  for (;;) {
    await Bun.sleep(POLL_MS);
    let reply: RecentQueries;
    try {
      reply = await admin.call("log", { ...filter, after, limit: MAX_RECENT_REPLY });
    } catch (error) {
      if (error instanceof RequestRejected) throw error;
      if (!isUnreachable) printError(`${messageOf(error)} (still trying)`);
      isUnreachable = true;
      continue;
    }
    if (reply.missed) printError("some queries are left out: they came faster than they could be read");
    for (const query of reply.queries) show(query);
    after = reply.cursor;
    isUnreachable = false;
  }
}

function lineOf(query: RecentQuery): string {
  const columns = [
    localTime(Date.parse(query.time)),
    (query.device ?? query.client).padEnd(15),
    query.group.padEnd(7),
    query.protocol.padEnd(5),
    query.result.padEnd(9),
    (query.rcode ?? "-").padEnd(8),
    query.type.padEnd(5),
    query.name,
  ];
  return `${columns.join(" ")}  ${detailOf(query)}`.trimEnd();
}

function detailOf({ list, rule, alias, ip, server, relay, duration_ms, reason }: RecentQuery): string {
  if (list !== null)
    return `list ${list}, rule ${rule}${alias ? `, alias ${alias}` : ""}${ip ? `, address ${ip}` : ""}`;
  const upstream = server && `${server}${relay ? ` via ${relay}` : ""}, ${duration_ms} ms`;
  return [upstream, reason].filter((part) => part !== null).join(": ");
}
