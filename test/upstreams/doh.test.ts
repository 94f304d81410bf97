import { describe, expect, test } from "bun:test";
import { Log } from "../../src/observe/log.ts";
import { Clock } from "../../src/system/clock.ts";
import { DohTransport } from "../../src/upstreams/doh/transport.ts";
import { encodeQuery } from "../../src/wire/edns.ts";
import { nameFromText } from "../../src/wire/name.ts";
import { issueCertificate, testCertificates } from "../support/certificates.ts";
import { decode, RD, TC } from "../support/dns.ts";
import { eventually, lacks } from "../support/harness.ts";
import { dnsdistDoh, mockDoh } from "../support/mock-doh.ts";
import { a, encodeReply, mockUpstream } from "../support/mock-upstream.ts";
import { tcpRelay } from "../support/relay.ts";

const { ca, caPin, leafPin, issuer } = testCertificates();
const stranger = issueCertificate("Another CA");
const ANSWER = ["192.0.2.1"];
const answer = (request) => ({ answers: [a(request.name)] });
const times = (count, make) => Array.from({ length: count }, (_, at) => make(at));

function announceTooMuch(_, response) {
  response.writeHead(200, { "content-length": 1e9 }).write(Buffer.alloc(65_536));
}

function cutShort(request, response) {
  const hangUp = () => (response.stream ? response.stream.session.destroy() : response.destroy());
  response.write(encodeReply(request, answer(request)).subarray(0, -4), () => setImmediate(hangUp));
}

function client(port, { host = "dns.test", lookup = undefined, ...target } = {}) {
  const clock = new Clock();
  const transport = new DohTransport(
    { protocol: "https", endpoint: { host, port }, address: "127.0.0.1", path: "/dns-query", pins: [], ca, ...target },
    { name: "test", settings: { workers: 1 }, clock, log: new Log(() => {}), lookup },
  );
  const ask = async (name = "a.example", timeoutMs = 8000, type = 1) =>
    decode(await transport.exchange(encodeQuery({ name: nameFromText(name), type, class: 1 }, RD), timeoutMs));
  const pass = (seconds) => {
    clock.advance(seconds);
    transport.maintain();
  };
  return { ask, pass, clock, transport, [Symbol.dispose]: () => transport.close() };
}

const failure = (promise) =>
  promise.then(
    () => "no failure",
    (error) => error.message,
  );

async function withEnvironment(variables, action) {
  const before = { ...process.env };
  Object.assign(process.env, variables);
  try {
    await action();
  } finally {
    for (const name of Object.keys(variables)) {
      if (name in before) process.env[name] = before[name];
      else delete process.env[name];
    }
  }
}

