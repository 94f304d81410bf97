/** Dynamic records in Redis. The files in zones/format-1 were written by commit 7825a36. */
import { describe, expect, test } from "bun:test";
import { RedisClient } from "bun";
import { readFileSync, writeFileSync } from "node:fs";
import { times } from "./support/dns.ts";
import { eventually, lacks, scratchFolder } from "./support/harness.ts";
import { PASSWORD, startRedis } from "./support/redis.ts";
import { resolverWith } from "./support/resolver.ts";
import { nsupdate, txt, update, ZONE_FILES, zoneToml } from "./support/tsig.ts";
import released from "./zones/format-1/redis.json";

const [OLD_KEY, KEY, JOURNAL] = ["v1:zone", "v2:zone", "v2:journal"].map((kind) => `resolver:${kind}:dyn.test`);
const ZONE = ZONE_FILES.files["dyn.zone"];

const start = (redis, top = "", zone = ZONE) =>
  resolverWith(undefined, zoneToml(top, redis.toml), { files: { "dyn.zone": zone } });
const add = async ({ port }, ...names) =>
  expect(
    await update(
      port,
      names.map((name) => txt(`${name}.dyn.test`, "x")),
      { tcp: true },
    ),
  ).toBe("NOERROR");
const change = async ({ port }, ...lines) => expect(await nsupdate(port, lines, { tcp: true })).toBe("NOERROR");
const serves = (instance, name, type, data) =>
  eventually(async () => expect((await instance.ask(`${name}.dyn.test`, type)).data.map(String)).toEqual(data));
const serialOf = async (instance) => (await instance.ask("dyn.test", "SOA")).data[0].serial;
const storeAsReleased = (redis, text) =>
  redis.cli("HSET", OLD_KEY, "digest", Bun.SHA256.hash(text, "hex"), "text", text);

async function expectReleasedRecords(instance) {
  await serves(instance, "host", "A", ["192.0.2.77"]);
  await serves(instance, "host", "AAAA", ["2001:db8::77"]);
  await serves(instance, "_acme-challenge", "TXT", ["token"]);
  await serves(instance, "alias", "CNAME", []);
  await serves(instance, "last", "CNAME", ["host.dyn.test"]);
  expect((await instance.ask("mail.dyn.test", "MX")).data[0].preference).toBe(10);
  expect((await instance.ask("www.dyn.test")).answers[0].ttl).toBe(5);
  expect((await instance.ask("dyn.test", "SOA")).data[0]).toMatchObject({ rname: "other.dyn.test", serial: 501 });
}

