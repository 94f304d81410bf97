import { describe, expect, test } from "bun:test";
import dgram from "node:dgram";
import { Log } from "../../src/observe/log.ts";
import { Clock } from "../../src/system/clock.ts";
import { DohTransport } from "../../src/upstreams/doh/transport.ts";
import { QuicTransport } from "../../src/upstreams/quic/doq.ts";
import { Http3Transport } from "../../src/upstreams/quic/http3.ts";
import { Http3Upgrade } from "../../src/upstreams/quic/upgrade.ts";
import { encodeQuery } from "../../src/wire/edns.ts";
import { nameFromText } from "../../src/wire/name.ts";
import { issueCertificate, testCertificates } from "../support/certificates.ts";
import { decode, framed, RD } from "../support/dns.ts";
import { eventually, freePort, lacks, ROOT, run, scratchFolder } from "../support/harness.ts";
import { mockDoh } from "../support/mock-doh.ts";
import { mockDoh3, mockDoq } from "../support/mock-quic.ts";
import { a, encodeReply, gated, texts } from "../support/mock-upstream.ts";

const { ca, caPin, issuer } = testCertificates();
const ANSWER = ["192.0.2.1"];
const answer = (request) => ({ answers: [a(request.name)] });
const times = (count, make) => Array.from({ length: count }, (_, at) => make(at));
const failure = (promise) =>
  promise.then(
    () => "no failure",
    (error) => error.message,
  );

const TRANSPORTS = {
  quic: (target, context) => new QuicTransport(target, context),
  h3: (target, context) => new Http3Transport(target, context),
  https: (target, context) => new Http3Upgrade(target, context, new DohTransport(target, context)),
};

function client(protocol, port, { host = "dns.test", ...rest } = {}) {
  const clock = new Clock();
  const target = {
    protocol,
    endpoint: { host, port },
    address: "127.0.0.1",
    path: "/dns-query",
    pins: [],
    ca,
    ...rest,
  };
  const transport = TRANSPORTS[protocol](target, {
    name: "test",
    settings: { workers: 1 },
    clock,
    log: new Log(() => {}),
  });
  const ask = async (name = "a.example", timeoutMs = 8000) => {
    const reply = await transport.exchange(encodeQuery({ name: nameFromText(name), type: 1, class: 1 }, RD), timeoutMs);
    return decode(reply).answers.map(({ data }) => data);
  };
  const pass = (seconds) => {
    clock.advance(seconds);
    transport.maintain();
  };
  return { ask, pass, clock, [Symbol.dispose]: () => transport.close() };
}

/** Passes datagrams on to `relay.to`. Changing that is a restart of which the client hears nothing. */
async function udpRelay(to) {
  const socket = dgram.createSocket("udp4").on("error", () => {});
  const outward = new Map();
  const open = (port) => {
    const back = (bytes) => outward.size > 0 && socket.send(bytes, port, "127.0.0.1");
    return dgram
      .createSocket("udp4")
      .on("error", () => {})
      .on("message", back)
      .bind(0, "127.0.0.1");
  };
  socket.on("message", (bytes, { port }) => {
    if (!outward.has(port)) outward.set(port, open(port));
    outward.get(port).send(bytes, relay.to, "127.0.0.1");
  });
  const close = () => {
    for (const each of [socket, ...outward.values()]) each.close();
    outward.clear();
  };
  const relay = { to, port: await freePort(), [Symbol.dispose]: close };
  await new Promise((done) => socket.bind(relay.port, "127.0.0.1", done));
  return relay;
}

