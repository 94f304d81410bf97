import { describe, expect, test } from "bun:test";
import { readFileSync, statSync } from "node:fs";
import { Clock } from "../../src/system/clock.ts";
import { CD, RD, times } from "../support/dns.ts";
import { eventually, scratchFolder } from "../support/harness.ts";
import { a, gated, mockUpstream, NXDOMAIN, SERVFAIL, soa } from "../support/mock-upstream.ts";
import { resolverWith, startResolver } from "../support/resolver.ts";

const giving =
  (address, ttl = 300) =>
  ({ name }) => ({ answers: [a(name, address, ttl)] });
const repeat = async (count, action) => {
  for (let n = 0; n < count; n++) await action();
};

describe("serve-stale", () => {
  test.each([
    ["fails", (upstream) => (upstream.script = () => ({ rcode: SERVFAIL }))],
    ["is silent", (upstream) => (upstream.silent = true)],
    ["is gone", (upstream) => upstream.close()],
  ])("when the upstream %s, names seen before are answered, until the limit", async (_, fault) => {
    const script = (request) =>
      request.name === "nope.test" ? { rcode: NXDOMAIN, authorities: [soa("test")] } : giving()(request);
    await using resolver = await resolverWith(script, "timeout = 300\ncache_serve_stale = 1000");
    await Promise.all([resolver.ask("seen.test"), resolver.ask("nope.test")]);
    fault(resolver.upstream);
    resolver.clock.advance(400);
    await repeat(2, async () => {
      const stale = {
        questions: [{ name: "SEEN.test" }],
        answers: [{ data: "192.0.2.1", ttl: 30 }],
        error: { code: 3 },
      };
      expect(await resolver.ask("SEEN.test")).toMatchObject(stale);
    });
    expect(await resolver.ask("nope.test")).toMatchObject({ rcode: "NXDOMAIN", error: { code: 19 } });
    resolver.clock.advance(1000);
    expect((await resolver.ask("seen.test")).rcode).toBe("SERVFAIL");
  });

  test("a storm on an expired name makes one refresh, which goes on behind the stale answers", async () => {
    await using resolver = await resolverWith(undefined, "workers = 2\ntimeout = 30000");
    await resolver.ask("hot.test");
    const slow = (resolver.upstream.script = gated(giving("192.0.2.2")));
    resolver.clock.advance(301);
    const replies = await Promise.all(times(200, () => resolver.ask("hot.test")));
    expect(replies.map((reply) => reply.data[0])).toEqual(times(200, () => "192.0.2.1"));
    slow.open();
    await eventually(async () =>
      expect(await resolver.ask("hot.test")).toMatchObject({ data: ["192.0.2.2"], error: undefined }),
    );
    // A query that is sent again keeps its port and ID.
    expect(new Set(resolver.upstream.requests.map(({ id, sourcePort }) => `${sourcePort} ${id}`)).size).toBe(2);
  });

  test.each([
    ["when it is off", "cache_serve_stale = 0", 300],
    ["after a newer answer that could not be cached", "", 0],
  ])("nothing stale is served %s", async (_, toml, ttl) => {
    await using resolver = await resolverWith(undefined, toml);
    for (const script of [giving("192.0.2.2", ttl), () => ({ rcode: SERVFAIL })]) {
      await resolver.ask("example.com");
      resolver.upstream.script = script;
      resolver.clock.advance(301);
    }
    expect((await resolver.ask("example.com")).rcode).toBe("SERVFAIL");
  });
});

