import { expect, test } from "bun:test";
import { AD } from "../support/dns.ts";
import { a, NXDOMAIN, soa, mockUpstream, rrsig } from "../support/mock-upstream.ts";
import { resolverWith } from "../support/resolver.ts";

test("TTLs count down in every section, and the shortest ends the entry", async () => {
  await using resolver = await resolverWith(({ name }) => ({
    answers: [a(name, "192.0.2.1", 10)],
    authorities: [{ name: "example.com", type: "NS", ttl: 100, data: "ns.example.com" }],
  }));
  expect((await resolver.ask("t.example.com")).answers[0].ttl).toBe(10);
  resolver.clock.advance(7);
  const aged = await resolver.ask("t.example.com");
  expect(aged.answers[0].ttl).toBeWithin(1, 4);
  expect(aged.authorities[0].ttl).toBe(aged.answers[0].ttl + 90);
  expect(resolver.upstream.requests).toHaveLength(1);
  resolver.clock.advance(4);
  expect((await resolver.ask("t.example.com")).answers[0].ttl).toBe(10);
  expect(resolver.upstream.requests).toHaveLength(2);
});

test("a TTL of zero is not cached under a minimum", async () => {
  let last = 0;
  await using resolver = await resolverWith(
    ({ name }) => ({ answers: [a(name, `192.0.2.${++last}`, 0)] }),
    "cache_min_ttl = 60",
  );
  for (const data of ["192.0.2.1", "192.0.2.2"]) {
    expect((await resolver.ask("z.example.com")).answers).toMatchObject([{ data, ttl: 0 }]);
  }
});

test.each([
  ["NXDOMAIN", NXDOMAIN],
  ["NOERROR", 0],
])("a cached %s denial keeps its SOA, and lasts for the lesser of TTL and MINIMUM", async (name, rcode) => {
  await using resolver = await resolverWith(() => ({ rcode, authorities: [soa("example.com", 3600, 30)] }));
  expect(await resolver.ask("nope.example.com")).toMatchObject({
    rcode: name,
    authorities: [{ type: "SOA", ttl: 30 }],
  });
  resolver.clock.advance(10);
  const aged = await resolver.ask("nope.example.com");
  expect(aged.rcode).toBe(name);
  expect(aged.authorities[0].ttl).toBeWithin(15, 21);
  expect(resolver.upstream.requests).toHaveLength(1);
  resolver.clock.advance(21);
  await resolver.ask("nope.example.com");
  expect(resolver.upstream.requests).toHaveLength(2);
});

test.each([NXDOMAIN, 0])("a denial without an SOA is not cached (code %d)", async (rcode) => {
  await using resolver = await resolverWith(() => ({ rcode }), "cache_neg_min_ttl = 60");
  await resolver.ask("nope.example.com");
  await resolver.ask("nope.example.com");
  expect(resolver.upstream.requests).toHaveLength(2);
});

test.each([
  ["cache_min_ttl = 500", "A", 500],
  ["cache_max_ttl = 20", "A", 20],
  ["cache_neg_min_ttl = 500", "MX", 500],
  ["cache_neg_max_ttl = 20", "MX", 20],
  ["cache_neg_ttl = 77", "MX", 77],
  ["cache_neg_max_ttl = 20", "A", 300],
])("%s gives an %s query a TTL of %d from the first reply on", async (toml, type, ttl) => {
  await using resolver = await resolverWith(
    ({ name, questionType }) => (questionType === "A" ? { answers: [a(name)] } : { authorities: [soa("example.com")] }),
    toml,
  );
  const { answers, authorities } = await resolver.ask("example.com", type);
  expect([...answers, ...authorities]).toMatchObject([{ ttl }]);
  resolver.clock.advance(ttl - 5);
  await resolver.ask("example.com", type);
  expect(resolver.upstream.requests).toHaveLength(1);
});

test("a change of date does not age the cache", async () => {
  await using resolver = await resolverWith();
  await resolver.ask("example.com");
  resolver.clock.setWall(Date.now() + 365 * 86_400_000);
  expect((await resolver.ask("example.com")).answers[0].ttl).toBeGreaterThan(290);
  expect(resolver.upstream.requests).toHaveLength(1);
});

test("cache = false asks every time", async () => {
  await using resolver = await resolverWith(undefined, "cache = false");
  await resolver.ask("example.com");
  await resolver.ask("example.com");
  expect(resolver.upstream.requests).toHaveLength(2);
});

test.each([2 ** 31, 2 ** 32 - 1])("a TTL of %d is capped, and cached", async (ttl) => {
  await using resolver = await resolverWith(({ name }) => ({ answers: [a(name, "192.0.2.1", ttl)] }));
  for (const _ of [1, 2]) expect((await resolver.ask("top.example.com")).answers[0].ttl).toBeWithin(86_390, 86_401);
  expect(resolver.upstream.requests).toHaveLength(1);
});

test.each([
  ["CNAME", "A", 2],
  ["DNAME", "AAAA", 2],
  ["CNAME", "CNAME", 1],
])("a lone %s in answer to %s is asked for %d times of two", async (type, asked, count) => {
  await using resolver = await resolverWith(({ name }) => ({
    answers: [{ name, type, ttl: 3600, data: "e.example" }],
  }));
  for (const _ of [1, 2]) await resolver.ask("www.example.com", asked);
  expect(resolver.upstream.requests).toHaveLength(count);
});

test("no floor extends a record past its signature, and a stale one has no AD", async () => {
  await using resolver = await resolverWith(({ name }) => {
    const signature = { ...rrsig(name), ttl: 2 };
    signature.data.expiration = Math.floor(resolver.clock.wall() / 1000) + 3;
    return { flags: AD, answers: [a(name, "192.0.2.1", 2), signature] };
  }, "cache_min_ttl = 60");
  const signed = () => resolver.ask("s.example.com", "A", { dnssecOk: true });
  expect((await signed()).answers[0].ttl).toBe(2);
  resolver.clock.advance(4);
  const fresh = await signed();
  expect(fresh.flag_ad).toBeTrue();
  expect(fresh.answers[1].data.expiration).toBeGreaterThan(resolver.clock.wall() / 1000);
  resolver.upstream.script = () => ({ rcode: 2 });
  resolver.clock.advance(4);
  expect(await signed()).toMatchObject({ rcode: "NOERROR", flag_ad: false });
});

test("a forwarded domain keeps its own TTLs", async () => {
  using cluster = await mockUpstream(({ name }) =>
    name.startsWith("gone")
      ? { rcode: NXDOMAIN, authorities: [soa("corp", 5)] }
      : { answers: [a(name, "10.0.0.1", 5)] },
  );
  await using resolver = await resolverWith(
    ({ name }) => ({ answers: [a(name, "192.0.2.1", 5)] }),
    "cache_min_ttl = 60\ncache_neg_min_ttl = 60\nforwarding_rules = 'forward.txt'",
    { files: { "forward.txt": `corp 127.0.0.1:${cluster.port}` } },
  );
  expect((await resolver.ask("pod.corp")).answers[0].ttl).toBe(5);
  expect((await resolver.ask("gone.corp")).authorities[0].ttl).toBe(5);
  expect((await resolver.ask("www.example.com")).answers[0].ttl).toBe(60);
});
