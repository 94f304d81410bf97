import { describe, expect, test } from "bun:test";
import dgram from "node:dgram";
import { writeFileSync } from "node:fs";
import { issueCertificate, testCertificates } from "../support/certificates.ts";
import { decode, framed, query, times } from "../support/dns.ts";
import { connectDoq, readDoq, sendDoq } from "../support/doq-client.ts";
import { eventually, freePort, lacks, run } from "../support/harness.ts";
import { a, gated, mockUpstream, texts } from "../support/mock-upstream.ts";
import { resolverWith, startBinary } from "../support/resolver.ts";

const { ca, cert, key, issuer } = testCertificates();
const files = { "ca.pem": ca, "pair.pem": cert + key };
const listening = (address) =>
  `listen_addresses = ['127.0.0.1:$PORT']\n[local_doq]\nlisten_addresses = ['${address}']\ncert_file = 'pair.pem'`;
const asked = (name = "a.example.com", options = {}) => framed(query(name, "A", options).fill(0, 0, 2));
const answers = async (client, name = "ok.example.com") => decode(await client.send(query(name))).data;
const codeOf = async (client) => Number((await client.closed)?.errorCode ?? 0);
const ANSWER = ["192.0.2.1"];
const PROTOCOL_ERROR = 2;
const EXCESSIVE_LOAD = 4;

async function serving(script = undefined, toml = "", host = "127.0.0.1") {
  const doq = await freePort();
  return { ...(await resolverWith(script, `${toml}\n${listening(`${host}:${doq}`)}`, { files })), doq };
}

/** A relay whose packets leave from 127.0.0.2 once `hasMoved(repliesSeen)` says so. */
async function movingClient(port, hasMoved) {
  const bound = (host) => {
    const socket = dgram.createSocket("udp4").on("error", () => {});
    return new Promise((done) => socket.bind(0, host, () => done(socket)));
  };
  const sockets = await Promise.all(["127.0.0.1", "127.0.0.1", "127.0.0.2"].map(bound));
  const [front, before, after] = sockets;
  let clientPort;
  let replies = 0;
  front.on("message", (packet, peer) => {
    clientPort = peer.port;
    (hasMoved(replies) ? after : before).send(packet, port, "127.0.0.1");
  });
  for (const socket of [before, after]) {
    socket.on("message", (packet) => {
      replies++;
      front.send(packet, clientPort, "127.0.0.1");
    });
  }
  return { port: front.address().port, [Symbol.dispose]: () => sockets.forEach((socket) => socket.close()) };
}

test("answers more queries on one connection than it allows at once", async () => {
  await using resolver = await serving();
  using client = await connectDoq(resolver.doq);
  const names = times(400, (index) => `n${index % 50}.example.com`);
  const replies = await Promise.all(names.map((name) => client.send(query(name))));
  expect(replies.map((reply) => decode(reply).answers[0].name)).toEqual(names);
});

test("carries a large query", async () => {
  await using resolver = await serving();
  const edns = { options: [{ code: 12, length: 65_000 }] };
  expect(decode(await sendDoq(resolver.doq, query("a.example.com", "A", { edns }))).data).toEqual(ANSWER);
});

test("carries a large answer", async () => {
  await using resolver = await serving(({ name }) => ({ answers: texts(name, 230, 250) }));
  expect(decode(await sendDoq(resolver.doq, query("example.com", "TXT"))).answers).toHaveLength(230);
});

test("[::] serves both families, each by its own address", async () => {
  await using resolver = await serving(undefined, "allowed_clients = ['::1/128']", "[::]");
  expect(decode(await sendDoq(resolver.doq, query("a.example.com"), { host: "::1" })).data).toEqual(ANSWER);
  expect(decode(await sendDoq(resolver.doq, query("a.example.com"))).rcode).toBe("REFUSED");
});

test.each([
  ["an ID other than 0", asked().fill(1, 2, 4)],
  ["an early FIN", asked().subarray(0, 20)],
  ["half a length", Buffer.of(0)],
  ["less than a header", framed(Buffer.alloc(3))],
  ["two queries", Buffer.concat([asked(), asked()])],
  ["edns-tcp-keepalive", asked("a.example.com", { edns: { options: [{ code: 11 }] } })],
])("%s is a protocol error", async (_, bytes) => {
  await using resolver = await serving();
  using client = await connectDoq(resolver.doq);
  await client.open(bytes);
  expect(await codeOf(client)).toBe(PROTOCOL_ERROR);
  expect(resolver.upstream.count("a.example.com")).toBe(0);
  expect(decode(await sendDoq(resolver.doq, query("ok.example.com"))).data).toEqual(ANSWER);
});

test("a missing FIN is a protocol error after tcp_idle_timeout, and an idle connection just closes", async () => {
  await using resolver = await serving(undefined, "tcp_idle_timeout = 100");
  using idle = await connectDoq(resolver.doq);
  using slow = await connectDoq(resolver.doq);
  await slow.open(asked(), { fin: false });
  await answers(slow);
  resolver.clock.advance(101);
  expect([await codeOf(slow), await codeOf(idle)]).toEqual([PROTOCOL_ERROR, 0]);
});

