/** What each route does. */
import * as v from "valibot";
import { flushDomains } from "../cache/flush.ts";
import { hostFrom } from "../config/lines.ts";
import { choice, domain, integer, parsed, text } from "../config/values.ts";
import { OUTCOMES } from "../observe/outcomes.ts";
import { mergeTops } from "../observe/tops.ts";
import { MAX_OVERRIDES } from "../policy/blocking/overrides.ts";
import { EVERY_GROUP, MAX_PAUSE_SECONDS } from "../policy/blocking/pauses.ts";
import type { ListAction } from "../policy/lists/types.ts";
import { messageOf } from "../system/errors.ts";
import { parseAddress } from "../wire/address.ts";
import { type Name, nameToText, ROOT } from "../wire/name.ts";
import { RecordClass, typeFromText } from "../wire/types.ts";
import { type Api, type Blocking, MAX_RECENT_REPLY, type AdminRoute } from "./api.ts";
import { explainedClient } from "./explained-client.ts";
import type { Control } from "./control.ts";
import { EXPOSITION_TYPE } from "./exposition.ts";
import { Refusal } from "./guard.ts";
import { metricsOf } from "./metrics.ts";
import { recentQueries } from "./recent.ts";
import { readStats } from "./stats.ts";

type Reply<Name extends AdminRoute> = Response | (Name extends keyof Api ? Api[Name]["reply"] : never);
type Handlers = { [Name in AdminRoute]: (control: Control, body: unknown) => Reply<Name> | Promise<Reply<Name>> };

const groupName = v.optional(text, EVERY_GROUP);
const duration = v.optional(integer(1, MAX_PAUSE_SECONDS));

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
    const { group, seconds } = read(body, { group: groupName, seconds: duration });
    checkGroup(control, group);
    checkServing(control);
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
    checkServing(control);
    await control.pauses.resume(group);
    control.log.notice(`blocking resumed for ${describe(group)}`);
    return blockingOf(control);
  },

  allow: (control, body) => override(control, body, "allow"),

  block: (control, body) => override(control, body, "block"),

  async undo(control, body) {
    const { name: given, group } = read(body, { name: text, group: groupName });
    const name = nameToText(hostIn(given));
    const groups = control.overrides.current.filter((each) => each.name === name).map((each) => each.group);
    if (!groups.includes(group)) {
      const others = groups.length === 0 ? "" : `, only for ${groups.map(describe).join(" and ")}`;
      throw new Refusal(409, `${name} is not allowed or blocked by command for ${describe(group)}${others}`);
    }
    checkServing(control);
    await control.overrides.undo(name, group);
    control.log.notice(`${name} is left to the lists again for ${describe(group)}`);
    return blockingOf(control);
  },

  flush(control, body) {
    const { store, log } = control;
    const { name = ROOT } = read(body, { name: v.optional(domain) });
    control.flushValidation(name);
    const flushed = flushDomains(store, [name]);
    control.flushFleet(name);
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
    const { name, type, ...who } = read(body, {
      name: text,
      type: v.optional(parsed(typeFromText, "a record type, such as 'AAAA'"), "A"),
      client: v.optional(text),
      clientId: v.optional(text),
      group: v.optional(text),
    });
    const asker = explainedClient(who, control.policy().groups, control.devices());
    if (typeof asker === "string") throw new Refusal(400, asker);
    return control.explain({ name: hostIn(name), type, class: RecordClass.IN }, asker);
  },
};

async function override(control: Control, body: unknown, action: ListAction): Promise<Blocking> {
  const { name: given, group, seconds } = read(body, { name: text, group: groupName, seconds: duration });
  const name = nameToText(hostIn(given));
  if (name === ".") throw new Refusal(400, "name: the root would cover every name; use a pause, or allow_only");
  if (parseAddress(name) !== undefined) throw new Refusal(400, `name: ${name} is an address; those go in a list`);
  checkGroup(control, group);
  checkServing(control);
  const others = control.overrides.current.filter((each) => each.name !== name || each.group !== group);
  if (others.length >= MAX_OVERRIDES)
    throw new Refusal(409, `${MAX_OVERRIDES} names are allowed or blocked by command; move some to a list`);
  await control.overrides.set(name, group, action, seconds);
  control.log.notice(`${name} is ${action}ed for ${describe(group)}, ${seconds ? `for ${seconds} s` : "until undone"}`);
  return blockingOf(control);
}

function hostIn(given: string): Name {
  try {
    return hostFrom(given);
  } catch (error) {
    throw new Refusal(400, `name: ${messageOf(error)}`);
  }
}

/** A successor has been told the pauses and overrides already, and would miss a change. */
function checkServing(control: Control): void {
  if (!control.status().serving) throw new Refusal(503, "the resolver is starting or stopping; try again in a moment");
}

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
  return {
    now: control.clock.wall(),
    groups: groupsOf(control),
    pauses: control.pauses.current,
    overrides: control.overrides.current,
    saved: control.areDecisionsSaved(),
  };
}

function checkGroup(control: Control, group: string): void {
  const groups = groupsOf(control);
  if (group !== EVERY_GROUP && !groups.includes(group))
    throw new Refusal(400, `there is no group named ${JSON.stringify(group)}; the groups are ${groups.join(", ")}`);
}

function describe(group: string): string {
  return group === EVERY_GROUP ? "every group" : `group '${group}'`;
}
