/** Datagrams that are lost by chance, for their own size, or for the size of their answer. */
import { describe, expect, spyOn, test } from "bun:test";
import { Path } from "../../src/upstreams/dnscrypt/path.ts";
import { outcomeOf, replyOfSize } from "../limits/upstream-clients.ts";
import { query, times } from "../support/dns.ts";
import { client } from "../support/dnscrypt-client.ts";
import { mockRelay } from "../support/dnscrypt-relay.ts";
import { dnsdistDnscrypt, mockDnscrypt } from "../support/dnscrypt.ts";
import { resolverInThread } from "../support/engine.ts";
import { eventually, lacks } from "../support/harness.ts";
import { a, gated, mockUpstream } from "../support/mock-upstream.ts";
import { startResolver } from "../support/resolver.ts";
import { dnscryptStamp, relayStamp } from "../support/stamps.ts";

/** `300.test` gets a message of exactly 300 bytes, and any other name an address. */
const exact = (request) =>
  parseInt(request.name) ? replyOfSize(request, parseInt(request.name)) : { answers: [a(request.name)] };
const range = (first, last) => times(last - first + 1, (n) => first + n);
const sentFor = (mock, name) => mock.requests.filter((request) => request.name === name);

/** Keeps small queries flowing, so that the path never looks silent. */
function flow(crypt) {
  let isOn = true;
  const done = (async () => {
    // The pause only limits the rate.
    for (let n = 0; isOn && n < 5000; n++) await Promise.all([crypt.insist("other.test"), Bun.sleep(5)]);
  })();
  return { [Symbol.asyncDispose]: () => ((isOn = false), done) };
}

/** Asks for all at once, so that no answer gains by what another has taught. */
async function expectAnswers(crypt, sizes) {
  await crypt.insist("first.test");
  await using _ = flow(crypt);
  const replies = await Promise.all(sizes.map((size) => crypt.insist(`${size}.test`)));
  expect(replies.map(({ bytes }) => bytes.length)).toEqual(sizes);
}

/** The size of a query's first datagram. */
async function sizeInUse(crypt, mock) {
  const name = `n${mock.requests.length}.test`;
  await crypt.insist(name);
  return sentFor(mock, name).find(({ tcp }) => !tcp).size;
}

describe.skipIf(lacks("dnsdist"))("dnsdist behind a relay", () => {
  test("gives an answer of every size, while other queries flow", async () => {
    using backend = await mockUpstream(exact);
    await using peer = await dnsdistDnscrypt(backend.port);
    for (let first = 81; first <= 1232; first += 32) {
      using relay = await mockRelay();
      using crypt = client(peer, { relays: [relay.endpoint] });
      await expectAnswers(crypt, range(first, first + 31));
    }
  });

  test("loses no more answers of a size that it has lost", async () => {
    using backend = await mockUpstream(exact);
    await using peer = await dnsdistDnscrypt(backend.port);
    using relay = await mockRelay();
    using crypt = client(peer, { relays: [relay.endpoint] });
    await expectAnswers(crypt, Array(32).fill(440));
    expect(relay.packets.some(({ tcp }) => tcp)).toBe(true);
    // These are never repeated. dnsdist 1.7 now and then drops a reply that is one byte short of a block.
    for (let size = 250; size <= 440; size += 2) expect((await crypt.ask(`${size}.test`)).bytes).toHaveLength(size);
  });

  const routed = (peer, relay, start = startResolver) =>
    start(`
      anonymized_dns.routes = [{ server_name = 'home', via = ['hop'] }]
      static.home.stamp = '${dnscryptStamp(peer)}'
      static.hop.stamp = '${relayStamp(relay)}'`);

  test("answers the resolver's clients at the sizes that lack room, while other queries flow", async () => {
    using backend = await mockUpstream(exact);
    await using peer = await dnsdistDnscrypt(backend.port);
    using relay = await mockRelay();
    await using resolver = await routed(peer, relay);
    await resolver.ask("first.test");
    let count = 0;
    await using _ = flow({ insist: () => resolver.ask(`other${count++}.test`) });
    const sizes = times(96, (n) => 250 + 2 * n);
    const replies = await Promise.all(sizes.map((size) => resolver.ask(`${size}.test`)));
    expect(replies.map(({ rcode, answers }) => [rcode, answers.length > 0])).toEqual(
      sizes.map(() => ["NOERROR", true]),
    );
    expect(relay.packets.some(({ tcp }) => tcp)).toBe(true);
  });

  test("is sent a name that takes 2 s five times at most, and the wait between repeats doubles", async () => {
    const slow = gated(exact);
    const arrivals = [];
    using backend = await mockUpstream((request) => {
      if (request.name !== "slow.test") return exact(request);
      arrivals.push(resolver.clock.now());
      return slow(request);
    });
    await using peer = await dnsdistDnscrypt(backend.port);
    using relay = await mockRelay();
    using resolver = await routed(peer, relay, resolverInThread);
    await resolver.ask("first.test");
    const askedAt = resolver.clock.now();
    const reply = resolver.ask("slow.test");
    await eventually(() => expect(arrivals).not.toBeEmpty());
    for (let step = 0; resolver.clock.now() < askedAt + 2000; step++) {
      await resolver.pass(0.05);
      // This takes the same path as the repeats, so they have arrived once it is answered.
      await resolver.ask(`step${step}.test`);
    }
    await eventually(() => expect(arrivals).toHaveLength(5));
    slow.open();
    expect((await reply).rcode).toBe("NOERROR");
    expect(arrivals).toHaveLength(5);
    // Each repeat goes over both TCP and UDP. The first waits 300 ms, and the second 600 ms more.
    expect(arrivals[1] - askedAt).toBeGreaterThanOrEqual(300);
    expect(arrivals[3] - askedAt).toBeGreaterThanOrEqual(900);
  });
});