test("unfinished queries are bounded", async () => {
  await using resolver = await serving();
  using client = await connectDoq(resolver.doq);
  await Promise.all(times(6, () => client.open(Buffer.alloc(60_000, 0xff), { fin: false })));
  expect(await codeOf(client)).toBe(EXCESSIVE_LOAD);
});

test("cancelled and dropped queries cost only their streams", async () => {
  const gate = Promise.withResolvers();
  await using resolver = await serving(async ({ name }) => {
    if (name.startsWith("slow")) await gate.promise;
    return { answers: [a(name)] };
  }, "tcp_idle_timeout = 100");
  using client = await connectDoq(resolver.doq);
  const unfinished = await client.open(asked().subarray(0, 9), { fin: false });
  const waiting = await client.open(asked("slow.example.com"));
  await eventually(() => expect(resolver.upstream.count("slow.example.com")).toBeGreaterThan(0));
  unfinished.resetStream(3n);
  waiting.stopSending(3n);
  const dropped = await client.open(asked().fill(0x80, 4, 5));
  expect(await readDoq(dropped).catch(String)).toMatch(/reset/i);
  gate.resolve();
  expect(await answers(client, "slow.example.com")).toEqual(ANSWER);
  using idle = await connectDoq(resolver.doq);
  await answers(idle);
  resolver.clock.advance(60);
  await answers(client);
  resolver.clock.advance(60);
  await idle.closed;
  expect(await answers(client)).toEqual(ANSWER);
  expect(resolver.logs.join()).not.toContain("unhandled");
});

test("one client's connections displace only its own", async () => {
  await using resolver = await serving(undefined, "max_clients = 4");
  using other = await connectDoq(resolver.doq, { from: "127.0.0.2" });
  await answers(other);
  using held = new DisposableStack();
  const clients = [];
  while (clients.length < 6) {
    clients.push(held.use(await connectDoq(resolver.doq)));
    await answers(clients.at(-1));
  }
  expect(await codeOf(clients[0])).toBe(EXCESSIVE_LOAD);
  expect(await answers(other)).toEqual(ANSWER);
});

test("an address that appears during the handshake is not believed", async () => {
  await using resolver = await serving(undefined, "allowed_clients = ['127.0.0.2/32']");
  using relay = await movingClient(resolver.doq, (replies) => replies > 0);
  expect(await sendDoq(relay.port, query("a.example.com")).catch(() => "closed")).toBe("closed");
  expect(resolver.upstream.count("a.example.com")).toBe(0);
});

test("a connection does not follow its client to another host", async () => {
  await using resolver = await serving();
  let moved = false;
  using relay = await movingClient(resolver.doq, () => moved);
  using client = await connectDoq(relay.port);
  await answers(client);
  moved = true;
  await eventually(async () => {
    const outcome = await answers(client).catch(() => "closed");
    expect(outcome).toBe("closed");
  }, 3000);
});

test("a resumed session gets no 0-RTT", async () => {
  await using resolver = await serving();
  let sessionTicket;
  using first = await connectDoq(resolver.doq, { onsessionticket: (ticket) => (sessionTicket = ticket) });
  await answers(first);
  using second = await connectDoq(resolver.doq, { sessionTicket });
  expect((await second.session.opened).earlyDataAccepted).toBe(false);
  expect(await answers(second)).toEqual(ANSWER);
});

test("a renewed certificate serves new clients, and old ones lose nothing", async () => {
  const script = gated();
  await using resolver = await serving(script);
  using old = await connectDoq(resolver.doq);
  const owed = answers(old);
  const renewed = issueCertificate("Renewed", { issuer, names: "DNS:new.test" });
  writeFileSync(resolver.folder.path("pair.pem"), renewed.cert + renewed.key);
  await resolver.service.reload();
  using fresh = await connectDoq(resolver.doq, { servername: "new.test" });
  script.open();
  expect([await owed, await answers(fresh), await answers(old)]).toEqual([ANSWER, ANSWER, ANSWER]);
});

test("a replaced worker gets the port back", async () => {
  await using resolver = await serving();
  using before = await connectDoq(resolver.doq);
  await answers(before);
  await resolver.service.parts.pool.workers[0].kill();
  expect(decode(await sendDoq(resolver.doq, query("a.example.com"))).data).toEqual(ANSWER);
});

describe.skipIf(lacks("kdig"))("the binary", () => {
  test("answers kdig, and another binary's DoQ upstream", async () => {
    const doq = await freePort();
    using upstream = await mockUpstream();
    await using back = await startBinary(listening(`127.0.0.1:${doq}`), [upstream], { files });
    const tls = [`+tls-ca=${back.folder.path("ca.pem")}`, "+tls-hostname=dns.test", "+quic"];
    const { stdout } = await run(["kdig", "@127.0.0.1", "-p", `${doq}`, ...tls, "+short", "a.example.com"]);
    expect(stdout.trim()).toBe(ANSWER[0]);
    await using front = await startBinary(`[static.back]\nurl = 'quic://127.0.0.1:${doq}'\nca_file = 'ca.pem'`, [], {
      files,
    });
    expect((await front.ask("b.example.com")).data).toEqual(ANSWER);
    expect([await front.stop(), await back.stop()]).toEqual([0, 0]);
    expect(back.output()).not.toMatch(/warning|unhandled/i);
  });
});
