/** The whole pipeline in this thread, with no socket: a function stands in for the upstreams. */
import assert from "node:assert/strict";
import { Counters } from "../../src/observe/counters.ts";
import { Level, Log } from "../../src/observe/log.ts";
import { Pipeline } from "../../src/pipeline/pipeline.ts";
import { buildStages } from "../../src/pipeline/stages.ts";
import { PausedGroups } from "../../src/policy/blocking/pauses.ts";
import { Answer, Source } from "../../src/query/answer.ts";
import { Packet } from "../../src/query/packet.ts";
import { Query } from "../../src/query/query.ts";
import { failure } from "../../src/query/replies.ts";
import { loadPlan } from "../../src/runtime/main/plan/plan.ts";
import { allocateShared, cachePartsOf } from "../../src/runtime/common/shared.ts";
import { validating } from "../../src/runtime/common/validation.ts";
import { Clock } from "../../src/system/clock.ts";
import { Deadlines } from "../../src/system/deadlines.ts";
import { outgoingQuery } from "../../src/upstreams/outgoing.ts";
import { readReply, isConclusive } from "../../src/upstreams/pool/reply.ts";
import { parseAddress } from "../../src/wire/address.ts";
import { MalformedMessage } from "../../src/wire/bytes.ts";
import { flagsOf } from "../../src/wire/header.ts";
import { decodeMessage } from "../../src/wire/message.ts";
import { isReplyTo, locateRecords, withQuestion } from "../../src/wire/records.ts";
import { RecordType } from "../../src/wire/types.ts";
import { ZoneUpdater } from "../../src/zones/updates/updater.ts";
import { Zones } from "../../src/zones/zones.ts";
import { directoryOf } from "../../src/zones/directory.ts";
import { scratchFolder } from "../support/harness.ts";
import { configFor } from "../support/resolver.ts";
import { RECORDS, zoneToml } from "../support/tsig.ts";

/** The clock stands at this Unix time, for which signatures are made. */
export const SIGNING_TIME = 1_800_000_000;
const SETTINGS = `cache_size = 256
block_rebinding = true
allowed_clients = ['127.0.0.0/8']
cookie_secret = '${"5a".repeat(16)}'
[dns64]
prefix = ['64:ff9b::/96']
[lists.ads]
rules = ['||ads.example.com^', '/^track[0-9]+/', '*banner*', '203.0.113.0/24']
[[rule]]
condition = "host startsWith 'alias.' and type == 'A'"
action = "rewrite www.example.com"
[[rule]]
condition = "host matches '^nx[0-9]+' or remoteip in '127.9.0.0/16'"
action = "nxdomain"`;
const ZONE = `${RECORDS}*.any TXT wild
old DNAME example.com.
sub NS ns
out CNAME www.example.com.
$GENERATE 1-60 big A 192.0.2.$
`;

export function decodes(message) {
  try {
    return Boolean(decodeMessage(message));
  } catch (error) {
    if (error instanceof MalformedMessage) return false;
    throw error;
  }
}

/** `upstream(wire)` gives the reply to what would be sent. */
export async function buildRig(upstream, settings = "", { tables = "", files = {}, time = SIGNING_TIME } = {}) {
  const toml = configFor(5398, zoneToml(`${settings}\n${SETTINGS}\n${tables}`, "public = true"), [
    { url: "udp://127.0.0.1:9" },
  ]);
  using folder = scratchFolder({ ...files, "dyn.zone": ZONE, "resolver.toml": toml });
  const plan = await loadPlan(folder.path("resolver.toml"));
  const clock = new Clock();
  const faults = [];
  const log = new Log((_, message) => faults.push(message), Level.Error);
  const shared = allocateShared(plan, clock);
  const zones = new Zones(directoryOf(plan.zones));
  let updater;
  async function resetZones() {
    for (const { origin, changes = [] } of updater?.current() ?? [])
      zones.change({ origin, changes: changes.map(({ name }) => ({ name, records: undefined })) });
    updater = new ZoneUpdater(undefined, async (change) => zones.change(change), log);
    await updater.configure(plan.zones);
  }
  await resetZones();

  function forward(query) {
    const wire = outgoingQuery({ query }, []);
    const reply = upstream(wire);
    try {
      const answer = isReplyTo(wire, reply) && readReply(withQuestion(wire, reply), query.subnet);
      if (answer && isConclusive(answer, flagsOf(reply))) return answer;
    } catch (error) {
      if (!(error instanceof MalformedMessage || error.constructor === Error)) throw error;
    }
    return failure(query, { code: 0, text: "no usable reply" });
  }

  const cache = cachePartsOf(shared, 1, clock);
  const common = { zones, clock, log };
  const paused = new PausedGroups(plan.groups, []);
  const deadlines = new Deadlines(clock);
  const direct = { ask: (asker) => asker.settle(forward(asker.query)), signatures: { strips: async () => false } };
  const upstreams = validating(direct, { plan, shared, zones: zones.directory }, { number: 1, deadlines, log });
  const parts = { ...cache, ...common, paused, capacity: 100, upstreams, deadlines, plugins: [] };
  const pipeline = new Pipeline(plan, {
    ...common,
    stages: buildStages(plan, parts).resolver,
    submitUpdate: (request) => updater.update(request),
    observers: [],
    abuse: shared.abuse,
    counters: new Counters(shared.counters, 1),
  });
  // As in a listener, the buffers are reused, and hold what is left of earlier packets.
  const queries = Object.fromEntries(["udp", "tcp", "tls"].map((kind) => [kind, new Query(kind, new Packet(0xffff))]));
  queries.udp.lent = new Answer(4096);

  /** The reply, once its frame, ID and size have been checked, or `undefined` for silence. */
  async function ask(wire, protocol = "udp", client = "127.0.0.1") {
    const query = queries[protocol];
    query.packet.fill(wire);
    parseAddress(client, query.client);
    query.now = clock.seconds();
    clock.setWall(time * 1000);
    const { source, message } = await pipeline.resolve(query);
    assert.deepEqual(faults.splice(0), []);
    if (source === Source.Dropped) return undefined;
    const reply = Buffer.from(message);
    const limit = protocol === "udp" ? Math.min(query.udpSize, plan.config.max_udp_size) : 0xffff;
    assert(reply.length <= limit, `the reply has ${reply.length} bytes, over ${limit}`);
    assert(reply.readUInt16BE(0) === wire.readUInt16BE(0) && reply[2] & 0x80, "it is not a reply to the query");
    if (hasQuestion(reply)) assert.equal(locateRecords(reply).at(-1)?.end ?? reply.length, reply.length);
    return reply;
  }
  return { plan, clock, log, store: cache.store, ask, resetZones };
}

export const hasQuestion = (reply) => reply.readUInt16BE(4) === 1;

/** NOERROR or NXDOMAIN. BADVERS has the same low bits as the first, and the rest in its OPT record. */
export function succeeded(reply) {
  if (reply === undefined || ![0, 3].includes(reply[3] & 0xf)) return false;
  return (
    hasQuestion(reply) && !locateRecords(reply).some(({ type, ttl }) => type === RecordType.OPT && ttl >>> 24 !== 0)
  );
}
