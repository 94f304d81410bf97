/** `resolver query --chain`: runs the server's own validator here, over one server's replies. */
import { Problems } from "../../config/problems.ts";
import type { Anchor } from "../../dnssec/anchors.ts";
import { FILTER_ERRORS } from "../../dnssec/blocks.ts";
import { dateOf, SignatureDates } from "../../dnssec/dates.ts";
import { Log } from "../../observe/log.ts";
import { type Answer, Security, Source } from "../../query/answer.ts";
import { packetOf } from "../../query/packet.ts";
import { Query } from "../../query/query.ts";
import { loadAnchors } from "../../runtime/common/anchors.ts";
import { allocateShared } from "../../runtime/common/shared.ts";
import { validatorOf } from "../../runtime/common/validation.ts";
import { explain } from "../../runtime/main/explain.ts";
import type { Plan } from "../../runtime/main/plan/plan.ts";
import { withSavedAnchors } from "../../runtime/main/rollover/replan.ts";
import { Clock } from "../../system/clock.ts";
import { Deadlines } from "../../system/deadlines.ts";
import { parseAddress } from "../../wire/address.ts";
import { encodeQuery, type ExtendedError } from "../../wire/edns.ts";
import { Flag } from "../../wire/header.ts";
import type { Question } from "../../wire/message.ts";
import { NameMap } from "../../wire/name-map.ts";
import type { Name } from "../../wire/name.ts";
import { absolute } from "../../wire/text/words.ts";
import { typeToText } from "../../wire/types.ts";
import { directoryOf } from "../../zones/directory.ts";
import { OneServer, type OneServerParts } from "./one-server.ts";
import { type ChainRow, type ChainStatus, rowsOf } from "./rows.ts";
import { ValidationTrace } from "./trace.ts";

/** Each exchange has its own timeout. This bounds a long chain from a slow server. */
const DEADLINE_MS = 30_000;
const NO_ANCHOR = "no trust anchor covers this name";

export interface ChainReport {
  name: string;
  type: string;
  server: string;
  /** This host's clock, by which the dates were judged. */
  time: string;
  /** Whether the configuration has `validate = true`. */
  validates: boolean;
  status: ChainStatus;
  reason: string | null;
  links: ChainRow[];
}

interface ChainServer extends Omit<OneServerParts, "localCause"> {
  /** Its address, if it is the resolver that runs with this plan. */
  ownHost?: string;
}

export async function followChain(question: Question, plan: Plan, chainServer: ChainServer): Promise<ChainReport> {
  const clock = new Clock();
  const log = new Log(() => {});
  const checking = withSavedAnchors(withValidation(plan));
  const shared = allocateShared(checking, clock);
  // The server ignores signature dates until it trusts the clock. Here that would hide expired signatures.
  new SignatureDates(shared.signatureDates, clock, log).trustClock();

  const trace = new ValidationTrace();
  const server = new OneServer({ ...chainServer, localCause: (...reply) => localCause(plan, chainServer, ...reply) });
  const parts = { number: 1, deadlines: new Deadlines(clock), log, watcher: trace };
  const validator = validatorOf(server, { plan: checking, shared, zones: directoryOf(checking.zones) }, parts);
  const query = queryFor(question, checking);
  const answer = await new Promise<Answer>((settle) => validator.ask({ query, settle }, clock.now() + DEADLINE_MS));

  const status = statusOf(answer, validator.anchorFor(query) !== undefined);
  const anchorFor = (name: Name, type: number): Anchor | undefined => validator.anchorFor(query, { name, type });
  return {
    name: absolute(question.name),
    type: typeToText(question.type),
    server: chainServer.name,
    time: dateOf(Math.floor(clock.wall() / 1000)),
    validates: plan.config.dnssec.validate,
    status,
    reason: status === "unchecked" ? NO_ANCHOR : answer.error?.text || null,
    links: rowsOf({ question, trace, server, anchorFor }, status),
  };
}

/** Switches validation on, so that a name can be tried before the configuration does. */
function withValidation(plan: Plan): Plan {
  const config = { ...plan.config, cache_size: 1, dnssec: { ...plan.config.dnssec, validate: true } };
  if (plan.config.dnssec.validate) return { ...plan, config };
  const problems = new Problems(plan.file);
  const anchors = loadAnchors(config, problems);
  problems.throwIfAny();
  return { ...plan, config, anchors };
}

function queryFor(question: Question, { routing }: Plan): Query {
  const wire = encodeQuery(question, Flag.RecursionDesired, true);
  const query = new Query("tcp", packetOf(wire));
  query.parse();
  query.key.upstreamSet = new NameMap(routing.forwarded).closest(query.labels) ?? routing.defaultSet;
  return query.keep();
}

/** Our questions go through the running resolver's lists and filters, which its own validation bypasses. */
async function localCause(
  plan: Plan,
  { ownHost }: ChainServer,
  question: Question,
  error: ExtendedError | undefined,
): Promise<string | undefined> {
  const client = ownHost === undefined ? undefined : parseAddress(ownHost);
  if (client === undefined) return undefined;
  const advice = "add --upstream NAME to ask past it";
  if (error !== undefined && FILTER_ERRORS.includes(error.code))
    return `the resolver's reply is filtered (${error.text || `extended error ${error.code}`}); ${advice}`;
  const { steps } = await explain({ plan, zones: directoryOf(plan.zones), paused: [], overrides: [] }, question, {
    client,
  });
  if (steps.some(({ stage }) => stage === "upstream")) return undefined;
  const causes = steps.filter(({ stage }) => stage !== "group").map(({ stage, detail }) => `${stage}: ${detail}`);
  return `the resolver answers this itself (${causes.join("; ")}); ${advice}`;
}

function statusOf({ source, security }: Answer, hasAnchor: boolean): ChainStatus {
  if (security === Security.Bogus) return "bogus";
  if (!hasAnchor) return "unchecked";
  if (source === Source.Failed) return "unknown";
  return security === Security.Secure ? "secure" : "insecure";
}
