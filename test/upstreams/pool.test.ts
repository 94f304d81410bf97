import { expect, test } from "bun:test";
import { times } from "../support/dns.ts";
import { eventually, freePort } from "../support/harness.ts";
import { a, encodeReply, mockUpstream, mockUpstreams, REFUSED, SERVFAIL } from "../support/mock-upstream.ts";
import { resolverWith, startResolver, startWhenProbed } from "../support/resolver.ts";

/** A script that takes `ms` by the resolver's clock. */
const after = (ms, clock) => (request) => {
  clock.advance(ms / 1000);
  return { answers: [a(request.name)] };
};

async function askMany(resolver, count, prefix = "n") {
  for (let n = 0; n < count; n++) expect((await resolver.ask(`${prefix}${n}.test`)).data).toEqual(["192.0.2.1"]);
}

test.each([
  ["first", 1],
  ["fastest", 1],
  ["p2", 2],
  ["P3", 3],
  ["ph", 2],
  ["random", 4],
])("%s spreads queries over the fastest %d of four", async (strategy, used) => {
  using mocks = await mockUpstreams(4);
  mocks.forEach((mock, rank) => (mock.probeDelay = 80 * rank));
  await using resolver = await startWhenProbed(`lb_strategy = '${strategy}'\nlb_estimator = false`, mocks);
  await askMany(resolver, 80);
  expect(mocks.map((mock) => mock.requests.length > 0)).toEqual(times(4, (rank) => rank < used));
});

test.each(["wp2", "first"])("%s leaves a server that slows down, and returns once it has rested", async (strategy) => {
  using mocks = await mockUpstreams(2, undefined);
  const [leader, second] = mocks;
  second.probeDelay = 60;
  await using resolver = await startWhenProbed(`lb_strategy = '${strategy}'`, mocks);
  leader.script = after(250, resolver.clock);
  second.script = after(30, resolver.clock);
  await askMany(resolver, 6);
  expect(leader.requests.length).toBeWithin(1, 4);

  leader.script = after(0, resolver.clock);
  resolver.clock.advance(61);
  let n = 0;
  await eventually(async () => {
    await resolver.ask(`later${++n}.test`);
    expect(leader.count(`later${n}.test`)).toBe(1);
  });
});

test.each([
  ["is silent", () => undefined],
  ["gives SERVFAIL", () => ({ rcode: SERVFAIL })],
  ["gives REFUSED", () => ({ rcode: REFUSED })],
  ["cuts a record short", (request) => encodeReply(request, { answers: [a(request.name)] }).subarray(0, -14)],
  ["answers another name", () => ({ questions: [{ name: "other.test", type: "A" }], answers: [a("x", "192.0.2.66")] })],
])("a leader that %s costs no query, and loses its lead", async (_, script) => {
  using mocks = await mockUpstreams(2);
  mocks[0].script = script;
  mocks[1].probeDelay = 30;
  await using resolver = await startWhenProbed("timeout = 1500", mocks);
  await askMany(resolver, 10);
  expect(mocks[0].requests.length).toBeWithin(1, 4);
});

test("a lone server is asked again when a packet is lost", async () => {
  let seen = 0;
  await using resolver = await resolverWith(
    ({ name }) => (++seen > 1 ? { answers: [a(name)] } : undefined),
    "timeout = 800",
  );
  await askMany(resolver, 1);
});

test("when every server is silent the client gets SERVFAIL with an extended error", async () => {
  await using resolver = await resolverWith(() => undefined, "timeout = 200");
  expect(await resolver.ask("example.com")).toMatchObject({ rcode: "SERVFAIL", error: { code: 22 }, flag_ra: true });
  expect(await resolver.ask("example.org", "A", { edns: false })).toMatchObject({ rcode: "SERVFAIL", additionals: [] });
});

test("an upstream's reason for a failure is passed on as printable text", async () => {
  const options = [{ code: 15, data: Buffer.from("\0\x06bad\n signature") }];
  await using resolver = await resolverWith(() => ({
    rcode: SERVFAIL,
    additionals: [{ type: "OPT", name: ".", options }],
  }));
  expect((await resolver.ask("bogus.test")).error).toEqual({ code: 6, text: "bad signature" });
});

test("it starts with every upstream down, says so, and recovers by itself", async () => {
  const port = await freePort();
  await using resolver = await startResolver("timeout = 300", [{ url: `udp://127.0.0.1:${port}` }]);
  expect((await resolver.ask("early.test")).rcode).toBe("SERVFAIL");
  await resolver.logged(/upstream u1 is down/);
  using _ = await mockUpstream(undefined, { port });
  resolver.clock.advance(10);
  await resolver.logged(/upstream u1 is up/);
  await askMany(resolver, 1);
});
