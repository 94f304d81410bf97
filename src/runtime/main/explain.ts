/** Runs one query through the real stages, and notes what each does. It changes nothing in a running resolver. */
import type { ExplainedClient, Explanation } from "../../admin/control.ts";
import type { CacheStore } from "../../cache/store.ts";
import type { Anchor } from "../../dnssec/anchors.ts";
import { Counters } from "../../observe/counters.ts";
import { Log } from "../../observe/log.ts";
import { Pipeline } from "../../pipeline/pipeline.ts";
import { buildStages, type StageParts } from "../../pipeline/stages.ts";
import { OverrideMatch } from "../../policy/blocking/override-rules.ts";
import { EVERY_GROUP, PausedGroups } from "../../policy/blocking/pauses.ts";
import { KnownDevices } from "../../policy/devices/known.ts";
import { locateRule } from "../../policy/lists/locate.ts";
import type { Match } from "../../policy/lists/types.ts";
import { startPlugins } from "../../policy/plugins/start.ts";
import { Answer, Source } from "../../query/answer.ts";
import { packetOf } from "../../query/packet.ts";
import { Query } from "../../query/query.ts";
import { emptyAnswer } from "../../query/replies.ts";
import type { Upstreams } from "../../query/resolver.ts";
import { Clock } from "../../system/clock.ts";
import { Deadlines } from "../../system/deadlines.ts";
import { Heartbeat } from "../../system/heartbeat.ts";
import { isWithin } from "../../wire/ancestry.ts";
import { encodeQuery } from "../../wire/edns.ts";
import { Flag, Rcode, rcodeOf } from "../../wire/header.ts";
import { decodeMessage, type Question } from "../../wire/message.ts";
import { nameToText } from "../../wire/name.ts";
import { recordToText } from "../../wire/presentation.ts";
import { absolute } from "../../wire/text/words.ts";
import { typeToText } from "../../wire/types.ts";
import { Zones } from "../../zones/zones.ts";
import type { WorkerSetup } from "../common/messages.ts";
import { allocateShared, cachePartsOf } from "../common/shared.ts";
import { validatorOf } from "../common/validation.ts";
import type { Plan } from "./plan/plan.ts";

const MAX_SERVERS_SHOWN = 6;
const HOST_BITS = 128;
/** An expired answer still shows which aliases a name has. */
const MAX_EXPIRED_SECONDS = 86_400;

/** Where to find what an upstream says. */
export interface AnswerSource {
  kind: "cache" | "asked";
  find(query: Query): Answer | undefined | Promise<Answer | undefined>;
}

/** Clients that set DO or CD have entries of their own, and any of them will do. */
export function fromCache(store: CacheStore, clock: Clock): AnswerSource {
  const variantsOf = ({ key }: Query): Query[] =>
    [0, Flag.CheckingDisabled].flatMap((flags) =>
      [false, true].map((dnssecOk) => {
        const wire = encodeQuery(key.question, flags, dnssecOk);
        const variant = new Query("tcp", packetOf(wire));
        variant.parse();
        variant.key.upstreamSet = key.upstreamSet;
        return variant;
      }),
    );
  const peek = (query: Query): Answer | undefined => {
    query.now = clock.seconds();
    return store.peek(query, MAX_EXPIRED_SECONDS)?.copy();
  };
  return { kind: "cache", find: (query) => [query, ...variantsOf(query)].map(peek).find(Boolean) };
}

