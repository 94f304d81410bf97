/** The limits on upstreams in general, at their edge and just past it. docs/reference/limits.md lists them. */
import { expect, test } from "bun:test";
import dgram from "node:dgram";
import net from "node:net";
import { Log } from "../../src/observe/log.ts";
import { Clock } from "../../src/system/clock.ts";
import { createLookup } from "../../src/upstreams/bootstrap.ts";
import { DohTransport } from "../../src/upstreams/doh/transport.ts";
import { PlainTransport } from "../../src/upstreams/plain.ts";
import { issueCertificate } from "../support/certificates.ts";
import { framed, query, readFrames, times } from "../support/dns.ts";
import { mockDoh } from "../support/mock-doh.ts";
import { a, encodeReply, gated, mockUpstream, mockUpstreams, readRequest, SERVFAIL } from "../support/mock-upstream.ts";
import { resolverWith, startResolver } from "../support/resolver.ts";
import { clientOf, outcomeOf, secureTarget, tally } from "./upstream-clients.ts";

const PADDING = 12;
const loopback = (port) => ({ host: "127.0.0.1", port });
const aaaa = (name, data) => ({ name, type: "AAAA", ttl: 300, data });
const sourcePorts = (mock) => new Set(mock.requests.map(({ sourcePort }) => sourcePort));
const plain = (protocol, port, proxy = undefined) =>
  clientOf((...parts) => new PlainTransport(...parts), { protocol, endpoint: loopback(port), proxy });

test.each([
  [3, "NOERROR"],
  [4, "SERVFAIL"],
])("behind %d servers that fail and one that works, a query gets %s", async (failing, rcode) => {
  using mocks = await mockUpstreams(failing + 1);
  for (const mock of mocks.slice(0, failing)) mock.script = () => ({ rcode: SERVFAIL });
  await using resolver = await startResolver("lb_strategy = 'ordered'", mocks);
  expect((await resolver.ask("example.com")).rcode).toBe(rcode);
  expect(mocks.filter((mock) => mock.count("example.com") > 0)).toHaveLength(4);
});

test("a host keeps 16 of 17 addresses in each family", async () => {
  const [ipv4, ipv6] = [times(17, (n) => `127.0.0.${n + 1}`), times(17, (n) => `2001:db8::${n + 1}`)];
  using mock = await mockUpstream(({ name, questionType }) => ({
    answers: questionType === "A" ? ipv4.map((ip) => a(name, ip)) : ipv6.map((ip) => aaaa(name, ip)),
  }));
  const families = { ipv4_servers: true, ipv6_servers: true };
  const settings = { ...families, bootstrap_resolvers: [loopback(mock.port)], ignore_system_dns: true };
  const lookup = createLookup(settings, new Clock(), new Log(() => {}));
  expect(await lookup("dns.test", 8000)).toEqual([...ipv4.slice(0, 16), ...ipv6.slice(0, 16)]);
});

test("the ninth name server of a resolv.conf is never asked", async () => {
  using mocks = await mockUpstreams(9);
  const files = {
    rules: "lan $RESOLVCONF:resolv.conf",
    "resolv.conf": mocks.map(({ port }) => `nameserver 127.0.0.1:${port}`).join("\n"),
  };
  await using resolver = await resolverWith(undefined, "forwarding_rules = 'rules'\nlb_strategy = 'random'", { files });
  for (let n = 0; n < 200; n++) await resolver.ask(`n${n}.lan`);
  expect(mocks.map(({ requests }) => requests.length > 0)).toEqual(times(9, (n) => n < 8));
});

test("the ninth NAT64 prefix is neither used nor announced", async () => {
  using server = await mockUpstream(({ name }) => ({
    answers: times(9, (n) => aaaa(name, `2001:db8:${n + 1}::c000:aa`)),
  }));
  const ipv4Only = ({ name, questionType }) => ({ answers: questionType === "A" ? [a(name)] : [] });
  await using resolver = await resolverWith(ipv4Only, `[dns64]\nresolver = ['127.0.0.1:${server.port}']`);
  const { data } = await resolver.ask("example.com", "AAAA");
  expect(data).toEqual(times(8, (n) => `2001:db8:${n + 1}::c000:201`));
  expect(resolver.logs.find((line) => line.includes("dns64: found"))).toEndWith("2001:db8:8::/96");
});

/** A client of a server that never replies, so that no socket closes and no port is drawn twice. */
async function unansweredUdp() {
  const queriesByPort = new Map();
  let missing = 0;
  let arrived;
  const server = dgram.createSocket("udp4").on("message", (_, { port }) => {
    queriesByPort.set(port, (queriesByPort.get(port) ?? 0) + 1);
    if (--missing === 0) arrived();
  });
  await new Promise((done) => server.bind(0, "127.0.0.1", done));
  const client = plain("udp", server.address().port);
  const send = (count) =>
    new Promise((done) => {
      [missing, arrived] = [count, done];
      times(count, () => outcomeOf(client.ask()));
    });
  return { queriesByPort, send, pass: client.pass, [Symbol.dispose]: () => (client.close(), server.close()) };
}

