/** Runs one query through the real stages, with no upstream behind them, and notes what each does. */
import type { Explanation } from "../admin/control.ts";
import type { Anchor } from "../dnssec/anchors.ts";
import { Counters } from "../observe/counters.ts";
import { Log } from "../observe/log.ts";
import { Pipeline } from "../pipeline/pipeline.ts";
import { buildStages, type StageParts } from "../pipeline/stages.ts";
import { PausedGroups } from "../policy/blocking/pauses.ts";
import { KnownDevices } from "../policy/devices/known.ts";
import { locateRule } from "../policy/lists/locate.ts";
import { startPlugins } from "../policy/plugins/start.ts";
import { Source } from "../query/answer.ts";
import { Packet } from "../query/packet.ts";
import { Query } from "../query/query.ts";
import { emptyAnswer } from "../query/replies.ts";
import type { Upstreams } from "../query/resolver.ts";
import { Clock } from "../system/clock.ts";
import { Deadlines } from "../system/deadlines.ts";
import { Pulse } from "../system/pulse.ts";
import type { Address } from "../wire/address.ts";
import { isWithin } from "../wire/ancestry.ts";
import { encodeQuery } from "../wire/edns.ts";
import { Flag, Rcode, rcodeOf } from "../wire/header.ts";
import { decodeMessage, type Question } from "../wire/message.ts";
import { nameToText } from "../wire/name.ts";
import { recordToText } from "../wire/presentation.ts";
import { absolute } from "../wire/text/words.ts";
import { typeToText } from "../wire/types.ts";
import { Zones } from "../zones/zones.ts";
import type { WorkerSetup } from "./messages.ts";
import type { Plan } from "./plan.ts";
import { allocateShared, cachePartsOf } from "./shared.ts";
import { validatorOf } from "./validation.ts";

const MAX_SERVERS_SHOWN = 6;

export async function explain(
  setup: Omit<WorkerSetup, "shared">,
  question: Question,
  client: Address,
): Promise<Explanation> {
  const { plan } = setup;
  const steps: Explanation["steps"] = [];
  const note = (stage: string, detail: string): void => void steps.push({ stage, detail });
  const clock = new Clock();
  const log = new Log(() => {});
  const shared = allocateShared({ ...plan, config: { ...plan.config, cache_size: 1 } }, clock);
  const zones = new Zones(setup.zones);
  const devices = new KnownDevices(setup.devices);
  let dependsOnUpstream = false;

  const deadlines = new Deadlines(clock);
  const upstreams: Upstreams = {
    ask(asker) {
      const { query } = asker;
      dependsOnUpstream = true;
      note("upstream", `${nameToText(query.key.name)} ${typeToText(query.type)} goes to ${serversOf(plan, query)}`);
      note("dnssec", validationOf(plan, query, validator.anchorFor(query)));
      asker.settle(emptyAnswer(query, Rcode.NoError, Source.Upstream));
    },
  };
  // It is only consulted. Behind it, the empty answers would be bogus.
  const validator = validatorOf(upstreams, { plan, shared }, { number: 1, deadlines, log });

  const parts: StageParts = {
    ...cachePartsOf(shared, 1, clock),
    capacity: Infinity,
    deadlines,
    paused: new PausedGroups(plan.groups, setup.paused),
    zones,
    devices,
    plugins: await startPlugins(plan.plugins, new Pulse(shared.pulses[0]), log),
    upstreams,
    onMatch(_, match) {
      const rule = locateRule(plan.listSpecs, Object.keys(plan.config.schedules), match);
      const where = rule === undefined ? match.rule() : `${rule.file}: line ${rule.line}: ${rule.text}`;
      note("lists", `${match.action === "allow" ? "allowed" : "blocked"} by ${match.list}: ${where}`);
    },
    clock,
    log,
  };
  const { resolver: stages } = buildStages(plan, parts);
  const submitUpdate = (): Promise<Rcode> => Promise.resolve(Rcode.Refused);
  const pipeline = new Pipeline(plan, {
    stages,
    zones,
    devices,
    submitUpdate,
    observers: [],
    abuse: shared.abuse,
    counters: new Counters(shared.counters, 0),
    clock,
    log,
  });
  const wire = encodeQuery(question, Flag.RecursionDesired);
  const query = new Query("tcp", new Packet(wire.length).fill(wire), client);
  query.trace = note;
  const answer = await pipeline.resolve(query);

  if (dependsOnUpstream) return { steps, result: "the upstream's answer, cached or fresh, once filtered", records: [] };
  if (answer.source === Source.Dropped) return { steps, result: "no reply", records: [] };
  const result = `${Rcode[rcodeOf(answer.bytes)].toUpperCase()} (${Source[answer.source].toLowerCase()})`;
  return { steps, result, records: decodeMessage(answer.message).answers.map(recordToText) };
}

function validationOf({ config: { dnssec } }: Plan, { key }: Query, anchor: Anchor | undefined): string {
  if (!dnssec.validate) return "not validated: validate is off";
  if (anchor !== undefined) {
    const tags = new Set(anchor.signers.map(({ keyTag }) => keyTag));
    return `validated from the anchor at ${absolute(anchor.name)} (key ${[...tags].join(" or ")})`;
  }
  const listed = dnssec.insecure.find((domain) => isWithin(key.name, domain));
  if (listed !== undefined) return `not validated: dnssec.insecure lists ${nameToText(listed)}`;
  return "not validated: it is a forwarded, local or private name, without an anchor of its own";
}

function serversOf({ routing }: Plan, query: Query): string {
  const steps = (routing.sets.get(query.key.upstreamSet) ?? []).map((step) => {
    if (!Array.isArray(step)) return `the servers in ${step.resolvConf}`;
    return step.length > MAX_SERVERS_SHOWN ? `one of ${step.length} servers` : step.join(" or ");
  });
  return steps.join(", then ") || "no server";
}
