import { describe, expect, test } from "bun:test";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import http2 from "node:http2";
import net from "node:net";
import tls from "node:tls";
import * as fc from "fast-check";
import { listenHttps } from "../../src/listeners/https/listen.ts";
import { MAX_UPLOADS_PER_CLIENT } from "../../src/listeners/https/uploads.ts";
import { Answer, DROPPED, Source } from "../../src/query/answer.ts";
import { Clock } from "../../src/system/clock.ts";
import { formatAddress, parseNetwork } from "../../src/wire/address.ts";
import { issueCertificate, testCertificates } from "../support/certificates.ts";
import { decode, query, times } from "../support/dns.ts";
import { askDoh, DNS_MESSAGE, sendDoh } from "../support/doh-client.ts";
import { eventually, freePort, lacks, run } from "../support/harness.ts";
import { a, gated, NXDOMAIN, SERVFAIL, soa, texts } from "../support/mock-upstream.ts";
import { resolverWith } from "../support/resolver.ts";

const PROTOCOLS = ["http1.1", "http2", "http3"];
const { ca, cert, key, issuer } = testCertificates();

async function dohResolver(script = undefined, toml = "") {
  const doh = await freePort();
  const settings = `listen_addresses = ['127.0.0.1:${doh}']\ncert_file = 'pair.pem'\nhttp3 = true`;
  const config = `listen_addresses = ['127.0.0.1:$PORT']\n${toml}\n[local_doh]\n${settings}`;
  return { ...(await resolverWith(script, config, { files: { "pair.pem": cert + key, "ca.pem": ca } })), doh };
}

/** The listener alone, before a pipeline that echoes each query and notes who asked. */
async function bareListener({ trusted = [], secure = true, host = "127.0.0.1", path = "/dns-query" } = {}) {
  const port = await freePort();
  const seen = [];
  const resolve = ({ client, clientId, protocol, packet }) => {
    seen.push({ client: formatAddress(client), clientId, protocol });
    return Answer.of(packet.message, Source.Local);
  };
  const local_doh = { path, http3: true, trusted_proxies: trusted.map(parseNetwork) };
  const config = { tcp_idle_timeout: 10, timeout: 5000, local_doh };
  const context = { pipeline: { resolve }, config, clock: new Clock(), log: console };
  const listener = listenHttps({ host, port }, secure ? { cert, key } : undefined, context);
  const ask = (options = {}, message = query("a.example")) => askDoh(port, message, { tls: secure, host, ...options });
  return { port, seen, context, listener, ask, [Symbol.dispose]: () => listener.close() };
}

function connectHttp2(port, from = undefined) {
  const createConnection = () => net.connect({ port, host: "127.0.0.1", localAddress: from });
  const session = http2.connect(`http://127.0.0.1:${port}`, { createConnection }).on("error", () => {});
  const post = (headers = {}) => {
    const stream = session.request({
      ":method": "POST",
      ":path": "/dns-query",
      "content-type": DNS_MESSAGE,
      ...headers,
    });
    const status = new Promise((done) => stream.on("response", (reply) => done(reply[":status"])));
    return { stream: stream.on("error", () => {}).resume(), status };
  };
  const ping = () =>
    new Promise((done) =>
      session.connecting ? session.once("connect", () => session.ping(done)) : session.ping(done),
    );
  return { post, ping, [Symbol.dispose]: () => session.destroy() };
}

/** The status that answers these bytes of plain HTTP/1. */
function statusOf(port, text) {
  const socket = net.connect(port, "127.0.0.1", () => socket.write(text));
  const status = new Promise((done, fail) =>
    socket.on("error", fail).once("data", (bytes) => done(Number(String(bytes).split(" ")[1]))),
  );
  return status.finally(() => socket.destroy());
}

function servedName(port) {
  const socket = tls.connect({ port, host: "127.0.0.1", ca });
  const name = new Promise((done, fail) =>
    socket.on("error", fail).on("secureConnect", () => done(socket.getPeerCertificate().subject.CN)),
  );
  return name.finally(() => socket.destroy());
}