describe.each([
  ["HTTP/2", false, []],
  ["pinned HTTP/2", false, [caPin]],
  ["HTTP/1.1", true, []],
  ["pinned HTTP/1.1", true, [caPin]],
])("%s", (_, http1, pins) => {
  const serve = (script = answer, options = {}) => mockDoh(script, { http1, ...options });
  const connect = (port, target = {}) => client(port, { pins, ...target });

  test("posts a padded query with ID 0, the server's name and nothing that identifies the client", async () => {
    using mock = await serve();
    using doh = connect(mock.port);
    expect((await doh.ask()).data).toEqual(ANSWER);
    const [{ headers, bytes, ...request }] = mock.requests;
    const httpVersion = http1 ? "1.1" : "2.0";
    expect(request).toMatchObject({ id: 0, method: "POST", url: "/dns-query", sni: "dns.test", httpVersion });
    expect(bytes.length).toBe(128);
    expect(headers[":authority"] ?? headers.host).toBe(`dns.test:${mock.port}`);
    const sent = Object.keys(headers).filter((name) => headers[name] && !/^(:|host|connection)/.test(name));
    expect(sent.sort()).toEqual(["accept", "content-length", "content-type"]);
  });

  test("verifies an IP literal as the host, not the address dialled, and sends no SNI", async () => {
    using mock = await serve();
    using bare = connect(mock.port, { host: "127.0.0.1", address: undefined });
    using six = connect(mock.port, { host: "::1" });
    using wrong = connect(mock.port, { host: "127.0.0.9" });
    await bare.ask();
    await six.ask();
    expect(await failure(wrong.ask())).toMatch(/altname/i);
    expect(mock.requests.map(({ sni }) => Boolean(sni))).toEqual([false, false]);
  });

  test.each([
    ["a wrong name", { host: "other.test" }],
    ["another CA", { ca: stranger.cert }],
    ["the built-in roots", { ca: undefined }],
  ])("sends nothing under %s, whatever the environment says", async (_, target) => {
    using mock = await serve();
    using doh = connect(mock.port, target);
    await withEnvironment({ NODE_TLS_REJECT_UNAUTHORIZED: "0" }, async () => {
      expect(await failure(doh.ask())).toMatch(/cert/i);
    });
    expect(mock.requests).toEqual([]);
  });

  test("ignores a proxy in the environment", async () => {
    using mock = await serve();
    using proxy = await tcpRelay(mock.port);
    using doh = connect(mock.port);
    const url = `http://127.0.0.1:${proxy.port}`;
    await withEnvironment({ HTTPS_PROXY: url, HTTP_PROXY: url, NO_PROXY: "", no_proxy: "" }, doh.ask);
    expect(proxy.accepted).toBe(0);
  });

  test.each([
    ["another ID", (request) => encodeReply({ ...request, id: 7 }, {}), /match/],
    ["another name", () => ({ questions: [{ name: "b.example", type: "A" }] }), /match/],
    ["another type", () => ({ questions: [{ name: "a.example", type: "MX" }] }), /match/],
    ["an empty body", () => new Uint8Array(0), /match/],
    ["a truncated reply", () => ({ flags: TC }), /truncated/],
    ["an HTTP error", (_, response) => void response.writeHead(503).end("busy"), /503/],
    ["a redirect", (_, response) => void response.writeHead(307, { location: "/moved" }).end(), /307/],
    ["a body too long, before it ends", (_, response) => void response.write(Buffer.alloc(65_536)), /over 65535/],
    ["a body announced as too long", announceTooMuch, /over 65535/],
    ["a body cut short", cutShort, /./],
    ["a reset", (_, response) => void response.destroy(), /./],
  ])("refuses %s, and carries on", async (_, script, cause) => {
    using mock = await serve(script);
    using doh = connect(mock.port);
    const message = await failure(doh.ask());
    expect(message).toMatch(cause);
    expect(message).not.toMatch(/no failure|no reply/);
    expect(mock.requests.length).toBe(1);
    mock.script = answer;
    expect((await doh.ask()).data).toEqual(ANSWER);
  });

  test("takes a reply of 65,535 bytes", async () => {
    const reply = (request, size) =>
      encodeReply(request, { answers: [{ name: ".", type: "NULL", data: Buffer.alloc(size) }] });
    using mock = await serve((request) => reply(request, 65_535 - reply(request, 0).length));
    using doh = connect(mock.port);
    expect((await doh.ask()).bytes.length).toBe(65_535);
  });

  test("turns to GET where POST is refused, and counts a cached reply's age", async () => {
    using mock = await serve((request, response) => {
      if (request.method === "POST") return void response.writeHead(405).end();
      response.setHeader("age", "100");
      return answer(request);
    });
    using doh = connect(mock.port, { path: "/q?key=1" });
    await doh.ask();
    expect((await doh.ask()).answers[0].ttl).toBe(200);
    expect(mock.requests.map(({ method }) => method)).toEqual(["POST", "GET", "GET"]);
    expect(mock.requests[1].url).toStartWith("/q?key=1&dns=");
  });

  test("gives each of 400 queries at once its own reply", async () => {
    using mock = await serve();
    using doh = connect(mock.port);
    const names = times(400, (at) => `n${at}.example`);
    const replies = await Promise.all(names.map((name) => doh.ask(name, 20_000)));
    expect(replies.map((reply) => reply.answers[0].name)).toEqual(names);
  });

  test("times out, and fails what is waiting when closed", async () => {
    using mock = await serve(() => undefined);
    using doh = connect(mock.port);
    expect(await failure(doh.ask("a.example", 50))).toMatch(/no reply within/);
    const waiting = failure(doh.ask());
    doh.transport.close();
    expect([await waiting, await failure(doh.ask())]).toEqual(times(2, () => "the transport is closed"));
  });

  describe("behind a relay", () => {
    async function warm(script = answer) {
      const mock = await serve(script);
      const relay = await tcpRelay(mock.port);
      const doh = connect(relay.port);
      await doh.ask();
      relay.accepted = 0;
      return { mock, relay, doh, [Symbol.dispose]: () => [doh, relay, mock].forEach((part) => part[Symbol.dispose]()) };
    }

    test("leaves a black-holed connection before half of the timeout has passed", async () => {
      using rig = await warm();
      rig.relay.blackHole();
      void failure(rig.doh.ask());
      rig.doh.clock.advance(3.3);
      expect((await rig.doh.ask()).data).toEqual(ANSWER);
      expect(rig.relay.accepted).toBe(1);
    });

    test.each([4, 5, 7])(
      "keeps a connection whose replies always take %d s of 8, until it is lost",
      async (seconds) => {
        using mock = await serve((request) => {
          doh.clock.advance(seconds);
          if (mock.requests.length > 1) doh.transport.maintain();
          return answer(request);
        });
        using relay = await tcpRelay(mock.port);
        using doh = connect(relay.port);
        await doh.ask();
        relay.accepted = 0;
        for (let round = 0; round < 5; round++) expect((await doh.ask()).data).toEqual(ANSWER);
        expect([relay.accepted, mock.probes.length]).toEqual([0, 0]);
        relay.blackHole();
        void failure(doh.ask());
        doh.clock.advance(8);
        expect((await doh.ask()).data).toEqual(ANSWER);
      },
    );

    test("lets go of its sockets after an outage, in a handshake or past it", async () => {
      using rig = await warm();
      rig.relay.blackHole();
      rig.relay.dark = true;
      for (let round = 0; round < 3; round++) expect(await failure(rig.doh.ask("a.example", 30))).toMatch(/no reply/);
      rig.doh.transport.close();
      // `fetch` holds an established socket for some seconds more when the peer does not answer its goodbye.
      const lingering = !http1 && pins.length === 0 ? 1 : 0;
      await eventually(() => expect(rig.relay.open()).toBeLessThanOrEqual(lingering));
    });

    test("reconnects after the connection is cut", async () => {
      using rig = await warm();
      rig.relay.cut();
      await failure(rig.doh.ask());
      expect((await rig.doh.ask()).data).toEqual(ANSWER);
    });

    test("replaces a dead idle connection within 15 s, unasked", async () => {
      using rig = await warm();
      rig.relay.blackHole();
      for (let second = 0; second < 12; second++) rig.doh.pass(1);
      await eventually(() => expect(rig.mock.probes.length).toBe(1));
      expect((await rig.doh.ask()).data).toEqual(ANSWER);
    });

    test("keeps a used connection warm, and lets an unused one close", async () => {
      using rig = await warm();
      rig.doh.pass(10);
      await eventually(() => expect(rig.mock.probes.length).toBe(1));
      expect(rig.relay.accepted).toBe(0);
      await eventually(() => {
        rig.doh.pass(301);
        expect(rig.relay.open()).toBe(0);
      });
      expect(rig.mock.probes.length).toBe(1);
    });

    test.skipIf(http1)("keeps a connection that delivers other replies while one is slow", async () => {
      using rig = await warm((request) => (request.name === "slow.example" ? undefined : answer(request)));
      void failure(rig.doh.ask("slow.example"));
      await rig.doh.ask();
      rig.doh.clock.advance(4);
      await rig.doh.ask();
      expect(rig.relay.accepted).toBe(0);
    });

    test("goes back to a connection that was only slow", async () => {
      const held = Promise.withResolvers();
      using rig = await warm((request) => (request.name === "slow.example" ? held.promise : answer(request)));
      const slow = rig.doh.ask("slow.example");
      rig.relay.dark = true;
      rig.doh.clock.advance(3.3);
      void failure(rig.doh.ask());
      held.resolve({});
      await slow;
      expect((await rig.doh.ask()).data).toEqual(ANSWER);
    });
  });

  test("moves through a host's addresses until one works", async () => {
    using mock = await serve();
    using doh = connect(mock.port, { address: undefined, lookup: async () => ["127.0.0.2", "127.0.0.1"] });
    await eventually(async () => expect((await doh.ask()).data).toEqual(ANSWER));
  });
});

