import { describe, expect, test } from "bun:test";
import { Buckets, Rate } from "../../src/clients/abuse/buckets.ts";
import { PrefixHash } from "../../src/clients/prefix.ts";
import { Source } from "../../src/query/answer.ts";
import { randomSeed } from "../../src/query/key.ts";
import { parseAddress } from "../../src/wire/address.ts";
import { burst, decode, query, sendUdp, times } from "../support/dns.ts";
import { eventually } from "../support/harness.ts";
import { gated, mockUpstream } from "../support/mock-upstream.ts";
import { configFor, problemsIn, resolverWith } from "../support/resolver.ts";

const NAME = "r.example.com";
const TIGHT = "[rate_limit]\nqps = 1\nburst = 5\nslip = 1\n";
const isLimited = (reply) => reply.flag_tc || reply.rcode === "REFUSED";

/** How many of `count` queries pass. The clock runs, so `most` is what a burst of 5 at 1 a second allows meanwhile. */
async function flood(resolver, options = {}, count = 30) {
  const start = performance.now();
  const replies = await Promise.all(times(count, () => resolver.ask(NAME, "A", options)));
  const limited = replies.filter(isLimited);
  return { limited, passed: count - limited.length, most: 5 + Math.ceil((performance.now() - start) / 1000) };
}

async function expectBurst(resolver, options = {}) {
  const { passed, most, limited } = await flood(resolver, options);
  expect(passed).toBeWithin(5, most + 1);
  return limited;
}

describe("rate limit", () => {
  test("is off by default", async () => {
    await using resolver = await resolverWith();
    const queries = ["A", "AAAA", "UNKNOWN_65"].flatMap((type) => times(50, (n) => query(`h${n}.example.com`, type)));
    expect((await burst(resolver.port, queries)).map(decode).filter((reply) => !isLimited(reply))).toHaveLength(150);
  });

  test("holds across workers, refills, spares others, and is counted and logged", async () => {
    await using resolver = await resolverWith(undefined, `workers = 2\n${TIGHT}`);
    const limited = await expectBurst(resolver);
    expect(limited[0]).toMatchObject({ flag_tc: true, rcode: "NOERROR", answers: [] });
    expect(resolver.service.parts.counters.total(Source.Limited)).toBe(limited.length);
    await resolver.logged(/127.0.0.1 is over rate_limit/);
    expect(resolver.logs.filter((line) => line.includes("rate_limit")).length).toBeLessThanOrEqual(2);
    await expectBurst(resolver, { from: "127.0.0.2" });
    resolver.clock.advance(100);
    await expectBurst(resolver);
  });

  test("a UDP flood leaves TCP and a valid cookie their own allowance", async () => {
    await using resolver = await resolverWith(undefined, TIGHT);
    const withCookie = (data) => ({ edns: { options: [{ code: 10, data }] } });
    const cookie = (await resolver.ask(NAME, "A", withCookie(Buffer.alloc(8, 1)))).opt.options[0].data;
    await flood(resolver);
    expect((await expectBurst(resolver, { tcp: true }))[0].rcode).toBe("REFUSED");
    resolver.clock.advance(100);
    await expectBurst(resolver, withCookie(Buffer.from(cookie).fill(0, 16)));
    await expectBurst(resolver, withCookie(cookie));
  });

  test.each([
    [0, 0, 0],
    [2, 10, 85],
  ])("slip = %d", async (slip, least, most) => {
    await using resolver = await resolverWith(undefined, TIGHT.replace("slip = 1", `slip = ${slip}`));
    const replies = await Promise.all(times(100, () => sendUdp(resolver.port, query("localhost"), { wait: 1500 })));
    expect(replies.filter((reply) => reply && decode(reply).flag_tc).length).toBeWithin(least, most + 1);
    expect(resolver.service.parts.counters.total(Source.Limited)).toBeGreaterThan(80);
  });

  test("exemptions, forwarders and prefixes", async () => {
    const forwarder = "[rate_limit.forwarders.site]\nnetworks = ['127.0.0.3']\nqps = 1000";
    await using resolver = await resolverWith(
      undefined,
      `${TIGHT}ipv4_prefix = 24\nexempt = ['127.0.0.2']\n${forwarder}`,
    );
    await expectBurst(resolver);
    expect((await flood(resolver, { from: "127.0.0.4" })).limited.length).toBeGreaterThan(25);
    for (const from of ["127.0.0.2", "127.0.0.3"]) expect((await flood(resolver, { from })).passed).toBe(30);
    await expectBurst(resolver, { from: "127.0.1.1" });
  });

  test("per name", async () => {
    await using resolver = await resolverWith(
      undefined,
      "[rate_limit]\nqps = 99\nname_qps = 1\nname_burst = 5\nslip = 1",
    );
    await expectBurst(resolver);
    expect((await resolver.ask("other.example.com")).answers).toHaveLength(1);
    await expectBurst(resolver, { from: "127.0.0.2" });
  });

  test("a reload switches it on", async () => {
    await using resolver = await resolverWith();
    resolver.folder.write("resolver.toml", configFor(resolver.port, TIGHT, [resolver.upstream]));
    await resolver.service.reload();
    await expectBurst(resolver);
  });

  test("an IPv6 client is its prefix", () => {
    const hash = new PrefixHash(randomSeed(), 32, 64);
    const [one, same, other] = ["2001:db8::1", "2001:db8::f:0:0:2", "2001:db8:0:1::1"].map((text) =>
      hash.of(parseAddress(text)),
    );
    expect(same).toBe(one);
    expect(other).not.toBe(one);
  });

  test("a full table admits new clients and remembers a flooder", () => {
    const buckets = new Buckets(Buckets.allocate());
    const rate = new Rate(1, 3);
    expect(times(4, () => buckets.take(-1, rate, 5000))).toEqual([true, true, true, false]);
    expect(times(300_000, (key) => buckets.take(key, rate, 5000))).not.toContain(false);
    expect(buckets.take(-1, rate, 5000)).toBe(false);
  });

  test.each([
    ["[rate_limit]\nburst = 5", /qps.*required/],
    ["[rate_limit]\nqps = 5\nname_burst = 5", /needs name_qps/],
    ["[rate_limit]\nqps = 5\nbrust = 5", /brust/],
    ["[rate_limit]\nqps = 5\n[rate_limit.forwarders.a]\nqps = 9", /networks/],
  ])("rejects %j", async (toml, problem) => expect(await problemsIn(toml)).toMatch(problem));
});