describe.each(PROTOCOLS)("%s", (protocol) => {
  test("answers misses and hits by GET and POST, each with its own reply, on several workers", async () => {
    await using resolver = await dohResolver(undefined, "workers = 2");
    for (const method of ["GET", "POST", "GET"]) {
      const ask = async (n) => {
        const message = query(`n${n}.example`);
        const { bytes, headers } = await askDoh(resolver.doh, message, { protocol, method });
        expect(decode(bytes)).toMatchObject({ id: message.readUInt16BE(0), answers: [{ name: `n${n}.example` }] });
        expect(headers.get("content-type")).toBe(DNS_MESSAGE);
        if (protocol !== "http3") expect(headers.get("alt-svc")).toContain(`h3=":${resolver.doh}"`);
      };
      await Promise.all(times(12, ask));
    }
    expect(resolver.upstream.count("n0.example")).toBe(1);
  });

  test("refuses with the right status", async () => {
    using door = await bareListener();
    const message = query("a.example");
    const get = (path) => ({ method: "GET", path });
    const cases = [
      [404, { path: "/" }, message],
      [404, { path: "/dns-queryx" }, message],
      [404, { path: "/dns-query/a/b" }, message],
      [405, { method: "PUT" }, message],
      [415, { headers: { "content-type": "text/plain" } }, message],
      [413, {}, Buffer.alloc(65_536)],
      [414, { method: "GET" }, Buffer.alloc(6200)],
      [400, {}, Buffer.alloc(0)],
      [400, {}, Buffer.alloc(11)],
      [400, get("/dns-query")],
      [400, get("/dns-query?dns=")],
      [400, get(`/dns-query?xdns=${"A".repeat(40)}`)],
      [400, get(`/dns-query?dns=${"A".repeat(40)}*A`)],
      [400, get(`/dns-query?dns=${"A".repeat(41)}`)],
      [200, get(`/dns-query?ct&dns=${"A".repeat(42)}==&x=1`)],
      [200, { headers: { "content-type": "Application/DNS-Message; x=y" } }, message],
      [200, {}, Buffer.alloc(65_535)],
    ];
    for (const [status, options, body] of cases) {
      const response = await askDoh(door.port, body, { protocol, ...options });
      expect([options, response.status]).toEqual([options, status]);
      if (status === 405) expect(response.headers.get("allow")).toBe("GET, POST");
    }
    door.context.pipeline = { resolve: () => DROPPED };
    expect((await door.ask({ protocol })).status).toBe(403);
    door.context.pipeline = { resolve: async () => DROPPED };
    expect((await door.ask({ protocol })).status).toBe(403);
  });

  test("refuses a streamed body that grows too large", async () => {
    using door = await bareListener();
    const body = ReadableStream.from(times(5, () => new Uint8Array(16_000)));
    expect((await door.ask({ protocol }, body)).status).toBe(413);
    expect(door.seen).toEqual([]);
  });

  test("close lets a request in flight finish", async () => {
    using door = await bareListener();
    const asked = Promise.withResolvers();
    const answer = Promise.withResolvers();
    door.context.pipeline = { resolve: () => (asked.resolve(), answer.promise) };
    const response = door.ask({ protocol });
    await asked.promise;
    door.listener.close();
    answer.resolve(Answer.of(query("a.example"), Source.Local));
    expect((await response).status).toBe(200);
  });

  test("a renewal loses no query that arrived, and no busy TCP client asks more than twice", async () => {
    const held = gated();
    const script = (request) => (request.name === "held.example" ? held(request) : { answers: [a(request.name)] });
    // QUIC packets are shared out anew when a server joins the port, which delays handshakes by seconds.
    const clients = protocol === "http3" ? 0 : 4;
    await using resolver = await dohResolver(script, "workers = 2\ntimeout = 20000");
    const renewed = issueCertificate("Renewed", { issuer, names: "IP:127.0.0.1" });
    const waiting = sendDoh(resolver.doh, query("held.example"), { protocol, wait: 20_000 });
    await eventually(() => expect(resolver.upstream.count("held.example")).toBeGreaterThan(0));
    let done = false;
    const load = times(clients, async () => {
      using session = new Bun.FetchSession();
      const ask = () => askDoh(resolver.doh, query("a.example"), { protocol, session });
      // A handshake with a server at the moment that it stops is reset.
      for (let left = 20_000; left > 0 && !done; left--) expect((await ask().catch(ask)).status).toBe(200);
    });
    writeFileSync(resolver.folder.path("pair.pem"), renewed.cert + renewed.key);
    await resolver.service.reload();
    const names = () => Promise.all(times(16, () => servedName(resolver.doh)));
    await eventually(async () => expect(new Set(await names())).toEqual(new Set(["Renewed"])));
    held.open();
    done = true;
    await Promise.all(load);
    expect(decode(await waiting).data).toEqual(["192.0.2.1"]);
  });
});

