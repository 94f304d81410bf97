/** What kept connections do about slow names, servers that close them, and servers that ask for a pause. */
import { describe, expect, test } from "bun:test";
import { Log } from "../../src/observe/log.ts";
import { Clock } from "../../src/system/clock.ts";
import { transportFor } from "../../src/upstreams/connect.ts";
import { Throttled } from "../../src/upstreams/transport.ts";
import { encodeQuery } from "../../src/wire/edns.ts";
import { nameFromText } from "../../src/wire/name.ts";
import { outcomeOf, secureTarget, tally } from "../limits/upstream-clients.ts";
import { issueCertificate, testCertificates } from "../support/certificates.ts";
import { decode, RD, times } from "../support/dns.ts";
import { dnsdistDot, mockDot } from "../support/dot.ts";
import { eventually, freePort, lacks } from "../support/harness.ts";
import { dnsdistDoh, mockDoh } from "../support/mock-doh.ts";
import { mockDoh3, mockDoq } from "../support/mock-quic.ts";
import { a, gated, mockUpstream } from "../support/mock-upstream.ts";
import { quicHello } from "../support/quic-hello.ts";
import { tcpRelay } from "../support/relay.ts";
import { startResolver } from "../support/resolver.ts";

const { ca, caPin, issuer } = testCertificates();
const answer = ({ name }) => ({ answers: [a(name)] });
const unlessSlow = (request) => (request.name.startsWith("slow") ? undefined : answer(request));
const wire = (name) => encodeQuery({ name: nameFromText(name), type: 1, class: 1 }, RD);

/** Its clock stands still until it is moved, so that what is answered shows what no waiting was needed for. */
function client(protocol, port, more = {}) {
  let now = 0;
  const clock = Object.assign(new Clock(), { now: () => now, wall: () => Date.UTC(2030, 0, 1) + now });
  const context = { name: "test", settings: { workers: 1 }, clock, log: new Log(() => {}) };
  const transport = transportFor(secureTarget(protocol, port, more), context);
  const ask = async (name = "a.test") => decode(await transport.exchange(wire(name), 20_000));
  const pass = (ms) => {
    now += ms;
    transport.maintain();
  };
  return { transport, ask, pass, [Symbol.dispose]: () => transport.close() };
}

function resolverFor(url, toml = "") {
  const server = `server_names = ['only']\n[static.only]\nurl = '${url}'\nca_file = 'ca.pem'`;
  return startResolver(`${toml}\n${server}`, [], { files: { "ca.pem": ca } });
}

describe.skipIf(lacks("dnsdist"))("dnsdist, which answers DoT in order", () => {
  test.each([1, 3])("answers a name behind %d slow ones after 300 ms", async (count) => {
    using backend = await mockUpstream(unlessSlow);
    await using peer = await dnsdistDot(backend.port);
    using dot = client("tls", peer.port);
    await dot.ask();
    times(count, (n) => outcomeOf(dot.ask(`slow${n}.test`)));
    const healthy = outcomeOf(dot.ask("healthy.test"));
    await eventually(() => expect(backend.count("slow0.test")).toBe(1));
    expect(backend.count("healthy.test")).toBe(0);
    dot.pass(300);
    expect(await healthy).toBe("NOERROR");
  });

  test("stays up, and answers the others, while one name times out", async () => {
    using backend = await mockUpstream(unlessSlow);
    await using peer = await dnsdistDot(backend.port);
    await using resolver = await resolverFor(`tls://127.0.0.1:${peer.port}`, "timeout = 3000");
    await resolver.ask("first.example.com");
    let isWaiting = true;
    const slow = resolver.ask("slow.example.com").finally(() => (isWaiting = false));
    const healthy = [];
    for (let n = 0; n < 10; n++) healthy.push(await resolver.ask(`n${n}.example.com`));
    expect([isWaiting, ...healthy.map(({ rcode }) => rcode)]).toEqual([true, ...times(10, () => "NOERROR")]);
    expect((await slow).rcode).toBe("SERVFAIL");
    expect((await resolver.ask("last.example.com")).rcode).toBe("NOERROR");
    expect(resolver.logs.join("\n")).not.toContain("is down");
    expect(backend.count("slow.example.com")).toBeLessThanOrEqual(2);
  });
});

describe.each([
  ["DoT", "tls", mockDot, {}],
  ["DoH", "https", mockDoh, {}],
  ["pinned DoH", "https", mockDoh, { pins: [caPin] }],
])("a repeat over %s", (_, protocol, serve, more) => {
  test("takes a new connection once the old one is overdue, and only once", async () => {
    using mock = await serve();
    using relay = await tcpRelay(mock.port);
    using dns = client(protocol, relay.port, more);
    await dns.ask();
    relay.blackHole();
    const { promise, resolve, reject } = Promise.withResolvers();
    const pending = dns.transport.send({ query: wire("b.test"), timeoutMs: 5000, succeed: resolve, fail: reject });
    for (const ms of [299, 1, 0]) {
      dns.pass(ms);
      pending.repeat();
    }
    await promise;
    expect(mock.requests.map(({ name }) => name)).toEqual(["a.test", "b.test"]);
  });
});

describe("750 unanswered names do not hold up another", () => {
  async function expectAnswer(dns, server) {
    await dns.ask();
    for (let round = 1; round <= 15; round++) {
      times(50, (n) => outcomeOf(dns.ask(`slow${round}-${n}.test`)));
      expect(await outcomeOf(dns.ask())).toBe("NOERROR");
    }
    await eventually(() => expect(server.requests.length).toBeGreaterThanOrEqual(750));
  }

  test.skipIf(lacks("dnsdist")).each([[[]], [[caPin]]])("at dnsdist, over DoH (%#)", async (pins) => {
    using backend = await mockUpstream(unlessSlow);
    await using peer = await dnsdistDoh(backend.port);
    using doh = client("https", peer.port, { pins });
    await expectAnswer(doh, backend);
  });

  test("over DoQ", async () => {
    using server = await mockDoq(unlessSlow);
    using doq = client("quic", server.port);
    await expectAnswer(doq, server);
  });
});