describe("prefetch", () => {
  test.each([5, 300, 80_000])("the second hit qualifies a name with TTL %d, and the first does not", async (ttl) => {
    await using resolver = await resolverWith(
      giving("192.0.2.1", ttl),
      "cache_prefetch = true\ncache_prefetch_window = 90000",
    );
    const options = { dnssecOk: true, flags: RD | CD };
    await repeat(2, () => resolver.ask("cold.test"));
    await repeat(3, () => resolver.ask("hot.test", "A", options));
    resolver.upstream.script = giving("192.0.2.2", 300);
    resolver.clock.advance(ttl - 3);
    await eventually(() => expect(resolver.upstream.count("hot.test")).toBe(2));
    await eventually(async () => expect((await resolver.ask("hot.test", "A", options)).data).toEqual(["192.0.2.2"]));
    expect([resolver.upstream.count("cold.test"), resolver.upstream.count("hot.test")]).toEqual([1, 2]);
  });

  test("a name is kept fresh only within the window", async () => {
    await using resolver = await resolverWith(undefined, "cache_prefetch = true\ncache_prefetch_window = 400");
    await repeat(3, () => resolver.ask("old.test"));
    resolver.upstream.script = giving("192.0.2.2");
    resolver.clock.advance(290);
    await eventually(() => expect(resolver.upstream.count("old.test")).toBe(2));
    await repeat(3, () => resolver.ask("new.test"));
    resolver.clock.advance(290);
    await eventually(() => expect(resolver.upstream.count("new.test")).toBe(2));
    expect(resolver.upstream.count("old.test")).toBe(2);
  });

  test("refreshes are spread out at the configured rate", async () => {
    const toml = "cache_prefetch = true\ncache_prefetch_threshold = 0\ncache_prefetch_rate = 5";
    await using resolver = await resolverWith(undefined, toml);
    await Promise.all(times(30, (n) => resolver.ask(`${n}.test`)));
    const seconds = [];
    resolver.upstream.script = (request) => (seconds.push(resolver.clock.seconds()), giving()(request));
    resolver.clock.advance(275);
    await eventually(() => expect(seconds.length).toBeGreaterThanOrEqual(15));
    expect(seconds[14] - seconds[0]).toBeGreaterThanOrEqual(1);
  });
});

test("cache_exclude covers a domain and its subdomains", async () => {
  await using resolver = await resolverWith(undefined, "cache_exclude = ['Dyn.test']");
  const names = ["dyn.test", "a.dyn.test", "notdyn.test"];
  await repeat(2, () => Promise.all(names.map((name) => resolver.ask(name))));
  expect(names.map((name) => resolver.upstream.count(name))).toEqual([2, 2, 1]);
});

test("an answer that may not be cached still reaches the workers that waited for it", async () => {
  const script = gated(giving("192.0.2.1", 0));
  await using resolver = await resolverWith(script, "workers = 4");
  const replies = Promise.all(times(20, () => resolver.ask("zero.test")));
  await Promise.all(times(40, () => resolver.ask("example.com", "AXFR")));
  script.open();
  expect((await replies).map((reply) => reply.answers[0].ttl)).toEqual(times(20, () => 0));
  expect(resolver.upstream.requests).toHaveLength(1);
});

describe("the snapshot", () => {
  async function saved() {
    const folder = scratchFolder();
    const toml = `state_dir = '${folder.path("state")}'`;
    const upstream = await mockUpstream();
    await using resolver = await startResolver(toml, [upstream]);
    await resolver.ask("warm.test");
    upstream.script = giving("192.0.2.2", 200);
    const dispose = () => [folder, upstream].forEach((each) => each[Symbol.dispose]());
    return { ...folder, toml, upstream, file: folder.path("state/cache.snapshot"), [Symbol.dispose]: dispose };
  }

  test.each([
    ["ages while the resolver is down", 100, "", ["192.0.2.1"]],
    ["is not trusted as fresh if the clock has gone back", -100, "", ["192.0.2.2"]],
    [
      "is not used with other servers",
      0,
      "server_names = ['u1', 'u2']\n[static.u2]\nurl = 'udp://127.0.0.1:9'",
      ["192.0.2.2"],
    ],
    ["does not bring back what is now excluded", 0, "cache_exclude = ['test']", ["192.0.2.2"]],
  ])("%s", async (_, seconds, extra, data) => {
    using state = await saved();
    expect(statSync(state.file).mode & 0o777).toBe(0o600);
    const clock = new Clock();
    clock.setWall(Date.now() + seconds * 1000);
    await using resolver = await startResolver(`${state.toml}\n${extra}`, [state.upstream], { clock });
    const reply = await resolver.ask("warm.test");
    expect(reply.data).toEqual(data);
    expect(reply.answers[0].ttl).toBeWithin(190, 201);
  });

  test.each([
    ["empty", () => ""],
    ["cut short", (bytes) => bytes.subarray(0, -8)],
    ["changed", (bytes) => bytes.fill(9, 70, 71)],
    ["of a later format", (bytes) => bytes.fill(3, 4, 5)],
  ])("is ignored with a warning if it is %s", async (_, damage) => {
    using state = await saved();
    state.write("state/cache.snapshot", damage(readFileSync(state.file)));
    await using resolver = await startResolver(state.toml, [state.upstream]);
    await resolver.logged(/ignoring .*cache.snapshot/);
    expect((await resolver.ask("warm.test")).data).toEqual(["192.0.2.2"]);
  });
});