test("a replaced server still answers its clients, and asks them to reconnect", async () => {
  using door = await bareListener();
  const session = http2.connect(`https://127.0.0.1:${door.port}`, { ca });
  const socket = tls.connect({ port: door.port, host: "127.0.0.1", ca });
  const path = `/dns-query?dns=${"A".repeat(16)}`;
  const overHttp2 = async () => (await once(session.request({ ":path": path }).resume(), "response"))[0][":status"];
  const overHttp1 = async () => {
    socket.write(`GET ${path} HTTP/1.1\r\nHost: a\r\n\r\n`);
    return String((await once(socket, "data"))[0]);
  };
  await Promise.all([overHttp1(), overHttp2()]);
  const closed = [once(session, "close"), once(socket, "close")];
  await door.listener.renew({ cert, key });
  expect(await overHttp1()).toMatch(/^HTTP\/1.1 200[^]*connection: close/i);
  expect(await overHttp2()).toBe(200);
  door.context.clock.advance(2);
  door.listener.maintain();
  await Promise.all(closed);
});

test("replies are private to their client, and max-age is the least TTL left, or what the SOA allows", async () => {
  const replies = {
    "two.example": {
      answers: [{ name: "two.example", type: "CNAME", ttl: 500, data: "b.example" }, a("b.example", "192.0.2.1", 120)],
    },
    "none.example": { rcode: NXDOMAIN, authorities: [soa("example", 300, 40)] },
    "bare.example": {},
    "broken.example": { rcode: SERVFAIL },
  };
  await using resolver = await dohResolver(({ name }) => replies[name]);
  const maxAge = async (name) =>
    Number(/^private, max-age=(\d+)$/.exec((await askDoh(resolver.doh, query(name))).headers.get("cache-control"))[1]);
  expect(await maxAge("two.example")).toBeWithin(110, 121);
  expect(await maxAge("none.example")).toBeWithin(30, 41);
  expect(await maxAge("bare.example")).toBe(0);
  expect(await maxAge("broken.example")).toBe(0);
  resolver.clock.advance(60);
  expect(await maxAge("two.example")).toBeWithin(45, 61);
});

test("a large answer comes whole", async () => {
  await using resolver = await dohResolver(({ name }) => ({ answers: texts(name, 200, 250) }));
  expect(decode(await sendDoh(resolver.doh, query("big.example", "TXT"))).answers).toHaveLength(200);
});

test("any message arrives as it was sent, by either method", async () => {
  using door = await bareListener({ secure: false });
  const property = fc.asyncProperty(
    fc.uint8Array({ minLength: 12, maxLength: 600 }),
    fc.constantFrom("GET", "POST"),
    async (message, method) => {
      expect((await door.ask({ method }, message)).bytes).toEqual(Buffer.from(message));
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 60 });
});

test("the client ID is in the path, or else in the host name", async () => {
  using door = await bareListener();
  const idOf = async (options) => (await door.ask(options), door.seen.pop().clientId);
  const headers = { host: "Tablet.dns.test" };
  const named = { headers, serverName: "dns.test" };
  for (const protocol of PROTOCOLS) {
    expect(await idOf({ protocol, path: "/dns-query/Phone", ...named })).toBe("phone");
    expect(await idOf({ protocol, ...named })).toBe("tablet");
    expect(await idOf({ protocol })).toBeUndefined();
  }
  using root = await bareListener({ path: "/", secure: false });
  await root.ask({ path: "/phone", method: "GET" });
  expect(await statusOf(root.port, `GET /?dns=${"A".repeat(16)} HTTP/1.0\r\n\r\n`)).toBe(200);
  expect(root.seen.map(({ clientId }) => clientId)).toEqual(["phone", undefined]);
});

