/** The limits on DoH, HTTP/3 and DoQ upstreams, at their edge and just past it. docs/reference/limits.md lists them. */
import { expect, test } from "bun:test";
import { once } from "node:events";
import { constants } from "node:http2";
import net from "node:net";
import { DohTransport } from "../../src/upstreams/doh/transport.ts";
import { QuicTransport } from "../../src/upstreams/quic/doq.ts";
import { Http3Transport } from "../../src/upstreams/quic/http3.ts";
import { Http3Upgrade } from "../../src/upstreams/quic/upgrade.ts";
import { testCertificates } from "../support/certificates.ts";
import { query, times } from "../support/dns.ts";
import { eventually, freePort } from "../support/harness.ts";
import { mockDoh } from "../support/mock-doh.ts";
import { mockDoh3, mockDoq } from "../support/mock-quic.ts";
import { gated } from "../support/mock-upstream.ts";
import { clientOf, outcomeOf, replyOfSize, secureTarget, tally } from "./upstream-clients.ts";

const TRANSPORTS = {
  https: (target, context) => new DohTransport(target, context),
  h3: (target, context) => new Http3Transport(target, context),
  quic: (target, context) => new QuicTransport(target, context),
};
const client = (protocol, port, { workers = 1, ...target } = {}) =>
  clientOf(TRANSPORTS[protocol], secureTarget(protocol, port, target), { workers });

/** `fetch` cannot check a pin, so one sends every query over a single connection of our own. */
const pins = [testCertificates().caPin];
/** Only `fetch` sends a user agent, which is empty. */
const cameByFetch = ({ headers }) => "user-agent" in headers;

test.each([
  ["h3", mockDoh3],
  ["quic", mockDoq],
])("a reply over %s may have 65,535 bytes, and no more", async (protocol, serve) => {
  using mock = await serve((request) => replyOfSize(request, parseInt(request.name)));
  using dns = client(protocol, mock.port);
  expect((await dns.ask(query("65535.test"))).bytes).toHaveLength(65_535);
  expect(await outcomeOf(dns.ask(query("65536.test")))).toContain("over 65535 bytes");
});

test("4,096 queries may wait on a connection, and the next fails at once", async () => {
  using mock = await mockDoh(() => undefined);
  using doh = client("https", mock.port, { pins });
  const waiting = tally(times(4096, () => doh.ask()));
  expect(await outcomeOf(doh.ask())).toBe("4096 queries are already waiting");
  doh.close();
  expect(await waiting).toEqual({ "the transport is closed": 4096 });
});

test.each([
  [1, 0, 256],
  [16, 0, 16],
  [1, 1, 160],
])("with %d workers and %d HTTP/3 servers, fetch carries %d queries", async (workers, http3Servers, slots) => {
  using mock = await mockDoh();
  using stack = new DisposableStack();
  times(http3Servers, () => stack.use(client("h3", mock.port)));
  const servers = times(2, () => stack.use(client("https", mock.port, { workers })));
  const exchanges = servers.flatMap((doh, n) => times(slots - 1, () => doh.ask(query(`${n}.test`))));
  expect(await tally(exchanges)).toEqual({ NOERROR: exchanges.length });
  const fetched = mock.requests.filter(cameByFetch);
  expect(times(2, (n) => fetched.filter(({ name }) => name === `${n}.test`).length)).toEqual([slots - 1, 1]);
});

test("the 33rd query over HTTP/1.1 waits for one of 32 sockets", async () => {
  const held = gated();
  const sockets = new Set();
  using mock = await mockDoh((request, { socket }) => (sockets.add(socket), held(request)), { http1: true });
  using doh = client("https", mock.port, { pins });
  const outcomes = tally(times(33, () => doh.ask()));
  await eventually(() => expect(sockets.size).toBe(32));
  held.open();
  expect([await outcomes, sockets.size]).toEqual([{ NOERROR: 33 }, 32]);
});