test("ANY gets one small record, unless that is turned off", async () => {
  await using minimal = await resolverWith();
  expect((await minimal.ask(NAME, "ANY")).data).toEqual([{ cpu: "RFC8482", os: "" }]);
  expect(minimal.upstream.requests).toEqual([]);
  await using full = await resolverWith(undefined, "minimal_any = false");
  expect((await full.ask(NAME, "ANY")).data).toEqual(["192.0.2.1"]);
});

test("no refusal over UDP is larger than its query", async () => {
  const toml =
    "allowed_clients = ['127.0.0.1']\nblocked_query_response = 'refused'\n[blocked_names]\nblocked_names_file = 'b'";
  await using resolver = await resolverWith(undefined, toml, { files: { b: NAME } });
  for (const edns of [false, {}, { options: [{ code: 10, data: Buffer.alloc(8) }] }]) {
    for (const [type, from] of [["A"], ["AXFR"], ["A", "127.0.0.2"]]) {
      const sent = query(NAME, type, { edns });
      const reply = decode(await sendUdp(resolver.port, sent, { from }));
      expect(reply).toMatchObject({ rcode: "REFUSED", flag_tc: false });
      expect(reply.bytes.length).toBeLessThanOrEqual(sent.length);
    }
  }
  expect((await resolver.ask(NAME, "A", { tcp: true })).error).toBeDefined();
});

describe("max_clients", () => {
  test("a flooder gets most of it, and leaves room for others", async () => {
    await using resolver = await resolverWith(gated(), "max_clients = 100\ntimeout = 20000");
    await burst(
      resolver.port,
      times(110, (n) => query(`r${n}.example.com`)),
      30,
    );
    expect(resolver.service.parts.counters.total(Source.Failed)).toBe(30);
    const other = resolver.ask(NAME, "A", { from: "127.0.0.2" });
    await eventually(() => expect(resolver.upstream.count(NAME)).toBeGreaterThan(0));
    resolver.upstream.script.open();
    expect((await other).rcode).toBe("NOERROR");
  });

  test.each([1, 110])("a dead forwarder asked by %d clients leaves room for other names", async (clients) => {
    using dead = await mockUpstream(gated());
    const files = { f: `corp.example.com 127.0.0.1:${dead.port}` };
    await using resolver = await resolverWith(undefined, "max_clients = 100\nforwarding_rules = 'f'", { files });
    const stuck = times(110, (n) => resolver.ask("corp.example.com", "A", { from: `127.0.0.${1 + (n % clients)}` }));
    await eventually(() => expect(resolver.service.parts.counters.total(Source.Failed)).toBeGreaterThanOrEqual(20));
    expect((await resolver.ask(NAME)).rcode).toBe("NOERROR");
    dead.script.open();
    await Promise.all(stuck);
  });
});