describe.each([
  ["quic", mockDoq, { verifyClient: true, ca: Buffer.from(ca) }],
  ["h3", mockDoh3, { requestCert: true, rejectUnauthorized: true, ca }],
])("%s", (protocol, mock, demandCertificate) => {
  test("sends a padded query with ID 0", async () => {
    using server = await mock();
    using dns = client(protocol, server.port);
    expect(await dns.ask()).toEqual(ANSWER);
    expect(server.requests).toMatchObject([{ id: 0, size: 128 }]);
  });

  test("matches up more queries than there are streams or slots", async () => {
    using server = await mock(({ name }) => ({ answers: [{ name, type: "CNAME", data: name }] }));
    using dns = client(protocol, server.port);
    const names = times(600, (at) => `n${at}.example`);
    expect((await Promise.all(names.map((name) => dns.ask(name, 20_000)))).flat()).toEqual(names);
  });

  test("carries a large reply", async () => {
    using server = await mock(({ name }) => ({ answers: texts(name, 200, 250) }));
    using dns = client(protocol, server.port);
    expect(await dns.ask()).toHaveLength(200);
  });

  test("reaches an IPv6 address", async () => {
    using server = await mock(answer, { host: "::1" });
    using dns = client(protocol, server.port, { host: "::1", address: undefined });
    expect(await dns.ask()).toEqual(ANSWER);
  });

  test.each([
    ["another name", { host: "other.test" }],
    ["another address", { host: "127.0.0.9" }],
    ["another CA", { ca: issueCertificate("Another CA").cert }],
    ["the built-in roots", { ca: undefined }],
    ["a pin", { pins: [caPin] }],
  ])("sends nothing when it expects %s", async (_, target) => {
    using server = await mock();
    using trusting = client(protocol, server.port);
    await trusting.ask("trusted.example");
    using dns = client(protocol, server.port, target);
    expect(await failure(dns.ask())).toMatch(/certificate/);
    expect(server.count("a.example")).toBe(0);
  });

  test("presents a client certificate", async () => {
    using server = await mock(answer, demandCertificate);
    const { cert, key } = issueCertificate("Client", { issuer, names: "DNS:client.test" });
    using known = client(protocol, server.port, { identity: { cert, key } });
    using unknown = client(protocol, server.port);
    expect(await known.ask()).toEqual(ANSWER);
    expect(await failure(unknown.ask("a.example", 1000))).not.toBe("no failure");
    expect(server.requests).toHaveLength(1);
  });

  test("refuses a reply to another question", async () => {
    using server = await mock(() => ({ questions: [{ name: "b.example", type: "A" }] }));
    using dns = client(protocol, server.port);
    expect(await failure(dns.ask())).toMatch(/does not match/);
  });

  test("gets its streams back from queries that time out", async () => {
    using server = await mock((request) => (request.name === "lost.example" ? undefined : answer(request)));
    using dns = client(protocol, server.port);
    await dns.ask();
    const lost = await Promise.all(times(300, () => failure(dns.ask("lost.example", 300))));
    expect(new Set(lost)).toEqual(new Set(["no reply within 300 ms"]));
    expect(await dns.ask()).toEqual(ANSWER);
  });

  test("takes a new connection once the old one has been silent for 40% of a timeout", async () => {
    using old = await mock();
    using restarted = await mock();
    using relay = await udpRelay(old.port);
    using dns = client(protocol, relay.port);
    await dns.ask();
    relay.to = restarted.port;
    void failure(dns.ask("lost.example", 10_000));
    dns.clock.advance(4.1);
    expect(await dns.ask("a.example", 3000)).toEqual(ANSWER);
  });

  test("recovers from a server that stops and starts", async () => {
    using first = await mock();
    using dns = client(protocol, first.port);
    await dns.ask();
    first.close();
    expect(await failure(dns.ask("a.example", 200))).not.toBe("no failure");
    using second = await eventually(() => mock(answer, { port: first.port }));
    expect(await eventually(() => dns.ask("a.example", 1000))).toEqual(ANSWER);
    expect(second.requests).not.toBeEmpty();
  });

  test("probes a quiet connection", async () => {
    using server = await mock();
    using dns = client(protocol, server.port);
    await dns.ask();
    dns.pass(11);
    await eventually(() => expect(server.probes).toHaveLength(1));
  });

  test("fails its queries when it is closed", async () => {
    using server = await mock(() => undefined);
    const dns = client(protocol, server.port);
    const pending = failure(dns.ask());
    await eventually(() => expect(server.requests).toHaveLength(1));
    dns[Symbol.dispose]();
    expect([await pending, await failure(dns.ask())]).toEqual(times(2, () => "the transport is closed"));
  });
});

describe("DoQ", () => {
  test("keeps one connection, and closes it when it is no longer wanted", async () => {
    using server = await mockDoq();
    using dns = client("quic", server.port);
    await Promise.all(times(20, () => dns.ask()));
    await dns.ask();
    expect(server.sessions).toHaveLength(1);
    dns.pass(301);
    await eventually(() => expect(server.sessions[0].destroyed).toBe(true), 4000);
  });

  test.each([
    ["too long", () => Buffer.alloc(200_000), /over 65535/],
    ["cut short", (frame) => frame.subarray(0, -1), /not as long/],
    ["sent twice", (frame) => Buffer.concat([frame, frame]), /not as long/],
    ["one byte", () => Buffer.alloc(1), /not as long/],
  ])("refuses a reply that is %s", async (_, spoil, message) => {
    using server = await mockDoq((request, stream) => stream.setBody(spoil(framed(encodeReply(request, {})))));
    using dns = client("quic", server.port);
    expect(await failure(dns.ask())).toMatch(message);
    server.script = answer;
    expect(await dns.ask()).toEqual(ANSWER);
  });

  test.each([
    ["resets the stream", (stream) => stream.resetStream(1n)],
    ["drops the connection", (stream) => stream.session.destroy(undefined, { code: 1n, type: "application" })],
  ])("fails before the timeout when the server %s", async (_, act) => {
    using server = await mockDoq((_request, stream) => void act(stream));
    using dns = client("quic", server.port);
    expect(await failure(dns.ask())).not.toMatch(/no failure|no reply within/);
    server.script = answer;
    expect(await dns.ask()).toEqual(ANSWER);
  });

  test("loads without a warning, and lets later ones through", async () => {
    const code = `(await import("${ROOT}/src/upstreams/quic/load.ts")).loadQuic(); process.emitWarning("later")`;
    const { stderr } = await run([process.execPath, "-e", code]);
    expect(stderr).toContain("later");
    expect(stderr).not.toContain("Experimental");
  });
});