describe("a post-quantum server that drops what it cannot pad", () => {
  test.each([
    [382, 439, 0, 488],
    [894, 951, 1, 1000],
    [1214, 1271, 2, 1320],
  ])("gives its answers of %d to %d bytes, and then at the first try", async (first, last, truncations, size) => {
    using mock = await mockDnscrypt(exact);
    mock.certificates = [mock.issue({ version: 3 })];
    mock.padsToBlocks = true;
    using crypt = client(mock, { pqdnscrypt: true });
    await crypt.ask();
    for (let n = 0; n < truncations; n++) await crypt.ask("3000.test");
    expect(await sizeInUse(crypt, mock)).toBe(size);
    const unrepeated = [first, last].map((lost) => outcomeOf(crypt.ask(`${lost}.test`, 30)));
    expect(await Promise.all(unrepeated)).toEqual(["timed out", "timed out"]);
    await expectAnswers(crypt, range(first, last));
    for (const learned of [first, last]) expect((await crypt.ask(`${learned}.test`)).bytes).toHaveLength(learned);
    expect(mock.requests.at(-1).tcp).toBe(false);
  });
});

describe("what a loss has taught", () => {
  test("about room outlasts a run of small answers and a silence, for an hour", async () => {
    using mock = await mockDnscrypt(exact);
    using crypt = client(mock);
    mock.drops = ({ name, size, tcp }) => name === "400.test" && !tcp && size < 704;
    await expectAnswers(crypt, [400]);
    for (let run = 0; run < 21; run++) await Promise.all(times(50, () => crypt.insist("a.test")));
    mock.drops = () => true;
    await crypt.ask("a.test", 20).catch(() => {});
    mock.drops = ({ tcp }) => tcp;
    await crypt.ask();
    expect(await sizeInUse(crypt, mock)).toBe(704);
    crypt.pass(3600);
    expect(await sizeInUse(crypt, mock)).toBe(512);
  });

  test.each([false, true])("about fragments outlasts truncated answers, for an hour (relayed: %p)", async (relayed) => {
    using mock = await mockDnscrypt(exact);
    using relay = await mockRelay();
    using crypt = client(mock, { relays: relayed ? [relay.endpoint] : [] });
    for (let n = 0; n < 2; n++) await crypt.ask("3000.test");
    expect(await sizeInUse(crypt, mock)).toBe(1344);
    mock.drops = ({ size, tcp }) => !tcp && size > 1280;
    await expectAnswers(crypt, [100, 1100]);
    expect(await sizeInUse(crypt, mock)).toBeWithin(1216, 1253);
    mock.drops = () => false;
    await crypt.ask("3000.test");
    expect(await sizeInUse(crypt, mock)).toBe(1252);
    crypt.pass(3600);
    expect(await sizeInUse(crypt, mock)).toBeGreaterThan(1252);
  });

  test("is nothing, when a small answer was lost by chance", async () => {
    using mock = await mockDnscrypt(exact);
    using crypt = client(mock);
    mock.drops = ({ name }) => name === "lost.test" && sentFor(mock, name).length === 1;
    await crypt.insist("lost.test");
    await crypt.ask();
    expect(await sizeInUse(crypt, mock)).toBe(512);
  });
});