/** Enough to draw each of the 8 sockets, and few enough for the kernel's buffer. */
const BURST = 150;

test("a UDP socket is replaced after 512 queries", async () => {
  using udp = await unansweredUdp();
  for (let sent = 0; sent <= 8 * 512; sent += BURST) await udp.send(BURST);
  expect(Math.max(...udp.queriesByPort.values())).toBe(512);
});

test("8 UDP sockets are in use, each for 5 s", async () => {
  using udp = await unansweredUdp();
  const opened = [];
  for (const ms of [0, 4999, 1]) {
    udp.pass(ms);
    await udp.send(BURST);
    opened.push(udp.queriesByPort.size);
  }
  expect(opened).toEqual([8, 8, 16]);
});

test.each([1, BURST])("with 64 UDP sockets open, the old ones serve on (first burst: %d)", async (first) => {
  using udp = await unansweredUdp();
  await udp.send(first);
  for (let round = 0; round < 10; round++) {
    udp.pass(5000);
    await udp.send(BURST);
  }
  expect(udp.queriesByPort.size).toBe(64);
});

test("a connection takes 8,192 pending queries, and refuses the next", async () => {
  using mock = await mockUpstream();
  using client = plain("tcp", mock.port);
  const exchanges = times(8193, () => client.ask());
  expect(await tally(exchanges)).toEqual({ NOERROR: 8192, "too many queries are waiting": 1 });
});

test("a connection holds 1 MiB of unsent queries, and refuses the next", async () => {
  using mock = await mockUpstream();
  using client = plain("tcp", mock.port);
  const padded = (length) => query("a.test", "A", { edns: { options: [{ code: PADDING, length }] } });
  const kibibyteInFrame = padded(1024 - framed(padded(0)).length);
  const exchanges = times(1025, () => client.ask(kibibyteInFrame));
  expect(await tally(exchanges)).toEqual({ NOERROR: 1024, "the server is not reading its queries": 1 });
});

test("the sixteenth silent TCP connection is not replaced", async () => {
  using mock = await mockUpstream(gated());
  using client = plain("tcp", mock.port);
  const patient = [];
  for (let round = 0; round < 17; round++) {
    patient.push(client.ask());
    expect(await outcomeOf(client.ask(query("hasty.test"), 1))).toBe("timed out");
  }
  mock.script.open();
  expect(await tally(patient)).toEqual({ NOERROR: 17 });
  expect(sourcePorts(mock).size).toBe(16);
});

test.each([
  [19_999, 1],
  [20_000, 2],
])("two TCP queries %d ms apart take %d connections", async (ms, connections) => {
  using mock = await mockUpstream();
  using client = plain("tcp", mock.port);
  await client.ask();
  client.pass(ms);
  await client.ask();
  expect(sourcePorts(mock).size).toBe(connections);
});

test.each([
  [16_384, /^NOERROR$/],
  [16_385, /its reply is over 16384 bytes/],
])("a proxy's reply to CONNECT of %d bytes gives %p", async (bytes, outcome) => {
  const server = net.createServer((socket) => {
    socket.on("error", () => {});
    socket.once("data", () => {
      readFrames(socket, (message) => socket.write(framed(encodeReply(readRequest(message), {}))));
      socket.write(`${"HTTP/1.1 200 OK\r\nVia: ".padEnd(bytes - 4, "x")}\r\n\r\n`);
    });
  });
  await new Promise((done) => server.listen(0, "127.0.0.1", done));
  using _ = { [Symbol.dispose]: () => void server.close() };
  const endpoint = loopback(server.address().port);
  using client = plain("tcp", endpoint.port, { protocol: "http", endpoint });
  expect(await outcomeOf(client.ask())).toMatch(outcome);
});

test("a pin matches the tenth certificate of a chain, and not the eleventh", async () => {
  const chain = [issueCertificate("Root")];
  for (let n = 0; n < 9; n++) chain.unshift(issueCertificate(`CA ${n}`, { issuer: chain[0] }));
  chain.unshift(issueCertificate("Leaf", { issuer: chain[0], names: "DNS:dns.test" }));
  using mock = await mockDoh(undefined, { cert: chain.map(({ cert }) => cert).join(""), key: chain[0].key });
  const pinning = async ({ pin }) => {
    const target = secureTarget("https", mock.port, { ca: chain[10].cert, pins: [pin] });
    using client = clientOf((...parts) => new DohTransport(...parts), target);
    return await outcomeOf(client.ask());
  };
  expect(await pinning(chain[9])).toBe("NOERROR");
  expect(await pinning(chain[10])).toContain("that its stamp pins");
});
