/** What each route does. */
import * as v from "valibot";
import { flushDomains } from "../cache/flush.ts";
import { choice, domain, integer, parsed, text } from "../config/values.ts";
import { OUTCOMES } from "../observe/outcomes.ts";
import { mergeTops } from "../observe/tops.ts";
import { EVERY_GROUP, MAX_PAUSE_SECONDS } from "../policy/blocking/pauses.ts";
import { parseAddress } from "../wire/address.ts";
import { nameToText, ROOT } from "../wire/name.ts";
import { RecordClass, typeFromText } from "../wire/types.ts";
import { type Api, type Blocking, MAX_RECENT_REPLY, type Route } from "./api.ts";
import type { Control } from "./control.ts";
import { EXPOSITION_TYPE } from "./exposition.ts";
import { Refusal } from "./guard.ts";
import { metricsOf } from "./metrics.ts";
import { recentQueries } from "./recent.ts";
import { readStats } from "./stats.ts";

type Reply<Name extends Route> = Response | (Name extends keyof Api ? Api[Name]["reply"] : never);
type Handlers = { [Name in Route]: (control: Control, body: unknown) => Reply<Name> | Promise<Reply<Name>> };

const groupName = v.optional(text, EVERY_GROUP);

export const HANDLERS: Handlers = {
  metrics: (control) => new Response(metricsOf(control), { headers: { "content-type": EXPOSITION_TYPE } }),

  live: () => ({ status: "live" }),

  ready(control) {
    const { serving, workers } = control.status();
    if (!serving) throw new Refusal(503, "starting or stopping");
    if (workers === 0) throw new Refusal(503, "no worker is listening");
    return { status: "ready" };
  },

  async stats(control) {
    const tops = control.policy().config.admin?.top ? mergeTops(await control.tops()) : null;
    for (const client of tops?.clients ?? []) client.device = control.devices().labelOf(client.name);
    return { ...readStats(control), tops };
  },

  log(control, body) {
    const request = read(body, {
      client: v.optional(text),
      group: v.optional(text),
      name: v.optional(text),
      result: v.optional(choice(...Object.keys(OUTCOMES))),
      limit: v.optional(integer(1, MAX_RECENT_REPLY)),
      after: v.optional(text),
    });
    if (request.group !== undefined) checkGroup(control, request.group);
    return recentQueries(control, request);
  },

  blocking: blockingOf,

  async pause(control, body) {
    const { group, seconds } = read(body, { group: groupName, seconds: v.optional(integer(1, MAX_PAUSE_SECONDS)) });
    checkGroup(control, group);
    await control.pauses.pause(group, seconds);
    control.log.notice(`blocking paused for ${describe(group)}, ${seconds ? `for ${seconds} s` : "until resumed"}`);
    return blockingOf(control);
  },

  async resume(control, body) {
    const { group } = read(body, { group: groupName });
    const paused = control.pauses.groups;
    // A reload may have removed a group that is still paused.
    if (!paused.includes(group)) checkGroup(control, group);
    if (group !== EVERY_GROUP && paused.includes(EVERY_GROUP))
      throw new Refusal(409, "blocking is paused for every group; resume without naming one");
    await control.pauses.resume(group);
    control.log.notice(`blocking resumed for ${describe(group)}`);
    return blockingOf(control);
  },

  flush(control, body) {
    const { store, log } = control;
    const { name = ROOT } = read(body, { name: v.optional(domain) });
    control.flushValidation(name);
    const flushed = flushDomains(store, [name]);
    log.notice(`flushed ${flushed} cached answers at and below '${nameToText(name)}'`);
    return { flushed };
  },

  async reload(control, body) {
    read(body, {});
    const outcome = await control.reload();
    if (outcome.errors.length === 0) return outcome;
    return Response.json({ ...outcome, error: outcome.errors.join("\n") }, { status: 422 });
  },

  explain(control, body) {
    const { name, type, client } = read(body, {
      name: domain,
      type: v.optional(parsed(typeFromText, "a record type, such as 'AAAA'"), "A"),
      client: v.optional(parsed(parseAddress, "an IP address"), "127.0.0.1"),
    });
    return control.explain({ name, type, class: RecordClass.IN }, client);
  },
};

/** Strict, since a misspelt field would otherwise pause everyone or flush everything. */
function read<Entries extends v.ObjectEntries>(
  body: unknown,
  entries: Entries,
): v.InferOutput<v.StrictObjectSchema<Entries, undefined>> {
  if (typeof body !== "object" || body === null || Array.isArray(body))
    throw new Refusal(400, "expected a JSON object");
  const schema = v.strictObject(entries, ({ input }) => (input === undefined ? "is required" : "is not a field here"));
  const result = v.safeParse(schema, body);
  if (result.success) return result.output;
  throw new Refusal(400, result.issues.map((issue) => `${v.getDotPath(issue)}: ${issue.message}`).join("; "));
}

function groupsOf(control: Control): string[] {
  return control.policy().groups.map(({ name }) => name);
}

function blockingOf(control: Control): Blocking {
  return { now: control.clock.wall(), groups: groupsOf(control), pauses: control.pauses.current };
}

function checkGroup(control: Control, group: string): void {
  const groups = groupsOf(control);
  if (group !== EVERY_GROUP && !groups.includes(group))
    throw new Refusal(400, `there is no group named ${JSON.stringify(group)}; the groups are ${groups.join(", ")}`);
}

function describe(group: string): string {
  return group === EVERY_GROUP ? "every group" : `group '${group}'`;
}
