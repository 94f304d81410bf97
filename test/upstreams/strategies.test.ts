import { expect, test } from "bun:test";
import { AD, times } from "../support/dns.ts";
import { eventually } from "../support/harness.ts";
import { a, gated, laterThan, mockUpstreams, REFUSED, SERVFAIL } from "../support/mock-upstream.ts";
import { resolverWith, startWhenProbed } from "../support/resolver.ts";
import { DNSSEC, plainStamp } from "../support/stamps.ts";

const answering =
  (address, flags = 0) =>
  ({ name }) => ({ flags, answers: [a(name, address)] });
const stamps = (mocks, props) =>
  mocks.map(({ port }, n) => `[static.s${n}]\nstamp = '${plainStamp({ port, props: props[n] })}'`).join("\n");

test.each([SERVFAIL, REFUSED])("in a race, a quick code %d loses to a real answer", async (rcode) => {
  using mocks = await mockUpstreams(2);
  mocks[0].script = () => ({ rcode });
  mocks[1].script = laterThan(mocks[0], answering("192.0.2.2"));
  await using resolver = await startWhenProbed("lb_strategy = 'race'", mocks);
  expect((await resolver.ask("r.example.com")).data).toEqual(["192.0.2.2"]);
  expect(mocks.map((mock) => mock.requests.length)).toEqual([1, 1]);
});

test("a race asks the fastest lb_race_size servers", async () => {
  using mocks = await mockUpstreams(3, answering("192.0.2.1"));
  mocks[0].probeDelay = 150;
  await using resolver = await startWhenProbed("lb_strategy = 'race'\nlb_race_size = 2", mocks);
  await resolver.ask("example.com");
  await eventually(() => expect(mocks.map((mock) => mock.requests.length)).toEqual([0, 1, 1]));
});

const bogus = {
  rcode: SERVFAIL,
  additionals: [{ type: "OPT", name: ".", options: [{ code: 15, data: Buffer.of(0, 7) }] }],
};
const bogusUnlessCd = ({ name, flag_cd }) => (flag_cd ? { answers: [a(name)] } : { rcode: SERVFAIL });

test.each([
  ["stands, by its extended error", () => bogus, [0, 0], 0, 7],
  ["stands, once CD shows what it is", bogusUnlessCd, [DNSSEC, 0], 0, 6],
  ["yields to a server that validates", () => bogus, [DNSSEC, DNSSEC], 0, undefined],
  ["yields to an answer with AD", () => bogus, [0, 0], AD, undefined],
  ["is none if the server fails with CD too", () => ({ rcode: SERVFAIL }), [DNSSEC, 0], 0, undefined],
])("a DNSSEC failure %s", async (_, script, props, flags, code) => {
  using mocks = await mockUpstreams(2, answering("192.0.2.66", flags));
  mocks[0].script = script;
  await using resolver = await startWhenProbed(`lb_strategy = 'ordered'\n${stamps(mocks, props)}`, [], 2);
  const reply = await resolver.ask("bogus.example.com");
  expect([reply.data, reply.error?.code]).toEqual([code ? [] : ["192.0.2.66"], code]);
});

test("hedge backs up a late server long before it would be given up, within a budget", async () => {
  using mocks = await mockUpstreams(2);
  mocks[1].probeDelay = 100;
  const toml = "lb_strategy = 'hedge'\nlb_estimator = false\nlb_hedge_percent = 10\ntimeout = 30000";
  await using resolver = await startWhenProbed(toml, mocks);
  const stall = (mocks[0].script = gated());
  expect((await resolver.ask("late.test", "A", { wait: 900 })).data).toEqual(["192.0.2.1"]);

  const replies = Promise.all(times(100, (n) => resolver.ask(`${n}.test`)));
  await eventually(() => expect([mocks[0].requests.length, mocks[1].requests.length > 30]).toEqual([101, true]));
  stall.open();
  await replies;
  expect(mocks[1].requests.length).toBeLessThanOrEqual(33 + 10);
});

test("ordered keeps its order, opens the breaker on a dead leader, and fails back", async () => {
  using mocks = await mockUpstreams(2);
  const [leader, backup] = mocks;
  leader.probeDelay = 30;
  await using resolver = await startWhenProbed("lb_strategy = 'ordered'\ntimeout = 900", mocks);
  await resolver.ask("first.test");
  expect([leader.count("first.test"), backup.count("first.test")]).toEqual([1, 0]);

  leader.silent = true;
  const replies = await Promise.all(times(4, (n) => resolver.ask(`during${n}.test`)));
  expect(replies.map((reply) => reply.rcode)).toEqual(times(4, () => "NOERROR"));
  await resolver.logged(/u1 is down/);
  await resolver.ask("open.test");
  expect(leader.count("open.test")).toBe(0);

  leader.silent = false;
  resolver.clock.advance(10);
  await resolver.logged(/u1 is down[^]*u1 is up/);
  await resolver.ask("back.test");
  expect([leader.count("back.test"), backup.count("back.test")]).toEqual([1, 0]);
});

test.each([
  ["SERVFAIL", () => ({ rcode: SERVFAIL })],
  ["silence", () => undefined],
])("a name that gets %s everywhere is remembered briefly, and marks no server down", async (_, script) => {
  await using resolver = await resolverWith(script, "timeout = 300\ncache_failure_ttl = 20");
  await Promise.all(times(5, (n) => resolver.ask(`lame${n}.test`)));
  const asked = resolver.upstream.requests.length;
  expect(await resolver.ask("lame0.test")).toMatchObject({ rcode: "SERVFAIL", error: { code: 13 } });
  expect(resolver.upstream.requests).toHaveLength(asked);

  resolver.upstream.script = ({ name }) => ({ answers: [a(name)] });
  resolver.clock.advance(20);
  expect((await resolver.ask("lame0.test")).rcode).toBe("NOERROR");
  expect(resolver.logs.join()).not.toContain("is down");
});

test("during an outage, a packet lost by the backup is sent to the backup again", async () => {
  using mocks = await mockUpstreams(2, () => undefined);
  mocks[1].script = ({ name }) => (mocks[1].requests.length > 1 ? { answers: [a(name)] } : undefined);
  await using resolver = await startWhenProbed("lb_strategy = 'ordered'\ntimeout = 1500", mocks);
  expect((await resolver.ask("example.com")).data).toEqual(["192.0.2.1"]);
});
