import { describe, expect, test } from "bun:test";
import { readFileSync, statSync } from "node:fs";
import net from "node:net";
import { Log } from "../../src/observe/log.ts";
import { Clock } from "../../src/system/clock.ts";
import { transportFor } from "../../src/upstreams/connect.ts";
import { offersHttp3 } from "../../src/upstreams/doh/alt-svc.ts";
import { dialVia } from "../../src/upstreams/net/proxy.ts";
import { encodeQuery } from "../../src/wire/edns.ts";
import { nameFromText } from "../../src/wire/name.ts";
import { issueCertificate, testCertificates } from "../support/certificates.ts";
import { decode, RD, times } from "../support/dns.ts";
import { dnsdistDot, mockDot, unboundDot } from "../support/dot.ts";
import { eventually, freePort, lacks, scratchFolder } from "../support/harness.ts";
import { mockDoh } from "../support/mock-doh.ts";
import { a, gated, mockUpstream, texts } from "../support/mock-upstream.ts";
import { startPeer } from "../support/peers.ts";
import { mockProxy } from "../support/proxy.ts";

const { ca, caPin, issuer } = testCertificates();
const stranger = issueCertificate("Another CA");
const ANSWER = ["192.0.2.1"];
const login = { user: "zoë", password: "p:@ss" };
const answer = (request) => ({ answers: [a(request.name)] });
const failure = (promise) =>
  promise.then(
    () => "no failure",
    (error) => error.message,
  );

function client(protocol, port, { host = "dns.test", lookup = undefined, ...target } = {}) {
  const clock = new Clock();
  const transport = transportFor(
    { protocol, endpoint: { host, port }, address: "127.0.0.1", path: "/q", pins: [], ca, ...target },
    { name: "test", settings: { workers: 1, timeout: 8000 }, clock, log: new Log(() => {}), lookup },
  );
  const ask = async (name = "a.example", type = 1) =>
    decode(await transport.exchange(encodeQuery({ name: nameFromText(name), type, class: 1 }, RD), 8000));
  const pass = (seconds) => {
    clock.advance(seconds);
    transport.maintain();
  };
  return { ask, pass, transport, [Symbol.dispose]: () => transport.close() };
}

describe("DoT", () => {
  test("pipelines padded queries on one connection", async () => {
    const gate = gated();
    using mock = await mockDot(gate);
    using dot = client("tls", mock.port);
    const replies = Promise.all(times(20, (at) => dot.ask(`n${at}.example`)));
    await eventually(() => expect(mock.requests).toHaveLength(20));
    gate.open();
    expect((await replies).map(({ answers }) => answers[0].name)).toEqual(times(20, (at) => `n${at}.example`));
    expect(mock.sockets).toHaveLength(1);
    expect(mock.requests[0]).toMatchObject({ sni: "dns.test", alpn: "dot", bytes: { length: 128 } });
  });

  test("keeps its connection while in use, then lets it go", async () => {
    using mock = await mockDot();
    using dot = client("tls", mock.port);
    await dot.ask();
    for (let round = 1; round <= 4; round++) {
      dot.pass(11);
      await eventually(() => expect(mock.probes).toHaveLength(round));
      await dot.ask();
    }
    expect(mock.sockets).toHaveLength(1);
    dot.pass(301);
    await eventually(() => expect(mock.sockets[0].destroyed).toBe(true));
    expect((await dot.ask()).data).toEqual(ANSWER);
  });

  test("looks its host up, and moves on from an address that fails", async () => {
    using mock = await mockDot();
    using dot = client("tls", mock.port, { address: undefined, lookup: async () => ["127.0.0.2", "127.0.0.1"] });
    expect(await failure(dot.ask())).toContain("cannot connect");
    expect((await dot.ask()).data).toEqual(ANSWER);
  });

  for (const [name, start] of [
    ["dnsdist", dnsdistDot],
    ["unbound", unboundDot],
  ]) {
    test.skipIf(lacks(name))(`${name} answers many queries at once, and large ones`, async () => {
      using backend = await mockUpstream((request) =>
        request.questionType === "TXT" ? { answers: texts(request.name, 40, 60) } : answer(request),
      );
      await using peer = await start(backend.port);
      using dot = client("tls", peer.port, { pins: [caPin] });
      const replies = await Promise.all(times(100, (at) => dot.ask(`n${at}.example`)));
      expect(replies.map(({ data }) => data)).toEqual(times(100, () => ANSWER));
      expect((await dot.ask("big.example", 16)).answers).toHaveLength(40);
    });
  }
});

