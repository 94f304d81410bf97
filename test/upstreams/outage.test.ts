/** The compiled binary under load loses its leading upstream, and no client notices. */
import { afterAll, describe, expect, test } from "bun:test";
import { testCertificates } from "../support/certificates.ts";
import { sendUdp, times } from "../support/dns.ts";
import { dnsdistDnscrypt } from "../support/dnscrypt.ts";
import { dnsdistDot, mockDot } from "../support/dot.ts";
import { eventually, freePort, lacks } from "../support/harness.ts";
import { dnsdistDoh } from "../support/mock-doh.ts";
import { a, mockUpstream } from "../support/mock-upstream.ts";
import { startDnsdist } from "../support/peers.ts";
import { quicProcess } from "../support/quic-process.ts";
import { tcpRelay } from "../support/relay.ts";
import { startBinary } from "../support/resolver.ts";
import { dnscryptStamp, dohStamp } from "../support/stamps.ts";
import { udpRelay } from "../support/udp-relay.ts";

/** An answer's address tells who gave it. The backup is much the slower, so that `hedge` too prefers the leader. */
const LEADER = { address: "192.0.2.1", delayMs: 0 };
const BACKUP = { address: "192.0.2.2", delayMs: 150 };

const STRATEGIES = ["ordered", "hedge"];
const QUERY_GAP_MS = 5;
const QUERIES_BEFORE = 20;
const QUERIES_AFTER = 100;
/** Cases wait for their turn to start, and that counts. */
const CASE_TIMEOUT_MS = 120_000;

const plain = async (backendPort) => startDnsdist(await freePort(), backendPort);
/** dnsdist takes a connection's queries one at a time, which a slow backup cannot afford. These take them at once. */
const pipelinedTcp = (backendPort) => ({ port: backendPort, [Symbol.dispose]() {} });
const pipelinedDot = (backendPort) => mockDot(({ bytes }) => sendUdp(backendPort, bytes));
const doh3 = (backendPort) => quicProcess("mockDoh3", backendPort);
const doq = (backendPort) => quicProcess("mockDoq", backendPort);

const url = (scheme) => (server) => `url = '${scheme}://127.0.0.1:${server.port}'`;
const http = (scheme) => (server) => `url = '${scheme}://127.0.0.1:${server.port}/dns-query'`;
const trusted = (entry) => (server, caFile) => `${entry(server)}\nca_file = '${caFile}'`;
const dnscrypt = (server) => `stamp = '${dnscryptStamp(server)}'`;
const pinnedDoh = ({ port }) =>
  `stamp = '${dohStamp({ address: "127.0.0.1", host: `dns.test:${port}`, hashes: [testCertificates().caPin] })}'`;

const TRANSPORTS = [
  { name: "UDP", serve: plain, relay: udpRelay, entry: url("udp") },
  { name: "TCP", serve: plain, serveBackup: pipelinedTcp, relay: tcpRelay, entry: url("tcp") },
  { name: "DNSCrypt", serve: dnsdistDnscrypt, relay: udpRelay, entry: dnscrypt },
  { name: "DoH", serve: dnsdistDoh, relay: tcpRelay, entry: trusted(http("https")) },
  { name: "pinned DoH", serve: dnsdistDoh, relay: tcpRelay, entry: trusted(pinnedDoh) },
  { name: "DoT", serve: dnsdistDot, serveBackup: pipelinedDot, relay: tcpRelay, entry: trusted(url("tls")) },
  { name: "HTTP/3", serve: doh3, relay: udpRelay, entry: trusted(http("h3")) },
  { name: "DoQ", serve: doq, relay: udpRelay, entry: trusted(url("quic")) },
];

const FAULTS = {
  killed: ({ child }) => child.kill("SIGKILL"),
  frozen: ({ child }) => child.kill("SIGSTOP"),
  "black-holed": ({ relay }) => {
    relay.dark = true;
    relay.blackHole?.();
  },
};

/** A server in front of a mock that records what it carries. */
async function startServer(stack, serve, { address, delayMs }) {
  // Real latency, since the peer in front is another process.
  const backend = stack.use(
    await mockUpstream(({ name }) => Bun.sleep(delayMs).then(() => ({ answers: [a(name, address)] }))),
  );
  backend.probeDelay = delayMs;
  return { ca: testCertificates().ca, ...stack.use(await serve(backend.port)), backend };
}