describe.skipIf(lacks("redis-server", "redis-cli", "nsupdate"))("dynamic records in a fleet", () => {
  test("a release's Redis data opens whole, and then moves to the new key", async () => {
    await using redis = await startRedis();
    await redis.cli("HSET", OLD_KEY, "digest", released.digest, "text", released.text);
    {
      await using first = await start(redis);
      await expectReleasedRecords(first);
      await eventually(async () => expect(await redis.cli("EXISTS", OLD_KEY)).toBe("0"));
    }
    await using second = await start(redis);
    await expectReleasedRecords(second);
  });

  test("a release's database restores an empty Redis, and brings no deleted record back", async () => {
    await using redis = await startRedis();
    const database = readFileSync(`${import.meta.dir}/zones/format-1/fleet.sqlite`);
    using state = scratchFolder({ "a/dynamic-records.sqlite": database, "b/dynamic-records.sqlite": database });
    const kept = (name) => start(redis, `state_dir = '${state.path(name)}'`);
    {
      await using first = await kept("a");
      await using blank = await start(redis);
      await expectReleasedRecords(blank);
      await change(first, "del host.dyn.test A");
    }
    await redis.cli("FLUSHALL");
    await using late = await kept("b");
    await using _first = await kept("a");
    await serves(late, "host", "A", []);
    await serves(late, "host", "AAAA", ["2001:db8::77"]);
  });

  test("changes pass both ways while an instance of a release listens", async () => {
    await using redis = await startRedis();
    const old = new RedisClient(`redis://:${PASSWORD}@127.0.0.1:${redis.port}`);
    using _ = { [Symbol.dispose]: () => old.close() };
    await old.subscribe("resolver:v1:answers", () => {});
    await storeAsReleased(redis, released.text);
    await using instance = await start(redis);
    await expectReleasedRecords(instance);
    await add(instance, "new");
    const stored = await eventually(async () => {
      const zone = JSON.parse(await redis.cli("HGET", OLD_KEY, "text"));
      expect([zone.serial, atob(zone.edits.at(-1).name)]).toEqual([502, "\x03new\x03dyn\x04test\0"]);
      return zone;
    });
    await storeAsReleased(redis, JSON.stringify({ ...stored, serial: 503, edits: stored.edits.slice(0, -1) }));
    await change(instance, "prereq nxdomain new.dyn.test");
    await serves(instance, "new", "TXT", []);
  });

  test("an update's traffic does not grow with the zone, and deletions leave nothing", async () => {
    await using redis = await startRedis();
    await using one = await start(redis);
    await using two = await start(redis);
    const traffic = async () => {
      const stats = await redis.cli("INFO", "stats");
      return [...stats.matchAll(/total_net_(?:in|out)put_bytes:(\d+)/g)].reduce((sum, [, bytes]) => sum + +bytes, 0);
    };
    for (let batch = 0; batch < 5; batch++) await add(one, ...times(1000, (n) => `${n}.${batch}`));
    await serves(two, "999.4", "TXT", ["x"]);
    const [before, fields] = [await traffic(), await redis.cli("HLEN", KEY)];
    await add(one, "brief");
    await serves(two, "brief", "TXT", ["x"]);
    await change(one, "del brief.dyn.test");
    await serves(two, "brief", "TXT", []);
    // The zone takes over 1 MB.
    expect((await traffic()) - before).toBeLessThan(50_000);
    expect(await redis.cli("HLEN", KEY)).toBe(fields);
  });

  test("more deletions than one write takes are restored to Redis, and reach a newcomer", async () => {
    await using redis = await startRedis();
    const zone = [ZONE, ...times(10_100, (n) => `n${n % 101} A 10.0.0.${Math.floor(n / 101)}`)].join("\n");
    await using one = await start(redis, "", zone);
    await change(one, ...times(101, (n) => `del n${n}.dyn.test`));
    const fields = await redis.cli("HLEN", KEY);
    await redis.cli("FLUSHALL");
    await eventually(async () => expect(await redis.cli("HLEN", KEY)).toBe(fields), 20_000);
    await using two = await start(redis, "", zone);
    await change(two, "prereq nxdomain n0.dyn.test", "prereq nxdomain n100.dyn.test");
    expect(one.logs.concat(two.logs).join()).not.toContain("damaged");
  });

  test("an instance reads the whole zone when the journal falls short, and mends a lost field", async () => {
    await using redis = await startRedis();
    using state = scratchFolder();
    const kept = () => start(redis, `state_dir = '${state.root}'`);
    {
      await using one = await kept();
      await add(one, "first", "second");
    }
    await redis.cli("DEL", JOURNAL);
    await redis.cli("HDEL", KEY, (await redis.cli("HKEYS", KEY)).match(/^edit .*/m)[0]);
    await using one = await kept();
    await one.logged(/it is damaged/);
    await using two = await start(redis);
    for (const name of ["first", "second"]) await serves(two, name, "TXT", ["x"]);
  });

  test("records from before the fleet join it, and conflicts end alike everywhere", async () => {
    await using redis = await startRedis();
    using state = scratchFolder();
    const top = `state_dir = '${state.root}'`;
    {
      await using alone = await start({ toml: "" }, top);
      await add(alone, "own", "contested");
    }
    await using one = await start(redis);
    await change(one, "add contested.dyn.test 60 CNAME www.dyn.test.");
    await using two = await start(redis, top);
    for (const instance of [one, two]) {
      await serves(instance, "own", "TXT", ["x"]);
      await serves(instance, "contested", "CNAME", ["www.dyn.test"]);
    }
    await change(one, "del contested.dyn.test");
    for (const instance of [one, two]) await serves(instance, "contested", "TXT", []);
    await eventually(async () => expect(await serialOf(two)).toBe(await serialOf(one)));
  });

  test("the deletion of a configured record reaches all, and lapses with the record", async () => {
    await using redis = await startRedis();
    await using one = await start(redis, "", `${ZONE}\ngone TXT x\n`);
    await using two = await start(redis, "", `${ZONE}\ngone TXT x\n`);
    await change(one, "del gone.dyn.test");
    await serves(two, "gone", "TXT", []);
    const serial = await serialOf(one);
    for (const instance of [one, two]) {
      writeFileSync(instance.folder.path("dyn.zone"), ZONE);
      await instance.service.reload();
    }
    await add(two, "later");
    await serves(one, "later", "TXT", ["x"]);
    expect(await serialOf(one)).toBeGreaterThan(serial + 1);
    expect((await redis.cli("HKEYS", KEY)).match(/^edit /gm)).toHaveLength(1);
  });
});