describe("a DoQ server that closes its connection every 100 streams", () => {
  test.each([
    ["at once", (session) => session.destroy(undefined, { type: "application", code: 0n })],
    ["with an error", (session) => session.destroy(undefined, { type: "application", code: 4n })],
    ["gracefully", (session) => void session.close().catch(() => {})],
  ])("%s loses no query", async (_, close) => {
    const streams = new Map();
    using server = await mockDoq((request, { session }) => {
      streams.set(request.connection, (streams.get(request.connection) ?? 0) + 1);
      if (streams.get(request.connection) === 100) close(session);
      return answer(request);
    });
    await using resolver = await resolverFor(`quic://127.0.0.1:${server.port}`);
    const rcodes = new Set();
    const keepAsking = async (lane) => {
      for (let n = 0; n < 20; n++) rcodes.add((await resolver.ask(`n${lane}-${n}.example.com`)).rcode);
    };
    await Promise.all(times(60, keepAsking));
    expect([...rcodes]).toEqual(["NOERROR"]);
    expect(server.sessions.length).toBeGreaterThan(10);
  });
});

describe("a DoQ server's name", () => {
  const at = (host, port) => client("quic", port, { endpoint: { host, port } });

  test.each([
    ["dns.test", "dns.test"],
    ["127.0.0.1", "1.0.0.127.in-addr.arpa"],
    ["::1", `1${".0".repeat(31)}.ip6.arpa`],
  ])("is sent for %s as %s", async (host, sent) => {
    using server = await quicHello();
    using doq = at(host, server.port);
    void outcomeOf(doq.ask());
    expect(await server.serverName).toBe(sent);
  });

  test.each([
    [{ issuer, names: "IP:127.0.0.1" }, /^NOERROR$/],
    [{ issuer, names: "IP:127.0.0.2" }, /is not for/],
    [{ issuer, names: "DNS:1.0.0.127.in-addr.arpa" }, /is not for/],
    [{ issuer: issueCertificate("Another CA"), names: "IP:127.0.0.1" }, /not trusted/],
  ])("is checked as an address (%#)", async (options, outcome) => {
    using server = await mockDoq(answer, { identity: issueCertificate("Server", options) });
    using doq = at("127.0.0.1", server.port);
    expect(await outcomeOf(doq.ask())).toMatch(outcome);
    expect(server.requests).toHaveLength(outcome.test("NOERROR") ? 1 : 0);
  });
});

const viaNode = (status, headers, body) => (_, response) => void response.writeHead(status, headers).end(body);
const viaBun = (status, headers, body) => () => new Response(body, { status, headers });

describe.each([
  ["fetch", "https", mockDoh, viaNode, {}],
  ["node:http2", "https", mockDoh, viaNode, { pins: [caPin] }],
  ["HTTP/1.1", "https", (script) => mockDoh(script, { http1: true }), viaNode, {}],
  ["HTTP/3", "h3", mockDoh3, viaBun, {}],
  ["HTTP/3 by preference", "https", mockDoh3, viaBun, { http3: "first" }],
])("over %s", (_, protocol, serve, respond, more) => {
  test.each([
    [429, undefined, 1000],
    [429, "30", 30_000],
    [429, "86400", 60_000],
    [429, "soon", 1000],
    [503, "Tue, 01 Jan 2030 00:00:20 GMT", 20_000],
  ])("status %d with Retry-After %p stops all requests for %d ms", async (status, retryAfter, ms) => {
    using mock = await serve(respond(status, retryAfter ? { "retry-after": retryAfter } : {}));
    using dns = client(protocol, mock.port, more);
    const failure = () => dns.ask().catch((error) => error);
    expect(await failure()).toBeInstanceOf(Throttled);
    mock.script = answer;
    dns.pass(ms - 1);
    expect(await failure()).toBeInstanceOf(Throttled);
    dns.pass(1);
    expect(await outcomeOf(dns.ask())).toBe("NOERROR");
    expect(mock.requests).toHaveLength(2);
  });

  test("a reply that is only a header is passed on, whatever its age", async () => {
    using mock = await serve(respond(200, { age: "5" }, Buffer.from("000081810000000000000000", "hex")));
    using dns = client(protocol, mock.port, more);
    expect(await outcomeOf(dns.ask())).toBe("FORMERR");
  });
});

test("queries that wait for their turn are not sent in a pause", async () => {
  const held = gated();
  using mock = await mockDoh3(async (request) => (await held(request), new Response("", { status: 429 })));
  using dns = client("h3", mock.port);
  const outcomes = tally(times(60, () => dns.ask()));
  await eventually(() => expect(mock.requests).toHaveLength(48));
  held.open();
  expect((await outcomes)["the server has asked for a pause"]).toBe(12);
  expect(mock.requests).toHaveLength(48);
});

test("100 queries to a server that says 429 make one request, and it is not taken to be down", async () => {
  using mock = await mockDoh(viaNode(429, { "retry-after": "30" }), { port: await freePort() });
  await using resolver = await resolverFor(`https://127.0.0.1:${mock.port}/dns-query`);
  for (let n = 0; n < 100; n++) expect((await resolver.ask(`n${n}.example.com`)).rcode).toBe("SERVFAIL");
  expect(mock.requests).toHaveLength(1);
  expect(resolver.logs.join("\n")).not.toContain("is down");
});
