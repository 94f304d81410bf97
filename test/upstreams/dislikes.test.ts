/** Upstreams that lose a query, dislike it, or answer beside the point. */
import { describe, expect, test } from "bun:test";
import packet from "dns-packet";
import { resolverInThread } from "../support/engine.ts";
import { eventually } from "../support/harness.ts";
import {
  a,
  encodeReply,
  gated,
  laterThan,
  mockUpstream,
  mockUpstreams,
  REFUSED,
  SERVFAIL,
  soa,
} from "../support/mock-upstream.ts";
import { resolverWith, startWhenProbed } from "../support/resolver.ts";

const [FORMERR, NOTIMP] = [1, 4];
const SUBNET = "edns_client_subnet = ['198.51.100.0/24']";
const answer = ({ name }) => ({ answers: [a(name)] });
const hasSubnet = ({ opt }) => opt?.options.some(({ code }) => code === 8) ?? false;
const headerOnly = (rcode) => (request) => encodeReply(request, { rcode, questions: [], additionals: [] });
const withoutRecursion = (sections) => (request) =>
  packet.encode({ type: "response", id: request.id, questions: request.questions, ...sections });
const REFERRAL = { authorities: [{ name: "test", type: "NS", ttl: 300, data: "ns.test" }] };

describe("a lost datagram", () => {
  test("is sent again within 400 ms, from the same port and with the same ID", async () => {
    await using resolver = await resolverWith(undefined, "timeout = 60000");
    await resolver.ask("near.test");
    let sent = 0;
    resolver.upstream.script = (request) => (++sent > 1 ? answer(request) : undefined);
    const reply = resolver.ask("lost.test");
    await eventually(() => expect(sent).toBeGreaterThan(0));
    resolver.clock.advance(0.4);
    expect((await reply).data).toEqual(["192.0.2.1"]);
    const [, first, second] = resolver.upstream.requests;
    expect(second).toMatchObject({ id: first.id, sourcePort: first.sourcePort });
  });

  test("a name that takes 2 s is sent five times at most", async () => {
    const slow = gated();
    using upstream = await mockUpstream(slow);
    using resolver = await resolverInThread("", [upstream]);
    const reply = resolver.ask("slow.test");
    await eventually(() => expect(upstream.count("slow.test")).toBeGreaterThan(0));
    await resolver.pass(2);
    slow.open();
    expect((await reply).data).toEqual(["192.0.2.1"]);
    expect(upstream.count("slow.test")).toBeWithin(2, 6);
  });
});

describe("a plainer query", () => {
  test.each([REFUSED, FORMERR, NOTIMP])(
    "follows code %d for a subnet, and is remembered for a while",
    async (rcode) => {
      await using resolver = await resolverWith(
        (request) => (hasSubnet(request) ? { rcode } : answer(request)),
        SUBNET,
      );
      for (const name of ["one.test", "two.test"]) expect((await resolver.ask(name)).data).toEqual(["192.0.2.1"]);
      resolver.clock.advance(601);
      await resolver.ask("three.test");
      expect(resolver.upstream.requests.map(hasSubnet)).toEqual([true, false, false, true, false]);
    },
  );

  test.each([
    ["FORMERR", () => ({ rcode: FORMERR, additionals: [] })],
    ["FORMERR without the question", headerOnly(FORMERR)],
    ["NOTIMP", () => ({ rcode: NOTIMP })],
    ["BADVERS", () => ({ additionals: [{ type: "OPT", name: ".", extendedRcode: 1 }] })],
  ])("without EDNS follows %s", async (_, dislike) => {
    await using resolver = await resolverWith((request) => (request.opt ? dislike(request) : answer(request)), SUBNET);
    for (const name of ["one.test", "two.test"]) expect((await resolver.ask(name)).data).toEqual(["192.0.2.1"]);
    expect(resolver.upstream.count("two.test")).toBe(1);
  });

  test("is not remembered if it fails too", async () => {
    await using resolver = await resolverWith(() => ({ rcode: REFUSED }), SUBNET);
    expect((await resolver.ask("refused.test")).rcode).toBe("SERVFAIL");
    resolver.upstream.script = answer;
    await resolver.ask("fine.test");
    expect(hasSubnet(resolver.upstream.requests.at(-1))).toBeTrue();
  });
});

describe.each([
  ["REFUSED without a question", headerOnly(REFUSED)],
  ["SERVFAIL without a question", headerOnly(SERVFAIL)],
  ["a referral", withoutRecursion(REFERRAL)],
  ["a referral that claims recursion", () => REFERRAL],
  ["an empty reply from a server that does not recurse", withoutRecursion({})],
])("%s", (_, script) => {
  test.each(["ordered", "race"])("loses to a later answer under %s", async (strategy) => {
    using mocks = await mockUpstreams(2, script);
    mocks[1].script = laterThan(mocks[0], answer);
    await using resolver = await startWhenProbed(`lb_strategy = '${strategy}'\ntimeout = 60000`, mocks);
    expect((await resolver.ask("one.test")).data).toEqual(["192.0.2.1"]);
  });

  test("fails without waiting, and does not cost a stale answer", async () => {
    await using resolver = await resolverWith(undefined, "timeout = 60000");
    await resolver.ask("old.test");
    resolver.upstream.script = script;
    resolver.clock.advance(301);
    expect(await resolver.ask("new.test")).toMatchObject({ rcode: "SERVFAIL", answers: [], authorities: [] });
    for (const _time of [1, 2]) expect((await resolver.ask("old.test")).data).toEqual(["192.0.2.1"]);
  });
});

test("a denial that also names servers is no referral", async () => {
  await using resolver = await resolverWith(withoutRecursion({ authorities: [soa("test"), ...REFERRAL.authorities] }));
  expect((await resolver.ask("none.test")).rcode).toBe("NOERROR");
});

test("success without a question is not believed", async () => {
  await using resolver = await resolverWith(headerOnly(0), "timeout = 300");
  expect((await resolver.ask("one.test")).rcode).toBe("SERVFAIL");
});
