/** What validation leaves in the cache, and who may use it: other workers, reloads, successors and the fleet. */
import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { Clock } from "../../src/system/clock.ts";
import recorded from "../cache/format-1/recorded.json";
import { all, files, settings } from "../cache/format-1/scene.ts";
import { AD, CD, RD, times } from "../support/dns.ts";
import { eventually, freePort, lacks, scratchFolder } from "../support/harness.ts";
import { a, mockUpstreams } from "../support/mock-upstream.ts";
import { startRedis } from "../support/redis.ts";
import { configFor, startResolver } from "../support/resolver.ts";
import { lacksSigningPeers, startTree, stripped } from "../support/signed-zones.ts";
import { startSuccession } from "../support/takeover.ts";

const WWW = "www.signed.test";
const VALIDATE = "[dnssec]\nvalidate = true\ntrust_anchor_file = 'anchors'";
const lacksRedis = () => lacks("redis-server", "redis-cli");
const keyQuestions = ({ requests }) => requests.filter(({ questionType }) => /^(DS|DNSKEY)$/.test(questionType)).length;
const stripsAddresses = (reply, { questionType }) => (questionType === "A" ? stripped(reply) : undefined);

async function statusOf(resolver, name = WWW) {
  const { rcode, flag_ad } = await resolver.ask(name, "A", { flags: RD | AD });
  return rcode === "SERVFAIL" ? "bogus" : flag_ad ? "secure" : "plain";
}