describe("a repeat", () => {
  /** A query that the test repeats by hand. */
  function send(crypt, name) {
    const { promise, resolve, reject } = Promise.withResolvers();
    const exchange = { query: query(name), timeoutMs: 8000, succeed: () => resolve("answered"), fail: reject };
    return { pending: crypt.transport.send(exchange), outcome: promise };
  }

  test.each([
    ["one datagram is lost and TCP is blocked", ({ tcp }, count) => tcp || count === 1],
    ["all datagrams of one query are lost", ({ tcp }) => !tcp],
  ])("is enough when %s", async (_, drops) => {
    using mock = await mockDnscrypt();
    using crypt = client(mock);
    await crypt.ask();
    mock.drops = (request) => drops(request, sentFor(mock, "lost.test").length);
    const { pending, outcome } = send(crypt, "lost.test");
    await eventually(() => expect(sentFor(mock, "lost.test")).toHaveLength(1));
    pending.repeat();
    expect(await outcome).toBe("answered");
  });

  test.each([{}, { force_tcp: true }])("gets past a dead relay, and never around it: %j", async (mode) => {
    using mock = await mockDnscrypt();
    using one = await mockRelay();
    using other = await mockRelay();
    using crypt = client(mock, { relays: [one.endpoint, other.endpoint], ...mode });
    await crypt.ask();
    for (const relay of [one, other]) relay.packets.length = 0;
    await crypt.ask();
    const [used, spare] = one.packets.length > 0 ? [one, other] : [other, one];
    used.drops = () => true;
    const { pending, outcome } = send(crypt, "lost.test");
    crypt.pass(1);
    pending.repeat();
    expect(await outcome).toBe("answered");
    expect([spare.packets.length, sentFor(mock, "lost.test").length]).toEqual([1, 1]);
  });

  test.each([{}, { force_tcp: true }])("gets past a dead ticket: %j", async (mode) => {
    using mock = await mockDnscrypt();
    mock.certificates = [mock.issue({ version: 3 })];
    using crypt = client(mock, { pqdnscrypt: true, ...mode });
    await crypt.ask();
    mock.tickets.clear();
    const { pending, outcome } = send(crypt, "lost.test");
    crypt.pass(1);
    pending.repeat();
    expect(await outcome).toBe("answered");
  });

  test.each([
    [0, {}, 5],
    [0, { force_tcp: true }, 2],
    [1, {}, 5],
    [2, {}, 5],
    [2, { force_tcp: true }, 5],
  ])("sends a slow name five times at most, each with a new nonce: %d relays, %j", async (count, mode, sends) => {
    using stack = new DisposableStack();
    const mock = stack.use(await mockDnscrypt());
    const relays = [];
    while (relays.length < count) relays.push(stack.use(await mockRelay()).endpoint);
    using crypt = client(mock, { relays, ...mode });
    await crypt.ask();
    const lookup = Promise.withResolvers();
    mock.script = ({ name }) => (name === "slow.test" ? lookup.promise : {});
    const { pending, outcome } = send(crypt, "slow.test");
    for (let n = 0; n < 10; n++) {
      crypt.pass(1);
      pending.repeat();
    }
    await eventually(() => expect(sentFor(mock, "slow.test")).toHaveLength(sends));
    await crypt.ask();
    lookup.resolve({});
    expect(await outcome).toBe("answered");
    expect(new Set(sentFor(mock, "slow.test").map(({ nonce }) => nonce)).size).toBe(sends);
  });

  test("leaves a truncated answer its turn over TCP, even after five packets", async () => {
    using mock = await mockDnscrypt();
    using crypt = client(mock);
    await crypt.ask();
    const lookup = Promise.withResolvers();
    mock.script = (request) => lookup.promise.then(() => exact(request));
    const { pending, outcome } = send(crypt, "3000.test");
    using refused = spyOn(Path.prototype, "askOverTcp").mockRejectedValueOnce(new Error("cannot connect"));
    for (let n = 0; n < 10; n++) pending.repeat();
    await eventually(() => expect(sentFor(mock, "3000.test")).toHaveLength(4));
    lookup.resolve();
    expect(await outcome).toBe("answered");
    expect(refused).toHaveBeenCalledTimes(2);
  });

  test("sends nothing once the query is answered or cancelled", async () => {
    using mock = await mockDnscrypt();
    using crypt = client(mock);
    const cold = send(crypt, "cold.test");
    cold.pending.cancel();
    const answered = send(crypt, "answered.test");
    await answered.outcome;
    const warm = send(crypt, "warm.test");
    warm.pending.cancel();
    for (const { pending } of [cold, answered, warm]) pending.repeat();
    await crypt.ask();
    expect(mock.requests.map(({ name }) => name)).toEqual(["answered.test", "warm.test", "a.test"]);
    expect(await Promise.race([cold.outcome, warm.outcome, "unheard"])).toBe("unheard");
  });
});