describe.skipIf(lacks("kdig"))("kdig", () => {
  test("understands the DoQ mock", async () => {
    using server = await mockDoq();
    using folder = scratchFolder({ "ca.pem": ca });
    const tls = [`+tls-ca=${folder.path("ca.pem")}`, "+tls-hostname=dns.test", "+quic"];
    const { stdout } = await run(["kdig", "@127.0.0.1", "-p", String(server.port), ...tls, "a.example"]);
    expect(stdout).toMatch(/QUIC session[^]*192\.0\.2\.1/);
  });
});

describe("HTTP/3", () => {
  test.each([
    [() => new Response(Buffer.alloc(200_000)), /over 65535/],
    [() => new Response("", { status: 503 }), /status 503/],
    [() => Response.redirect("/elsewhere", 307), /status 307/],
  ])("refuses bad response %#", async (script, message) => {
    using server = await mockDoh3(script);
    using dns = client("h3", server.port);
    expect(await failure(dns.ask())).toMatch(message);
  });

  test("a silent server does not hold up another", async () => {
    using silent = await mockDoh3(() => undefined);
    using server = await mockDoh3();
    using stuck = client("h3", silent.port);
    using dns = client("h3", server.port);
    times(400, () => failure(stuck.ask("a.example", 20_000)));
    await eventually(() => expect(silent.requests).toHaveLength(48));
    expect(await dns.ask()).toEqual(ANSWER);
  });
});

describe("preferring HTTP/3", () => {
  async function servers() {
    const port = await freePort();
    const offer = (request, response) => {
      response.setHeader("alt-svc", `h3=":${port}"`);
      return answer(request);
    };
    const h2 = await mockDoh(offer, { port });
    const h3 = await mockDoh3(answer, { port });
    const counts = () => ({ h2: h2.requests.length, h3: h3.requests.length });
    return { port, h2, h3, counts, [Symbol.dispose]: () => [h2, h3].forEach((server) => server.close()) };
  }

  test.each([
    [{ http3: "first" }, { h2: 0, h3: 2 }],
    [{ http3: "offered" }, { h2: 1, h3: 1 }],
    [
      { http3: "first", pins: [caPin] },
      { h2: 2, h3: 0 },
    ],
  ])("chooses by the target %#", async (target, counts) => {
    using both = await servers();
    using dns = client("https", both.port, target);
    expect([await dns.ask(), await dns.ask()]).toEqual([ANSWER, ANSWER]);
    expect(both.counts()).toEqual(counts);
  });

  test.each([
    ["failure", () => new Response("", { status: 500 })],
    ["silence", () => undefined],
  ])("falls back on %s, and returns after 30 minutes", async (_, script) => {
    using both = await servers();
    using dns = client("https", both.port, { http3: "first" });
    both.h3.script = script;
    expect(await dns.ask("a.example", 3000)).toEqual(ANSWER);
    both.h3.script = answer;
    dns.clock.advance(29 * 60);
    await dns.ask();
    expect(both.counts()).toEqual({ h2: 2, h3: 1 });
    dns.clock.advance(61);
    await dns.ask();
    expect(both.counts()).toEqual({ h2: 2, h3: 2 });
  });

  test("falls back when nothing listens on UDP", async () => {
    using server = await mockDoh(answer, { port: await freePort() });
    using dns = client("https", server.port, { http3: "first" });
    expect(await dns.ask("a.example", 3000)).toEqual(ANSWER);
  });

  test("still takes a late HTTP/3 reply", async () => {
    using both = await servers();
    using dns = client("https", both.port, { http3: "first" });
    both.h3.script = gated();
    both.h2.script = () => void both.h3.script.open();
    expect(await dns.ask("a.example", 3000)).toEqual(ANSWER);
  });
});