describe.each([
  ["tls", mockDot],
  ["https", mockDoh],
])("%s", (protocol, serve) => {
  test.each([
    [{ host: "other.test" }, /altnames/],
    [{ host: "127.0.0.3" }, /altnames/],
    [{ ca: stranger.cert }, /certificate/],
    [{ pins: [stranger.pin] }, /pins/],
  ])("sends nothing to a server that fails its proof (%#)", async (target, cause) => {
    using mock = await serve();
    using proxy = await mockProxy();
    using upstream = client(protocol, mock.port, { ...target, proxy: proxy.proxy });
    expect(await failure(upstream.ask())).toMatch(cause);
    expect(mock.requests).toEqual([]);
  });

  test("shows a client certificate", async () => {
    const { cert, key } = issueCertificate("Client", { issuer, names: "DNS:client.test" });
    using mock = await serve(answer, { ca, requestCert: true, rejectUnauthorized: true });
    using known = client(protocol, mock.port, { identity: { cert, key } });
    using unknown = client(protocol, mock.port);
    expect((await known.ask()).data).toEqual(ANSWER);
    expect(await failure(unknown.ask())).not.toBe("no failure");
  });

  test.each(["socks5", "http"])("leaves the name to a %s proxy, and never goes around it", async (kind) => {
    using mock = await serve();
    using proxy = await mockProxy(kind, { login });
    using upstream = client(protocol, mock.port, { address: undefined, proxy: proxy.proxy });
    expect((await upstream.ask()).data).toEqual(ANSWER);
    expect(proxy.targets).toEqual([`dns.test:${mock.port}`]);
    proxy.close();
    using cutOff = client(protocol, mock.port, { proxy: proxy.proxy });
    expect(await failure(cutOff.ask())).toContain(`proxy 127.0.0.1:${proxy.port}`);
    expect(mock.requests).toHaveLength(1);
  });

  test.each([
    [false, "CLIENT_TRAFFIC_SECRET_0 "],
    [true, "CLIENT_RANDOM "],
  ])("logs its keys, of TLS 1.2 if it prefers RSA (%p)", async (preferRsa, label) => {
    using folder = scratchFolder();
    using mock = await serve();
    const keyLogFile = folder.path("keys");
    using upstream = client(protocol, mock.port, { tuning: { preferRsa, keyLogFile, keepAliveSeconds: 5 } });
    await upstream.ask();
    expect(readFileSync(keyLogFile, "utf8")).toContain(label);
    expect(statSync(keyLogFile).mode & 0o777).toBe(0o600);
  });
});

test("DoH resumes no session when told not to", async () => {
  using mock = await mockDoh();
  const resumed = [];
  mock.server.on("secureConnection", (socket) => resumed.push(socket.isSessionReused()));
  for (let round = 0; round < 3; round++) {
    using doh = client("https", mock.port, { tuning: { noResumption: true } });
    await doh.ask();
  }
  expect(resumed).toEqual([false, false, false]);
});

test.each([[[]], [[caPin]]])("DoH follows offers of HTTP/3 (%#)", async (pins) => {
  using mock = await mockDoh();
  using doh = client("https", mock.port, { pins });
  for (const [header, offered] of [
    ['h3=":1"', false],
    [`h2=":1", h3=":${mock.port}"; ma=60`, true],
    ["clear", false],
  ]) {
    mock.script = (request, response) => {
      response.setHeader("alt-svc", header);
      return answer(request);
    };
    await doh.ask();
    expect(doh.transport.offersHttp3).toBe(offered);
  }
  expect(offersHttp3('h3="other.test:443", h3-29=":443"', { host: "dns.test", port: 443 })).toBe(false);
});

describe.each(["socks5", "http"])("a %s proxy", (protocol) => {
  const dial = (proxy, host, port) => dialVia(proxy, { host, port })(AbortSignal.timeout(8000));

  test.each([
    ["127.0.0.1", "127.0.0.1"],
    ["::1", "[::1]"],
  ])("carries plain TCP to %s", async (host, shown) => {
    using mock = await mockUpstream();
    using proxy = await mockProxy(protocol);
    using tcp = client("tcp", mock.port, { host, proxy: proxy.proxy });
    expect((await tcp.ask()).data).toEqual(ANSWER);
    expect(proxy.targets).toEqual([`${shown}:${mock.port}`]);
  });

  test("says why it refuses", async () => {
    using mock = await mockProxy(protocol, { login });
    const port = await freePort();
    for (const wrong of [undefined, { ...login, password: "x" }]) {
      expect(await failure(dial({ ...mock.proxy, login: wrong }, "127.0.0.1", port))).toContain("password");
    }
    expect(await failure(dial(mock.proxy, "127.0.0.1", port))).toMatch(/connection refused|status 502/);
  });

  test.each(["", "\x05", "SSH-2.0\r\n\r\n", "x".repeat(100_000)])(
    "that talks nonsense is given up (%#)",
    async (reply) => {
      const server = net.createServer((socket) => socket.on("error", () => {}).once("data", () => socket.end(reply)));
      await new Promise((done) => server.listen(0, "127.0.0.1", done));
      const endpoint = { host: "127.0.0.1", port: server.address().port };
      expect(await failure(dial({ protocol, endpoint }, "127.0.0.1", 1))).toMatch(/closed|does not speak|is over/);
      server.close();
    },
  );

  const program = protocol === "socks5" ? "microsocks" : "tinyproxy";
  test.skipIf(lacks(program))(`is understood by ${program}`, async () => {
    using mock = await mockDot();
    const port = await freePort();
    const files = { conf: `Listen 127.0.0.1\nPort ${port}\nBasicAuth me secret\n` };
    const flags = protocol === "socks5" ? `-i 127.0.0.1 -p ${port} -u me -P secret` : "-d -c conf";
    await using peer = await startPeer(port, files, () => [program, ...flags.split(" ")]);
    const proxy = {
      protocol,
      endpoint: { host: "127.0.0.1", port: peer.port },
      login: { user: "me", password: "secret" },
    };
    using dot = client("tls", mock.port, { proxy });
    expect((await dot.ask()).data).toEqual(ANSWER);
  });
});
