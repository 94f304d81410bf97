/** What DNSSEC validation costs, beside Unbound with its validator on. Both forward to the same NSD. */
import { MISSES, type Member, SATURATION, takeTurns } from "../harness/group.ts";
import { ALL_NAMES, saturate, type Order, warmCompiler } from "../harness/load.ts";
import { ask } from "../harness/probe.ts";
import { type Column, comparison, figures } from "../harness/report.ts";
import { interleave, type Scenario } from "../harness/rounds.ts";
import { start } from "../harness/running.ts";
import { eachBuild, resolver, type Server, unbound } from "../harness/servers.ts";
import { P256, RSA_2048, startTree, type Tree, type Zone } from "../harness/signed.ts";

const ORIGIN = "bench.example.com.";
const SIGNED_NAMES = 2000;
const SAMPLES = 20;
/** Long enough that the servers' own work is lost in it. */
const ROUND_TRIP_MS = 100;

/** Too small for the signed names, so that each is fetched and verified again when its turn comes. Keys lie elsewhere. */
const SMALL_CACHE = {
  toml: "cache_size = 1",
  unbound: "msg-cache-size: 64k\nrrset-cache-size: 64k\nmsg-cache-slabs: 1\nrrset-cache-slabs: 1",
};

const label = (letter: string, number: number): string => letter + String(number).padStart(7, "0");
const addresses = (names: string[]): string[] => names.map((name) => `${name} A 192.0.2.1`);
const SIGNED_RECORDS = addresses(["probe", ...Array.from({ length: SIGNED_NAMES }, (_, n) => label("h", n))]);

const ANCESTORS: Zone[] = [
  { origin: "example.com.", keys: P256 },
  { origin: "com.", keys: P256, nsec3: true },
  { origin: ".", keys: RSA_2048 },
];

/** Without `ranges` (RFC 8198), each denial is fetched and proved. */
function validators({ anchorFile }: Tree, cache = { toml: "", unbound: "" }, ranges = false): [Server, Server] {
  const dnssec = `[dnssec]\nvalidate = true\naggressive_nsec = ${ranges}\ntrust_anchor_file = '${anchorFile}'`;
  const validator = `
    module-config: "validator iterator"
    trust-anchor-file: "${anchorFile}"
    trust-anchor-signaling: no
    aggressive-nsec: ${ranges ? "yes" : "no"}`;
  return [resolver("resolver", `${cache.toml}\n${dnssec}`), unbound("Unbound", `${validator}\n${cache.unbound}`)];
}

interface Task {
  title: string;
  zone: Omit<Zone, "origin">;
  names: number;
  order?: Order;
  cache?: typeof SMALL_CACHE;
  /** Every name stays cached. The resolver is then measured without validation too. */
  hits?: boolean;
  ranges?: boolean;
}

/** A server that did not validate would cost less. */
async function confirmAd(port: number, { zone, order }: Task, server: string): Promise<void> {
  const isSigned = zone.keys !== undefined;
  for (let number = 0; number < SAMPLES; number++) {
    const name = `${label(order === "absent" ? "n" : "h", number)}.${ORIGIN}`;
    if ((await ask(port, name)).flag_ad !== isSigned) throw new Error(`${server} gave the wrong AD bit for ${name}`);
  }
}

function costOf(task: Task): Scenario {
  const { title, zone, names, order, cache, hits } = task;
  return async (settings) => {
    const { load: core, server: serverCore } = settings.cores;
    await using stack = new AsyncDisposableStack();
    const tree = stack.use(await startTree([{ origin: ORIGIN, ...zone }, ...ANCESTORS], core));
    const [ours, peer] = validators(tree, cache, task.ranges);
    const validating = [...eachBuild(ours, settings), peer];
    const members: Member[] = [];
    for (const server of hits ? [...validating, resolver("resolver, not validating")] : validating) {
      const running = stack.use(await start(server, serverCore, tree.port));
      await warmCompiler(running, server, { core, names }, order);
      if (validating.includes(server)) await confirmAd(running.port, task, server.name);
      members.push({ name: server.name, role: server.role, running });
    }
    const series = await takeTurns({ members, upstream: tree }, settings, (running, seconds) =>
      saturate(running, { core, seconds, names }, order),
    );
    return { markdown: `## ${title}\n\n${comparison("At saturation", series, hits ? SATURATION : MISSES)}`, series };
  };
}