describe.each([
  ["HTTP/2", false],
  ["HTTP/1.1", true],
])("pins over %s", (_, http1) => {
  test("any one of them may match, the leaf's too", async () => {
    using mock = await mockDoh(answer, { http1 });
    using doh = client(mock.port, { pins: [stranger.pin, leafPin] });
    expect((await doh.ask()).data).toEqual(ANSWER);
  });

  test.each([
    ["is absent", ""],
    ["is only appended", stranger.cert],
  ])("nothing is sent if the pinned certificate %s", async (_, appended) => {
    using mock = await mockDoh(answer, { http1, cert: testCertificates().cert + appended });
    using doh = client(mock.port, { pins: [stranger.pin] });
    expect(await failure(doh.ask())).toMatch(/stamp pins/);
    expect(mock.requests).toEqual([]);
  });

  test("a later connection is checked too", async () => {
    using first = await mockDoh(answer, { http1 });
    using doh = client(first.port, { pins: [leafPin] });
    await doh.ask();
    first.close();
    const { cert, key } = issueCertificate("Renewed", { issuer, names: "DNS:dns.test" });
    using second = await mockDoh(answer, { http1, cert, key, port: first.port });
    await eventually(async () => expect(await failure(doh.ask())).toMatch(/stamp pins/));
    expect(second.requests).toEqual([]);
  });
});