/** The backup speaks the leader's transport, so whatever the two share in the resolver is tested too. */
const backups = new Map();
const backupStack = new AsyncDisposableStack();
afterAll(() => backupStack.disposeAsync());

async function startNetwork(stack, transport, fault) {
  const { serve, serveBackup = serve } = transport;
  if (!backups.has(transport)) backups.set(transport, await startServer(backupStack, serveBackup, BACKUP));
  const backup = backups.get(transport);
  const leader = await startServer(stack, serve, LEADER);
  if (fault === "black-holed") {
    leader.relay = stack.use(await transport.relay(leader.port));
    leader.port = leader.relay.port;
  }
  const files = { "leader.pem": leader.ca, "backup.pem": backup.ca };
  const resolvers = [];
  for (const strategy of STRATEGIES) {
    const toml = `
      lb_strategy = '${strategy}'
      server_names = ['leader', 'backup']
      [static.backup]
      ${transport.entry(backup, "backup.pem")}
      [static.leader]
      ${transport.entry(leader, "leader.pem")}`;
    resolvers.push({ strategy, ...stack.use(await startBinary(toml, [], { files })) });
  }
  return { leader, backup, resolvers };
}

/** Cases start one at a time, which spreads their load and keeps two from picking the same free port. */
let starting = Promise.resolve();
const inTurn = (start) => (starting = starting.then(start, start));

/** All of one length: dnsdist 1.7 now and then drops a DNSCrypt reply that is one byte short of a padding block. */
let names = 100_000;

/** Sends new names at a steady rate. Returns once they are sent, with a promise of `{ name, outcome }` for each. */
async function load(resolver, count) {
  const queries = [];
  for (const name of times(count, () => `n${names++}.example.com`)) {
    const outcome = resolver.ask(name).then(({ data, rcode, error }) => data[0] ?? `${rcode}: ${error?.text}`, String);
    queries.push(outcome.then((outcome) => ({ name, outcome })));
    // Real time, since the load must span the outage of a real peer.
    await Bun.sleep(QUERY_GAP_MS);
  }
  return queries;
}

const outcomesOf = async (queries) => [...new Set((await Promise.all(queries)).map(({ outcome }) => outcome))];

/** Winning is not enough: the leader must be the one that is asked first, so that the backup sees little. */
async function expectLeading(resolver, backup) {
  await resolver.logged(/upstream leader is up/);
  await resolver.logged(/upstream backup is up/);
  await eventually(async () => {
    const queries = await Promise.all(await load(resolver, QUERIES_BEFORE));
    expect(await outcomesOf(queries), resolver.strategy).toEqual([LEADER.address]);
    expect(queries.filter(({ name }) => backup.backend.count(name) > 0).length).toBeLessThan(QUERIES_BEFORE / 2);
  }, 20_000);
}

describe.skipIf(lacks("dnsdist", "openssl"))(`with ${STRATEGIES.join(" and ")}, no query fails`, () => {
  const cases = TRANSPORTS.flatMap((transport) =>
    Object.keys(FAULTS).map((fault) => [transport.name, fault, transport]),
  );

  test.concurrent.each(cases)(
    "when the leading %s upstream is %s",
    async (_, fault, transport) => {
      await using stack = new AsyncDisposableStack();
      const { leader, backup, resolvers } = await inTurn(() => startNetwork(stack, transport, fault));
      const onEach = (action) => Promise.all(resolvers.map(action));
      await onEach((resolver) => expectLeading(resolver, backup));

      // The fault strikes while the leader holds a query, which it never answers.
      let struck = false;
      leader.backend.script = () => {
        FAULTS[fault](leader);
        struck = true;
      };
      await onEach(async (resolver) => {
        const outcomes = await outcomesOf(await load(resolver, QUERIES_AFTER));
        expect(outcomes, `${resolver.strategy} logged:\n${resolver.output()}`).toEqual([BACKUP.address]);
      });
      expect(struck).toBe(true);
    },
    CASE_TIMEOUT_MS,
  );
});