describe("X-Forwarded-For", () => {
  const forwarded = (value) => ({ headers: { "x-forwarded-for": value } });

  test("is ignored from anyone else", async () => {
    using door = await bareListener({ trusted: ["10.0.0.0/8"] });
    await door.ask(forwarded("198.51.100.1"));
    expect(door.seen).toMatchObject([{ client: "127.0.0.1", protocol: "https" }]);
  });

  test.each([
    ["198.51.100.1", "198.51.100.1"],
    ["10.0.0.9, 198.51.100.1 ,10.0.0.1", "198.51.100.1"],
    ["nonsense, 198.51.100.1:4711", "198.51.100.1"],
    ["[2001:db8::1]:4711", "2001:db8::1"],
    ["10.0.0.2, 10.0.0.1", "10.0.0.2"],
    ["unknown", undefined],
    ["198.51.100.1, 300.1.1.1, 10.0.0.1", undefined],
    ["198.51.100.1,", undefined],
    ["", undefined],
  ])("%p names %p", async (value, client) => {
    using door = await bareListener({ trusted: ["127.0.0.1", "10.0.0.0/8"] });
    for (const protocol of PROTOCOLS) {
      const { status } = await door.ask({ protocol, ...forwarded(value) });
      expect([protocol, status, door.seen.pop()?.client]).toEqual([protocol, client ? 200 : 400, client]);
    }
  });

  test("the last of several headers counts", async () => {
    using door = await bareListener({ trusted: ["127.0.0.1"], secure: false });
    const headers = "Host: a\r\nX-Forwarded-For: 10.0.0.1\r\nX-Forwarded-For: 198.51.100.1";
    await statusOf(door.port, `GET /dns-query?dns=${"A".repeat(16)} HTTP/1.1\r\n${headers}\r\n\r\n`);
    using proxy = connectHttp2(door.port);
    const { stream, status } = proxy.post({ "x-forwarded-for": ["10.0.0.1", "198.51.100.1"] });
    stream.end(query("a.example"));
    await status;
    expect(door.seen.map(({ client }) => client)).toEqual(["198.51.100.1", "198.51.100.1"]);
  });
});

test("slow bodies cost only their sender, and time out", async () => {
  using door = await bareListener({ secure: false });
  using slow = connectHttp2(door.port, "127.0.0.2");
  using again = connectHttp2(door.port, "127.0.0.2");
  const uploads = times(MAX_UPLOADS_PER_CLIENT, () => slow.post());
  const askAgain = () => {
    const { stream, status } = again.post();
    stream.end(query("a.example"));
    return status;
  };
  await eventually(async () => expect(await askAgain()).toBe(429));
  expect((await door.ask()).status).toBe(200);

  door.context.clock.advance(6);
  for (const { stream } of uploads) stream.write("x");
  await slow.ping();
  door.context.clock.advance(6);
  door.listener.maintain();
  expect(new Set(await Promise.all(uploads.map(({ status }) => status)))).toEqual(new Set([408]));
  expect(await askAgain()).toBe(200);
});

test("a fault gives a bare 500", async () => {
  using door = await bareListener();
  const logged = [];
  door.context.log = { error: (message) => logged.push(message) };
  door.context.pipeline = { resolve: () => JSON.parse("secret") };
  for (const method of ["GET", "POST"])
    expect(await door.ask({ method })).toMatchObject({ status: 500, bytes: Buffer.alloc(0) });
  expect(logged).toHaveLength(2);
});

test("a renewal that fails leaves the old certificate in service", async () => {
  using door = await bareListener();
  await expect(Promise.try(() => door.listener.renew({ cert: "damaged", key }))).rejects.toThrow();
  expect(await servedName(door.port)).toBe("Test server");
});

test("listens on IPv6", async () => {
  using door = await bareListener({ host: "::1" });
  for (const protocol of PROTOCOLS) await door.ask({ protocol });
  expect(door.seen.map(({ client }) => client)).toEqual(["::1", "::1", "::1"]);
});

describe.skipIf(lacks("kdig"))("kdig", () => {
  test.each(["+https", "+https-get"])("%s", async (method) => {
    await using resolver = await dohResolver();
    const trust = [`+tls-ca=${resolver.folder.path("ca.pem")}`, "+tls-hostname=dns.test"];
    const { stdout } = await run(["kdig", "@127.0.0.1", "-p", String(resolver.doh), ...trust, method, "a.example"]);
    expect(stdout).toContain(method === "+https" ? "HTTP/2-POST" : "HTTP/2-GET");
    expect(stdout).toContain("192.0.2.1");
  });
});