test("HTTP/1.1 queries that time out, sent or waiting, give their places back", async () => {
  using mock = await mockDoh(({ name }) => (name === "a.test" ? {} : undefined), { http1: true });
  using doh = client("https", mock.port, { pins });
  await doh.ask();
  const hasty = tally(times(70, () => doh.ask(query("silent.test"), 200)));
  expect(await outcomeOf(doh.ask())).toBe("NOERROR");
  expect(await hasty).toEqual({ "no reply within 200 ms": 70 });
});

test("HTTP/1.1 queries whose handshakes stall give their places back", async () => {
  using mock = await mockDoh(undefined, { http1: true });
  const stalled = new Set();
  let stalling = false;
  await using front = net.createServer((socket) => {
    socket.on("error", () => {}).on("close", () => stalled.delete(socket));
    if (stalling) return stalled.add(socket.resume());
    socket.pipe(net.connect(mock.port, "127.0.0.1").on("error", () => {})).pipe(socket);
  });
  await once(front.listen(0, "127.0.0.1"), "listening");
  using doh = client("https", front.address().port, { pins });
  await doh.ask();
  stalling = true;
  const burst = tally(times(32, () => doh.ask(query("a.test"), 1000)));
  await eventually(() => expect(stalled.size).toBe(31));
  stalling = false;
  expect(await burst).toEqual({ NOERROR: 1, "no reply within 1000 ms": 31 });
  expect(await outcomeOf(doh.ask())).toBe("NOERROR");
  await eventually(() => expect(stalled.size).toBe(0));
});

test("HTTP/1.1 queries that cannot connect give their places back", async () => {
  using mock = await mockDoh(undefined, { http1: true });
  using doh = client("https", mock.port, { pins });
  await doh.ask();
  mock.close();
  const outcomes = await Promise.all(times(70, () => outcomeOf(doh.ask())));
  expect(outcomes.at(-1)).toContain("ECONNREFUSED");
});

test.each([
  ["node:http2", 2, { pins }],
  ["fetch", 5, {}],
])("over %s, a request that the server did not process is resent %d times", async (_, resends, target) => {
  using mock = await mockDoh(({ name }, { stream }) => {
    const tries = mock.requests.filter((request) => request.name === name).length;
    return tries > parseInt(name) ? {} : void stream.close(constants.NGHTTP2_REFUSED_STREAM);
  });
  using doh = client("https", mock.port, target);
  expect(await outcomeOf(doh.ask(query(`${resends}.test`)))).toBe("NOERROR");
  expect(await outcomeOf(doh.ask(query(`${resends + 1}.test`)))).toMatch(/refused_?stream/i);
});

test.each([
  [1, 48],
  [8, 6],
  [64, 1],
])("with %d workers, HTTP/3 carries %d requests for a server, and twice that in all", async (workers, share) => {
  using mock = await mockDoh3(gated());
  using stack = new DisposableStack();
  const outcomes = [];
  for (let n = 0; n < 3; n++) {
    const dns = stack.use(client("h3", mock.port, { workers }));
    outcomes.push(tally(times(share + 1, () => dns.ask(query(`${n}.test`)))));
    await eventually(() => expect(mock.requests.length).toBeGreaterThanOrEqual(Math.min(n + 1, 2) * share));
  }
  expect(times(3, (n) => mock.count(`${n}.test`))).toEqual([share, share, 0]);
  mock.script.open();
  expect(await Promise.all(outcomes)).toEqual(times(3, () => ({ NOERROR: share + 1 })));
});

test("a query past a server's share of HTTP/3 takes HTTP/2 if it may", async () => {
  const port = await freePort();
  using h2 = await mockDoh(undefined, { port });
  using h3 = await mockDoh3(gated(), { port });
  const open = (target, context) => new Http3Upgrade(target, context, new DohTransport(target, context));
  using dns = clientOf(open, secureTarget("https", port, { http3: "first" }), { workers: 8 });
  const held = tally(times(6, () => dns.ask()));
  await eventually(() => expect(h3.requests).toHaveLength(6));
  expect(await outcomeOf(dns.ask())).toBe("NOERROR");
  h3.script.open();
  expect([await held, h3.requests.length, h2.requests.length]).toEqual([{ NOERROR: 6 }, 6, 1]);
});
