import { describe, expect, test } from "bun:test";
import dgram from "node:dgram";
import net from "node:net";
import { Log } from "../../src/observe/log.ts";
import { Clock } from "../../src/system/clock.ts";
import { PlainTransport } from "../../src/upstreams/plain.ts";
import { decode, framed, query, readFrames, TC } from "../support/dns.ts";
import { eventually, freePort, lacks } from "../support/harness.ts";
import { a, encodeReply, mockUpstream, readRequest } from "../support/mock-upstream.ts";
import { startDnsdist } from "../support/peers.ts";
import { tcpRelay } from "../support/relay.ts";

function client(protocol, port, host = "127.0.0.1") {
  const clock = new Clock();
  const context = { name: "test", settings: {}, clock, log: new Log(() => {}) };
  const transport = new PlainTransport({ protocol, endpoint: { host, port } }, context);
  const ask = async (name, timeout = 8000) => decode(await transport.exchange(query(name), timeout));
  return { transport, clock, ask, [Symbol.dispose]: () => transport.close() };
}

async function tcpServer(onConnection) {
  const server = net.createServer((socket) => onConnection(socket.on("error", () => {})));
  await new Promise((done) => server.listen(0, "127.0.0.1", done));
  return { port: server.address().port, [Symbol.dispose]: () => server.close() };
}

const names = (count) => Array.from({ length: count }, (_, index) => `n${index}.test`);
const ports = (mock) => new Set(mock.requests.map((request) => request.sourcePort));
const answer = (request) => ({ answers: [a(request.name)] });

/** A reply of exactly `size` bytes. */
function replyOfSize(request, size) {
  const reply = (data) => encodeReply(request, { answers: [{ name: ".", type: "NULL", data }] });
  return reply(Buffer.alloc(size - reply(Buffer.alloc(0)).length));
}

describe.each(["udp", "tcp"])("%s", (protocol) => {
  test("gives each query its own reply, whatever the order", async () => {
    const held = [];
    using mock = await mockUpstream((request) => {
      const { promise, resolve } = Promise.withResolvers();
      if (held.unshift(() => resolve(answer(request))) === 100) for (const release of held) release();
      return promise;
    });
    using plain = client(protocol, mock.port);
    const replies = await Promise.all(names(100).map((name) => plain.ask(name)));
    expect(replies.map((reply) => reply.answers[0].name)).toEqual(names(100));
    expect(mock.requests.every((request) => request.tcp === (protocol === "tcp"))).toBe(true);
  });

  test("leaves the query unchanged", async () => {
    using mock = await mockUpstream();
    using plain = client(protocol, mock.port);
    const message = query("a.test");
    const before = Buffer.from(message);
    await plain.transport.exchange(message, 8000);
    expect(message).toEqual(before);
  });

  test.each([1233, 6816, 65_535])("carries an answer of %d bytes", async (size) => {
    using mock = await mockUpstream((request) => replyOfSize(request, size));
    using plain = client(protocol, mock.port);
    expect((await plain.ask("big.test")).bytes.length).toBe(size);
  });

  test("does not pass on an answer that is truncated over TCP", async () => {
    using mock = await mockUpstream(() => ({ flags: TC }));
    using plain = client(protocol, mock.port);
    await expect(plain.ask("a.test")).rejects.toThrow("truncated");
  });

  test("fails at once when refused, and recovers", async () => {
    const port = await freePort();
    using plain = client(protocol, port);
    await expect(plain.ask("a.test", 60_000)).rejects.toThrow("ECONNREFUSED");
    using _mock = await mockUpstream(answer, { port });
    expect((await plain.ask("a.test")).data).toEqual(["192.0.2.1"]);
  });

  test("keeps each query's own timeout, and fails the rest on close", async () => {
    using mock = await mockUpstream(() => undefined);
    using plain = client(protocol, mock.port);
    const patient = Promise.allSettled(names(40).map((name) => plain.ask(name, 60_000)));
    await expect(plain.ask("a.test", 20)).rejects.toThrow("timed out");
    plain.transport.close();
    for (const { reason } of await patient) expect(reason.message).toBe("the transport was closed");
  });

  test.skipIf(lacks("dnsdist"))("works with dnsdist", async () => {
    using mock = await mockUpstream((request) => replyOfSize(request, request.name === "big.test" ? 6816 : 100));
    await using peer = await startDnsdist(await freePort(), mock.port);
    using plain = client(protocol, peer.port);
    const replies = await Promise.all(["big.test", ...names(20)].map((name) => plain.ask(name)));
    expect(replies.map((reply) => reply.bytes.length)).toEqual([6816, ...names(20).map(() => 100)]);
  });
});