const signedMiss = (algorithm: string, keys: string[]): Scenario =>
  costOf({
    title: `A validated miss, with known ${algorithm} keys`,
    zone: { records: SIGNED_RECORDS, keys },
    names: SIGNED_NAMES,
    cache: SMALL_CACHE,
  });

interface Lookup {
  roundTrips: number;
  queries: number;
}

const LOOKUP: Column<Lookup>[] = [
  { title: "Round trips", of: ({ roundTrips }) => roundTrips, kind: "lower is better" },
  { title: "Upstream queries", of: ({ queries }) => queries, kind: "lower is better" },
];

/** Passes each query on to `port` after a round trip's time. */
function distantRelay(port: number): Promise<Bun.udp.Socket<"buffer">> {
  const hostname = "127.0.0.1";
  const senders = new Map<number, number>();
  return Bun.udpSocket({
    hostname,
    socket: {
      data(socket, message, from) {
        const id = message.readUInt16BE();
        if (from === port) return void socket.send(message, senders.get(id) ?? port, hostname);
        senders.set(id, from);
        setTimeout(() => socket.closed || socket.send(message, port, hostname), ROUND_TRIP_MS);
      },
    },
  });
}

/** Each server starts with the keys of the root and of com, from its first answer. */
const coldNames: Scenario = async ({ cores }) => {
  const records = addresses(["www", "probe"]);
  const zones: Zone[] = [
    { origin: "signed.com.", records, keys: P256 },
    { origin: "unsigned.com.", records },
    { origin: "signed.org.", records, keys: P256 },
    { origin: "org.", keys: P256, nsec3: true },
    { origin: ORIGIN, records, keys: P256 },
  ];
  await using stack = new AsyncDisposableStack();
  const tree = stack.use(await startTree([...zones, ...ANCESTORS], cores.load));
  const relay = stack.adopt(await distantRelay(tree.port), (socket) => socket.close());
  const members: Member[] = [];
  for (const server of validators(tree))
    members.push({ ...server, running: stack.use(await start(server, cores.server, relay.port)) });

  const tables = [];
  const series = [];
  for (const name of ["www.signed.com", "www.unsigned.com", "www.signed.org"]) {
    const lookups = await interleave(members, 1, async ({ running }): Promise<Lookup> => {
      const before = await tree.queriesSeen();
      const startedAt = performance.now();
      const { flag_ad: isSecure, answers } = await ask(running.port, name);
      const roundTrips = Math.floor((performance.now() - startedAt) / ROUND_TRIP_MS);
      if (!answers?.length || isSecure === name.includes("unsigned")) throw new Error(`a wrong answer for ${name}`);
      return { roundTrips, queries: (await tree.queriesSeen()) - before };
    });
    tables.push(figures(name, lookups, LOOKUP));
    series.push(...lookups);
  }
  return { markdown: ["## A name in a zone not seen before", ...tables].join("\n\n"), series };
};

export const DNSSEC: Record<string, Scenario> = {
  "dnssec-hit": costOf({
    title: "A validated hit",
    zone: { records: SIGNED_RECORDS, keys: P256 },
    names: SIGNED_NAMES,
    hits: true,
  }),
  "dnssec-p256": signedMiss("P-256", P256),
  "dnssec-rsa": signedMiss("RSA-2048", RSA_2048),
  "dnssec-nsec3": costOf({
    title: "A validated NSEC3 denial",
    zone: { records: SIGNED_RECORDS, keys: P256, nsec3: true },
    names: ALL_NAMES,
    order: "absent",
  }),
  "dnssec-ranges": costOf({
    title: "Random names, denied from NSEC ranges",
    zone: { records: SIGNED_RECORDS, keys: P256 },
    names: ALL_NAMES,
    order: "absent",
    ranges: true,
  }),
  "dnssec-unsigned": costOf({
    title: "A miss in an unsigned zone, with validation on",
    zone: { records: addresses(["*"]) },
    names: ALL_NAMES,
  }),
  "dnssec-cold": coldNames,
};