describe.skipIf(lacksSigningPeers())("validated answers and keys", () => {
  let tree;
  beforeAll(async () => {
    tree = await startTree({
      test: { records: "into CNAME www.signed.test." },
      "signed.test": { records: "* A 192.0.2.1\nwww A 192.0.2.1" },
    });
  });
  afterAll(() => tree?.[Symbol.asyncDispose]());

  test.each(["cache = true", "cache = false"])("workers fetch a chain once between them, with %s", async (cache) => {
    using relay = await tree.relay();
    await using resolver = await tree.validator(`workers = 3\n${cache}`, [relay]);
    expect(await statusOf(resolver)).toBe("secure");
    const first = keyQuestions(relay);
    // Each comes from a port of its own, and so to any worker.
    const statuses = await Promise.all(times(30, (n) => statusOf(resolver, `${n}.signed.test`)));
    expect([...new Set(statuses), keyQuestions(relay)]).toEqual(["secure", first]);
  });

  test.each([
    ["secure", () => undefined],
    ["bogus", stripsAddresses],
  ])("a prefetch is validated, and found %s", async (status, tamper) => {
    using relay = await tree.relay();
    await using resolver = await tree.validator("cache_prefetch = true\ncache_prefetch_threshold = 1", [relay]);
    for (let round = 0; round < 3; round++) await statusOf(resolver);
    relay.tamper = tamper;
    resolver.clock.advance(275);
    await eventually(() => expect(relay.count(WWW)).toBeGreaterThan(1));
    await eventually(async () => {
      expect((await resolver.ask(WWW)).answers[0]?.ttl ?? Infinity).toBeGreaterThan(200);
      expect(await statusOf(resolver)).toBe(status);
    });
  });

  test.each([undefined, "test", "signed.test", "WWW.Signed.Test"])("flushing %p mends a broken chain", async (name) => {
    using relay = await tree.relay((reply, request) => (request.name === "signed.test" ? stripped(reply) : undefined));
    const admin = `127.0.0.1:${await freePort()}`;
    await using resolver = await tree.validator(`[admin]\nlisten_address = '${admin}'`, [relay]);
    expect(await statusOf(resolver)).toBe("bogus");
    relay.tamper = () => undefined;
    expect(await statusOf(resolver, "other.signed.test")).toBe("bogus");
    const request = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify({ name }) };
    expect((await fetch(`http://${admin}/api/cache/flush`, request)).status).toBe(200);
    expect(await statusOf(resolver)).toBe("secure");
  });

  const ownZone = (origin) => `[[zone]]\norigin = '${origin}'\nrecords = '@ A 192.0.2.9'`;
  const FORWARDS = "forwarding_rules = 'forwarding'";

  describe.each([
    ["validation off", ""],
    ["a negative anchor", `${VALIDATE}\ninsecure = ['signed.test']`],
    ["a local zone", `${VALIDATE}\n${ownZone("signed.test")}`],
    ["a forwarded domain", `${FORWARDS}\n${VALIDATE}`],
  ])("an answer let through by %s", (_, lax) => {
    const start = (toml, relay) =>
      startResolver(toml, [relay], { files: { anchors: tree.anchor, forwarding: "signed.test 127.0.0.1:9" } });
    /** The alias keeps its signature, and its target loses it. */
    const stripsTarget = (reply, { name }) =>
      name === "into.test"
        ? {
            answers: reply.answers.filter((record) => record.type !== "RRSIG" || record.name === name),
          }
        : undefined;

    test("is not served after a reload to full validation, nor after a restart", async () => {
      using relay = await tree.relay(stripsTarget);
      using state = scratchFolder();
      const top = `state_dir = '${state.root}'\n`;
      {
        await using resolver = await start(top + lax, relay);
        expect(await statusOf(resolver, "into.test")).toBe("plain");
        for (const [toml, status] of [
          [VALIDATE, "bogus"],
          [lax, "plain"],
        ]) {
          resolver.folder.write("resolver.toml", configFor(resolver.port, top + toml, [relay]));
          expect((await resolver.service.reload()).errors).toEqual([]);
          expect(await statusOf(resolver, "into.test")).toBe(status);
        }
      }
      await using restarted = await start(top + VALIDATE, relay);
      await restarted.logged(/restored 0 .* left out 1 .* not validated under these anchors/);
      expect(await statusOf(restarted, "into.test")).toBe("bogus");
    });

    test.skipIf(lacksRedis())("is not taken from Redis by an instance that validates in full", async () => {
      await using redis = await startRedis();
      using relay = await tree.relay(stripsTarget);
      await using sender = await start(`${lax}\n${redis.toml}`, relay);
      await sender.logged(/is connected/);
      expect(await statusOf(sender, "into.test")).toBe("plain");
      await eventually(async () => expect(await redis.answerKeys()).toHaveLength(1));
      await using receiver = await startAfterMarker(redis, (toml) => start(`${VALIDATE}\n${toml}`, relay));
      expect(await statusOf(receiver, "into.test")).toBe("bogus");
    });
  });

  /** An instance that has read Redis, which it shows by taking one answer that a twin shared. */
  async function startAfterMarker(redis, start) {
    const before = (await redis.answerKeys()).length;
    await using twin = await start(redis.toml);
    await twin.logged(/is connected/);
    await statusOf(twin, "marker.signed.test");
    await eventually(async () => expect(await redis.answerKeys()).toHaveLength(before + 1));
    const resolver = await start(redis.toml);
    await resolver.logged(/took 1 cached answers/);
    return resolver;
  }

  test("a reload keeps the cache for a new private zone, and drops answers and keys with their anchor", async () => {
    using relay = await tree.relay();
    await using resolver = await tree.validator("", [relay]);
    expect(await statusOf(resolver)).toBe("secure");
    resolver.folder.write("resolver.toml", configFor(resolver.port, `${VALIDATE}\n${ownZone("my.lan")}`, [relay]));
    expect((await resolver.service.reload()).errors).toEqual([]);
    expect([await statusOf(resolver), relay.count(WWW)]).toEqual(["secure", 1]);
    resolver.folder.write("anchors", tree.zones.test.ds.replace("test.", "."));
    expect((await resolver.service.reload()).errors).toEqual([]);
    expect([await statusOf(resolver), await statusOf(resolver, "new.signed.test")]).toEqual(["bogus", "bogus"]);
  });

  test("a takeover keeps each answer with its status, and goes on validating", async () => {
    using relay = await tree.relay();
    using folder = scratchFolder({ anchors: tree.anchor });
    const dnssec = `dnssec = { validate = true, trust_anchor_file = '${folder.path("anchors")}' }`;
    const top = `state_dir = 'state'\nserver_names = ['relay']\n${dnssec}`;
    await using server = await startSuccession(top, `[static.relay]\nurl = '${relay.url}'`);
    expect(await statusOf(server)).toBe("secure");
    relay.tamper = stripsAddresses;
    expect(await statusOf(server, "other.signed.test")).toBe("bogus");
    relay.tamper = () => undefined;
    await server.takeOver();
    expect([await statusOf(server), await statusOf(server, "other.signed.test")]).toEqual(["secure", "bogus"]);
    expect(await statusOf(server, "new.signed.test")).toBe("secure");
    expect(relay.count(WWW)).toBe(1);
  });

  test.skipIf(lacksRedis())("the fleet shares only what was checked, and no TTL floor extends it", async () => {
    await using redis = await startRedis();
    using relay = await tree.relay((reply, { name }) => (name === "bad.signed.test" ? stripped(reply) : undefined));
    await using sender = await tree.validator(redis.toml, [relay]);
    const clock = new Clock();
    clock.setWall(Date.UTC(2001, 0));
    await using unset = await tree.validator(redis.toml, [relay], { clock });
    await Promise.all([sender.logged(/is connected/), unset.logged(/is connected/)]);
    expect(await statusOf(unset, "undated.signed.test")).toBe("plain");
    expect(await statusOf(sender, "bad.signed.test")).toBe("bogus");
    await sender.ask("bad.signed.test", "A", { flags: RD | CD });
    expect(await statusOf(sender)).toBe("secure");
    await eventually(async () => expect(await redis.answerKeys()).toHaveLength(1));

    await using receiver = await tree.validator(`cache_min_ttl = 3000\n${redis.toml}`, [relay]);
    await receiver.logged(/took 1 cached answers/);
    expect([await statusOf(receiver), relay.count(WWW)]).toEqual(["secure", 1]);
    expect((await receiver.ask(WWW)).answers[0].ttl).toBeLessThanOrEqual(300);
  });

  describe("format 1", () => {
    function start(toml, mocks, saved = {}) {
      const clock = new Clock();
      clock.setWall(recorded.at + 100_000);
      return tree.validator(settings + toml, mocks, { clock, files: { ...files, ...saved } });
    }
    const unsigned = ({ name }) => ({ answers: [a(name, "192.0.2.99")] });

    test("a snapshot loads, and none of its answers is served", async () => {
      using mocks = await mockUpstreams(3, unsigned);
      const snapshot = readFileSync(`${import.meta.dir}/../cache/format-1/cache.snapshot`);
      await using resolver = await start("", mocks, { "state/cache.snapshot": snapshot });
      await resolver.logged(new RegExp(`restored 0 cached answers, and left out ${all.length} `));
      expect(await statusOf(resolver, "plain.test")).toBe("bogus");
    });

    test.skipIf(lacksRedis())("its answers in Redis are left to the instances that do not validate", async () => {
      await using redis = await startRedis();
      await redis.cli("MSET", ...Object.entries(recorded.redis).flat());
      using mocks = await mockUpstreams(3, unsigned);
      await using validator = await start(redis.toml, mocks);
      await validator.logged(/is connected/);
      await using other = await startResolver(settings + redis.toml, mocks, { clock: validator.clock, files });
      await other.logged(/took \d+ cached answers/);
      expect(await statusOf(validator, "plain.test")).toBe("bogus");
      expect(validator.logs.join("\n")).not.toMatch(/took/);
    });
  });
});