export async function explain(
  setup: Omit<WorkerSetup, "shared">,
  question: Question,
  asker: ExplainedClient,
  source?: AnswerSource,
): Promise<Explanation> {
  const { plan } = setup;
  const steps: Explanation["steps"] = [];
  const note = (stage: string, detail: string): void => void steps.push({ stage, detail });
  const clock = new Clock();
  const log = new Log(() => {});
  const shared = allocateShared({ ...plan, config: { ...plan.config, cache_size: 1 } }, clock);
  const zones = new Zones(setup.zones);
  const devices = new KnownDevices(setup.devices);
  if (asker.group !== undefined) devices.view = { ...devices.view, groups: undefined };
  // The callback below changes it, which the type checker would not expect of a variable.
  const seen: Pick<Explanation, "upstreamAnswer"> = { upstreamAnswer: null };

  const deadlines = new Deadlines(clock);
  const upstreams: Upstreams = {
    ask(miss) {
      const { query } = miss;
      note("upstream", `${nameToText(query.key.name)} ${typeToText(query.type)} goes to ${serversOf(plan, query)}`);
      note("dnssec", validationOf(plan, query, validator.anchorFor(query)));
      void Promise.resolve(source?.find(query)).then((found) => miss.settle(noted(query, found)));
    },
  };
  const noted = (query: Query, found: Answer | undefined): Answer => {
    if (source === undefined || found === undefined) {
      seen.upstreamAnswer = "unknown";
      return emptyAnswer(query, Rcode.NoError, Source.Upstream);
    }
    if (seen.upstreamAnswer !== "unknown") seen.upstreamAnswer = source.kind;
    const records = decodeMessage(found.message).answers.map(recordToText);
    const outcome = [Rcode[found.rcode]?.toUpperCase(), found.error?.text].filter(Boolean).join(": ");
    for (const line of records.length > 0 ? records : [outcome])
      note(source.kind === "cache" ? "cached" : "reply", line);
    return found.isRemote ? Answer.of(found.message, Source.Upstream, found.error) : found;
  };
  // It is only asked which anchor applies, since it would reject the empty answers as bogus.
  const validator = validatorOf(upstreams, { plan, shared, zones: setup.zones }, { number: 1, deadlines, log });

  const parts: StageParts = {
    ...cachePartsOf(shared, 1, clock),
    capacity: Infinity,
    deadlines,
    paused: new PausedGroups(plan.groups, setup.paused),
    overrides: { current: setup.overrides },
    zones,
    devices,
    plugins: await startPlugins(plan.plugins, new Heartbeat(shared.heartbeats[0]), log),
    upstreams,
    onMatch(_, match, via) {
      if (via !== undefined) note("lists", `the answer leads to ${via}`);
      const redirects = match.replies.some(({ kind }) => kind === "record" || kind === "alias");
      note(
        "lists",
        `${match.action === "allow" ? "allowed" : redirects ? "rewritten" : "blocked"} by ${ruleOf(plan, match)}`,
      );
    },
    clock,
    log,
  };
  const { resolver: stages } = buildStages(plan, parts);
  const submitUpdate = (): Promise<Rcode> => Promise.resolve(Rcode.Refused);
  const pipeline = new Pipeline(withGroupChosen(plan, asker), {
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
  const query = new Query("tcp", packetOf(wire), asker.client);
  query.clientId = asker.clientId;
  query.trace = note;
  const answer = await pipeline.resolve(query);

  if (seen.upstreamAnswer === "unknown")
    return { steps, result: "the upstream's answer, cached or fresh, once filtered", records: [], ...seen };
  if (answer.source === Source.Dropped) return { steps, result: "no reply", records: [], ...seen };
  const result = `${Rcode[rcodeOf(answer.bytes)].toUpperCase()} (${Source[answer.source].toLowerCase()})`;
  return { steps, result, records: decodeMessage(answer.message).answers.map(recordToText), ...seen };
}

/** The chosen group gets the client's address, and no other group has any. */
function withGroupChosen(plan: Plan, { client, group }: ExplainedClient): Plan {
  if (group === undefined) return plan;
  const host = { address: client, bits: HOST_BITS };
  return { ...plan, groups: plan.groups.map((each) => ({ ...each, networks: each.name === group ? [host] : [] })) };
}

function ruleOf(plan: Plan, match: Match): string {
  if (match instanceof OverrideMatch) {
    const { name, group, until } = match.override;
    const end = until === null ? "undone" : new Date(until).toISOString().replace(/\.\d+/, "");
    return `'${match.list} ${name}${group === EVERY_GROUP ? "" : ` --group ${group}`}', until ${end}`;
  }
  const rule = locateRule(plan.listSpecs, Object.keys(plan.config.schedules), match);
  return `${match.list}: ${rule === undefined ? match.rule() : `${rule.file}: line ${rule.line}: ${rule.text}`}`;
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