test.each([
  ["unpinned", []],
  ["pinned", [caPin]],
])("no %s query is lost to a server that says GOAWAY in the middle of a burst", async (_, pins) => {
  using mock = await mockDoh();
  mock.server.once("stream", (stream) => stream.session.close());
  using doh = client(mock.port, { pins });
  const replies = await Promise.all(times(110, () => doh.ask()));
  expect(replies.map(({ data }) => data)).toEqual(times(110, () => ANSWER));
});

test("silent servers with hundreds of queries waiting do not hold up another", async () => {
  using silent = await mockDoh(() => undefined);
  using healthy = await mockDoh();
  using stack = new DisposableStack();
  for (const doh of times(3, () => stack.use(client(silent.port))))
    times(150, () => failure(doh.ask("a.example", 25_000)));
  await eventually(() => expect(silent.requests.length).toBeGreaterThan(256));
  using doh = client(healthy.port);
  expect((await doh.ask()).data).toEqual(ANSWER);
});

describe.skipIf(lacks("dnsdist"))("dnsdist", () => {
  test.each([
    ["unpinned", []],
    ["pinned", [caPin]],
  ])("answers %s queries, many at once and large", async (_, pins) => {
    const records = (name) => times(88, (at) => ({ name, type: "TXT", ttl: 60, data: `${at}`.padEnd(60, "x") }));
    using backend = await mockUpstream((request) =>
      request.questionType === "TXT" ? { answers: records(request.name) } : answer(request),
    );
    await using dnsdist = await dnsdistDoh(backend.port);
    using doh = client(dnsdist.port, { pins });
    const replies = await Promise.all(times(150, (at) => doh.ask(`n${at}.example`)));
    expect(replies.map(({ data }) => data)).toEqual(times(150, () => ANSWER));
    expect((await doh.ask("big.example", 8000, 16)).answers.length).toBe(88);
  });
});