describe("udp", () => {
  test("varies IDs and ports, and retires sockets by use and by age", async () => {
    using mock = await mockUpstream();
    using plain = client("udp", mock.port);
    for (let round = 0; round < 50; round++) await Promise.all(names(100).map((name) => plain.ask(name)));
    expect(new Set(mock.requests.map((request) => request.id)).size).toBeGreaterThan(4500);
    expect(ports(mock).size).toBeGreaterThan(8);
    const before = ports(mock).size;
    plain.clock.advance(5);
    plain.transport.maintain();
    await Promise.all(names(50).map((name) => plain.ask(name)));
    expect(ports(mock).size).toBeGreaterThan(before);
  });

  test.each(["127.0.0.1", "::1"])("waits past datagrams from %s that are not the reply", async (host) => {
    const server = dgram.createSocket(host === "::1" ? "udp6" : "udp4");
    server.on("message", (bytes, peer) => {
      const request = readRequest(bytes);
      const forged = (change) => encodeReply({ ...request, ...change }, { answers: [a("a.test", "192.0.2.66")] });
      const questions = [{ name: "b.test" }, { type: "AAAA" }, { class: "CH" }].map((change) => ({
        questions: [{ ...request.questions[0], ...change }],
      }));
      const noise = [Buffer.of(1), bytes, bytes.subarray(0, 12), ...[{ id: request.id ^ 1 }, ...questions].map(forged)];
      for (const datagram of [...noise, encodeReply(request, answer(request))]) server.send(datagram, peer.port, host);
    });
    await new Promise((done) => server.bind(0, host, done));
    using plain = client("udp", server.address().port, host);
    expect((await plain.ask("a.test").finally(() => server.close())).data).toEqual(["192.0.2.1"]);
  });
});

describe("tcp", () => {
  test("keeps one connection until it has been idle", async () => {
    using mock = await mockUpstream();
    using relay = await tcpRelay(mock.port);
    using plain = client("tcp", relay.port);
    for (const name of names(5)) await plain.ask(name);
    plain.transport.maintain();
    await plain.ask("a.test");
    expect(relay.accepted).toBe(1);
    plain.clock.advance(20);
    plain.transport.maintain();
    await eventually(() => expect(relay.open()).toBe(0));
  });

  test("resends once a query that a closing connection lost", async () => {
    const seen = [];
    using server = await tcpServer((socket) => {
      let served = 0;
      readFrames(socket, (bytes) => {
        const request = readRequest(bytes);
        seen.push(request.name);
        if (served++ > 0 || request.name === "fatal.test") socket.destroy();
        else socket.write(framed(encodeReply(request, answer(request))));
      });
    });
    using plain = client("tcp", server.port);
    await plain.ask("a.test");
    await plain.ask("b.test");
    await expect(plain.ask("fatal.test")).rejects.toThrow("connection");
    expect(seen).toEqual(["a.test", "b.test", "b.test", "fatal.test", "fatal.test"]);
  });

  test("leaves a silent connection by half the timeout, and lets its queries finish", async () => {
    const late = Promise.withResolvers();
    using mock = await mockUpstream((request) => (request.name === "slow.test" ? late.promise : answer(request)));
    using plain = client("tcp", mock.port);
    await plain.ask("a.test");
    const slow = plain.ask("slow.test", 60_000);
    const hasty = plain.ask("slow.test", 200).catch(() => {});
    plain.clock.advance(0.1);
    await plain.ask("b.test");
    expect(ports(mock).size).toBe(2);
    late.resolve({ answers: [a("slow.test")] });
    expect((await slow).data).toEqual(["192.0.2.1"]);
    await hasty;
  });

  test("refuses queries past its bound when the server does not read", async () => {
    using server = await tcpServer((socket) => socket.pause());
    using plain = client("tcp", server.port);
    const message = query("a.test");
    for (let sent = 0; sent < 8192; sent++) plain.transport.exchange(message, 60_000).catch(() => {});
    await expect(plain.ask("a.test", 60_000)).rejects.toThrow("too many queries");
  });
});

test("keeps its connection to a server whose replies take over half of the timeout", async () => {
  using mock = await mockUpstream((request) => (plain.clock.advance(1), answer(request)));
  using plain = client("tcp", mock.port);
  await plain.ask("first.test");
  mock.script = answer;
  const slow = plain.ask("slow.test", 2000).catch(() => {});
  plain.clock.advance(0.85);
  await Promise.all([slow, plain.ask("next.test")]);
  expect(ports(mock).size).toBe(1);
});

test.each(["udp", "tcp"])("once closed, %s opens no socket for a query that is tried again", async (protocol) => {
  using upstream = await mockUpstream();
  using plain = client(protocol, upstream.port);
  plain.transport.close();
  expect(await plain.ask("late.test").catch(({ message }) => message)).toBe("the transport was closed");
  expect(upstream.requests).toBeEmpty();
});
