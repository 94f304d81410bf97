/** The limits of the DoH listener. docs/reference/limits.md lists them. */
import { expect, test } from "bun:test";
import { once } from "node:events";
import http2 from "node:http2";
import net from "node:net";
import { query, times } from "../support/dns.ts";
import { DNS_MESSAGE } from "../support/doh-client.ts";
import { eventually } from "../support/harness.ts";
import { gated, mockUpstream } from "../support/mock-upstream.ts";
import { resolverWith, startBinary } from "../support/resolver.ts";
import { closedAmong, connectMany, withDescriptors } from "./clients.ts";

const DOH = "listen_addresses = []\n[local_doh]\nlisten_addresses = ['127.0.0.1:$PORT']\ntls = false";
const POST = { ":method": "POST", ":path": "/dns-query", "content-type": DNS_MESSAGE };
const pathFor = (name) => `/dns-query?dns=${query(name).toString("base64url")}`;

async function connectHttp2(port, from = undefined) {
  const createConnection = () => net.connect({ port, host: "127.0.0.1", localAddress: from });
  const session = http2.connect(`http://127.0.0.1:${port}`, { createConnection }).on("error", () => {});
  await once(session, "remoteSettings");
  const request = (headers) => {
    const stream = session.request(headers).on("error", () => {});
    const status = new Promise((done) => stream.on("response", (reply) => done(reply[":status"])));
    return { stream: stream.resume(), status };
  };
  return {
    session,
    request,
    /** POSTs with no body yet. It returns once the server has read their headers. */
    async begin(count) {
      const uploads = times(count, () => request(POST));
      // A ping may overtake frames that are still queued, but not a second time.
      for (const _ of [1, 2]) await new Promise((done) => session.ping(done));
      return uploads;
    },
    [Symbol.dispose]: () => session.destroy(),
  };
}

function finish({ stream, status }) {
  stream.end(query("localhost"));
  return status;
}

test("connections may take a quarter of the descriptor limit, and the one past that is closed", async () => {
  using upstream = await mockUpstream();
  await using resolver = await startBinary(`max_clients = 1000\n${DOH}`, [upstream], { wrap: withDescriptors(200) });
  using clients = await connectMany(51, resolver.port);
  await resolver.logged(/over 50 DoH connections/);
  await eventually(() => expect(closedAmong(clients)).toBe(1));
});

test("a body may take until tcp_idle_timeout, and no longer", async () => {
  await using resolver = await resolverWith(undefined, `tcp_idle_timeout = 200\n${DOH}`);
  using client = await connectHttp2(resolver.port);
  const [older] = await client.begin(1);
  resolver.clock.advance(10);
  const [newer] = await client.begin(1);
  resolver.clock.advance(190);
  expect(await older.status).toBe(408);
  expect(await finish(newer)).toBe(200);
});

test("a client's 257th unfinished body gets 429", async () => {
  await using resolver = await resolverWith(undefined, DOH);
  using one = await connectHttp2(resolver.port);
  using another = await connectHttp2(resolver.port);
  await one.begin(255);
  const [last, past] = await another.begin(2);
  expect(await past.status).toBe(429);
  expect(await finish(last)).toBe(200);
});

test("the 1,025th unfinished body of all clients costs the oldest a 408", async () => {
  await using resolver = await resolverWith(undefined, DOH);
  using held = new DisposableStack();
  const uploads = [];
  for (let n = 1; n <= 5; n++) {
    const client = held.use(await connectHttp2(resolver.port, `127.0.0.${n}`));
    uploads.push(...(await client.begin(205)));
  }
  const [oldest, ...rest] = uploads;
  expect(await oldest.status).toBe(408);
  expect(new Set(await Promise.all(rest.map(finish)))).toEqual(new Set([200]));
});

test("the 257th stream of an HTTP/2 connection waits its turn", async () => {
  const script = gated();
  await using resolver = await resolverWith(script, `max_clients = 1000\ntimeout = 20000\n${DOH}`);
  using client = await connectHttp2(resolver.port);
  expect(client.session.remoteSettings.maxConcurrentStreams).toBe(256);
  const requests = times(257, (n) => client.request({ ":path": pathFor(`n${n}.test`) }));
  await eventually(() => expect(new Set(resolver.upstream.requests.map(({ name }) => name)).size).toBe(256));
  expect(resolver.upstream.count("n256.test")).toBe(0);
  script.open();
  expect(new Set(await Promise.all(requests.map(({ status }) => status)))).toEqual(new Set([200]));
});

async function http1WithHeadersOf(port, bytes) {
  const socket = net.connect(port, "127.0.0.1").on("error", () => {});
  socket.write(`${`GET ${pathFor("localhost")} HTTP/1.1\r\nHost: a\r\nX: `.padEnd(bytes - 4, "x")}\r\n\r\n`);
  const [reply] = await once(socket, "data").finally(() => socket.destroy());
  return Number(String(reply).split(" ")[1]);
}

test("HTTP/1.1 headers past 16 KiB get 431", async () => {
  await using resolver = await resolverWith(undefined, DOH);
  expect(await http1WithHeadersOf(resolver.port, 16_384)).toBe(200);
  expect(await http1WithHeadersOf(resolver.port, 16_385)).toBe(431);
});

test("HTTP/2 headers past 16 KiB get 431", async () => {
  await using resolver = await resolverWith(undefined, DOH);
  using client = await connectHttp2(resolver.port);
  const fields = { ":method": "GET", ":scheme": "http", ":authority": "a", ":path": pathFor("localhost"), x: "" };
  const statusFor = (bytes, overhead) => {
    const used = Object.entries(fields).reduce((sum, [name, value]) => sum + name.length + value.length + overhead, 0);
    return client.request({ ...fields, x: "x".repeat(bytes - used) }).status;
  };
  // RFC 9113 §6.5.2 adds 32 bytes for each field. Bun adds fewer, so the edge lies between these two.
  expect(await statusFor(16_384, 32)).toBe(200);
  expect(await statusFor(16_385, 0)).toBe(431);
});
