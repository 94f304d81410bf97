import { describe, expect, test } from "bun:test";
import { CacheStore } from "../src/cache/store.ts";
import { Log } from "../src/observe/log.ts";
import { Overrides } from "../src/policy/blocking/overrides.ts";
import { Pauses } from "../src/policy/blocking/pauses.ts";
import { Fleet } from "../src/fleet/fleet.ts";
import { loadPlan } from "../src/runtime/main/plan/plan.ts";
import { Clock } from "../src/system/clock.ts";
import { ZoneUpdater } from "../src/zones/updates/updater.ts";
import { issueCertificate } from "./support/certificates.ts";
import { times } from "./support/dns.ts";
import { eventually, freePort, lacks, scratchFolder } from "./support/harness.ts";
import { a, mockUpstream } from "./support/mock-upstream.ts";
import { startPeer } from "./support/peers.ts";
import { PASSWORD, startRedis } from "./support/redis.ts";
import { tcpRelay } from "./support/relay.ts";
import { configFor, problemsIn, resolverWith, startBinary, startResolver } from "./support/resolver.ts";
import { nsupdate, txt, update, ZONE_FILES, zoneToml } from "./support/tsig.ts";

const CHALLENGE = "_acme-challenge.dyn.test";

const connected = (instance, count = 1) => instance.logged(new RegExp(`(is connected[^]*){${count}}`));
const zoneInstance = (redis, top = "") => resolverWith(undefined, zoneToml(top, redis.toml), ZONE_FILES);
const add = (instance, value) => update(instance.port, [txt(CHALLENGE, value)]);
const remove = (instance, value) => nsupdate(instance.port, [`update delete ${CHALLENGE} TXT ${value}`]);
const values = async (instance) => (await instance.ask(CHALLENGE, "TXT")).data.map(String).toSorted();
const serve = (instances, expected) =>
  eventually(async () => {
    for (const instance of instances) expect(await values(instance)).toEqual(expected.toSorted());
  });

test.each([
  "url = 'http://:hunter2@127.0.0.1'",
  "url = 'redis://'",
  "url = 'redis+unix://:hunter2@/run/redis.sock'",
  "url = 'redis+unix://:hunter2@localhost/run/redis.sock'",
  "url = 'redis://:hunter2@127.0.0.1/x'",
  "url = 'redis://127.0.0.1'\nprefix = 'a*'",
])("refuses %j without quoting it", async (settings) => {
  const problems = await problemsIn(`[redis]\n${settings}`);
  expect(problems).toMatch(/redis\.(url|prefix).*expected/);
  expect(problems).not.toContain("hunter2");
});

describe.skipIf(lacks("redis-server", "redis-cli", "nsupdate"))("a fleet", () => {
  test.each([
    ["from a trusted CA", "IP:127.0.0.1", "ca.pem", /is connected/],
    ["from an unknown CA", "IP:127.0.0.1", "other.pem", /is down: unable to verify/],
    ["for another host", "DNS:other.test", "ca.pem", /is down: .*does not match/],
  ])("over TLS, a certificate %s", async (_, names, trusted, outcome) => {
    const port = await freePort();
    const issuer = issueCertificate("Redis CA");
    const options = `--bind 127.0.0.1 --port 0 --tls-port ${port} --tls-cert-file cert --tls-key-file key --tls-auth-clients no`;
    const { cert, key } = issueCertificate("Redis", { issuer, names });
    await using _redis = await startPeer(port, { cert, key }, () => ["redis-server", ...options.split(" ")]);
    using upstream = await mockUpstream();
    await using resolver = await startBinary(`[redis]\nurl = 'rediss://127.0.0.1:${port}'`, [upstream], {
      files: { "ca.pem": issuer.cert, "other.pem": issueCertificate("Other CA").cert },
      wrap: (command) => ["env", `NODE_EXTRA_CA_CERTS=${trusted}`, "NODE_TLS_REJECT_UNAUTHORIZED=0", ...command],
    });
    await resolver.logged(/Redis at/);
    expect(resolver.output()).toMatch(outcome);
  });

  test("follows a FAILOVER behind one address, and reads from the replica until the address moves", async () => {
    await using old = await startRedis();
    await using next = await startRedis();
    for (const redis of [old, next])
      await redis.cli("CONFIG", "SET", "masterauth", PASSWORD, "repl-diskless-sync-delay", "0");
    await next.cli("REPLICAOF", "127.0.0.1", `${old.port}`);
    using address = await tcpRelay(old.port);
    const adminPort = await freePort();
    const admin = `[admin]\nlisten_address = '127.0.0.1:${adminPort}'\n`;
    await using instance = await zoneInstance({ toml: admin + old.toml.replace(old.port, address.port) });
    const isUp = (value) =>
      eventually(async () => {
        expect(await (await fetch(`http://127.0.0.1:${adminPort}/metrics`)).text()).toContain(`redis_up ${value}\n`);
      });
    expect(await add(instance, "before")).toBe("NOERROR");

    await eventually(async () => expect(await old.cli("FAILOVER")).toBe("OK"));
    await instance.logged(/is read-only/);
    await isUp(0);
    expect(await add(instance, "refused")).toBe("SERVFAIL");
    await using other = await zoneInstance(next);
    expect(await add(other, "elsewhere")).toBe("NOERROR");
    await serve([instance], ["before", "elsewhere"]);

    address.targetPort = next.port;
    await isUp(1);
    expect(await add(instance, "after")).toBe("NOERROR");
    await serve([instance, other], ["before", "elsewhere", "after"]);
    await eventually(() => expect(address.open()).toBe(2));
  });

  test("shares answers as they arrive, and with a newcomer, aged", async () => {
    await using redis = await startRedis();
    await using one = await resolverWith(undefined, redis.toml);
    await using two = await startResolver(`cache_exclude = ['private.example']\n${redis.toml}`, [one.upstream]);
    await Promise.all([connected(one), connected(two)]);
    await one.ask("private.example");
    await one.ask("ShArEd.example");
    one.upstream.script = () => ({ rcode: 2 });
    await eventually(async () => expect((await two.ask("shared.example")).data).toEqual(["192.0.2.1"]));
    expect((await two.ask("private.example")).rcode).toBe("SERVFAIL");
    const [key] = await redis.answerKeys();
    expect(Number(await redis.cli("TTL", key))).toBeWithin(250, 301);

    const clock = new Clock();
    clock.advance(100);
    await using late = await startResolver(redis.toml, [one.upstream], { clock });
    await late.logged(/took 2 cached answers/);
    expect((await late.ask("shared.example")).answers[0].ttl).toBeWithin(150, 201);
  });

  test("takes no answer that is damaged, or from other upstreams", async () => {
    await using redis = await startRedis();
    const upstream = await mockUpstream(({ name }) => ({ answers: [a(name, "192.0.2.2")] }));
    await using other = await startResolver(redis.toml, [upstream]);
    await using one = await resolverWith(undefined, redis.toml);
    await Promise.all([connected(one), connected(other)]);
    await one.ask("sound.example");
    const key = await eventually(async () => (await redis.answerKeys())[0].toString());
    const [time, entry] = (await redis.cli("GET", key)).split(" ");
    const misnamed = Buffer.from(atob(entry).replace("sound", "wrong"), "latin1").toBase64();
    const damaged = ["junk", `${time} !`, `${time} ${entry.slice(0, 48)}`, `${time} ${misnamed}`];
    await redis.cli("MSET", ...damaged.flatMap((text, index) => [key + index, text]));
    await using late = await startResolver(redis.toml, [one.upstream]);
    await late.logged(/took 1 cached answers/);
    expect((await other.ask("sound.example")).data).toEqual(["192.0.2.2"]);
    upstream.close();
  });

  test("keeps every value that instances add at once, and lets one of them win a prerequisite", async () => {
    await using redis = await startRedis();
    await using one = await zoneInstance(redis);
    await using two = await zoneInstance(redis);
    const added = times(20, (index) => `value ${index}`);
    const rcodes = await Promise.all(added.map((value, index) => add(index % 2 ? one : two, value)));
    expect(new Set(rcodes)).toEqual(new Set(["NOERROR"]));
    await serve([one, two], added);
    for (const instance of [one, two]) expect((await instance.ask("dyn.test", "SOA")).data[0].serial).toBe(30);

    const claim = ({ port }) =>
      nsupdate(port, ["prereq nxrrset lock.dyn.test TXT", `update add lock.dyn.test 60 TXT ${port}`]);
    expect((await Promise.all([claim(one), claim(two)])).toSorted()).toEqual(["NOERROR", "YXRRSET"]);
  });

  test("carries on without Redis, and restores one that comes back empty or damaged", async () => {
    await using redis = await startRedis();
    await using one = await zoneInstance(redis);
    await using two = await zoneInstance(redis);
    expect(await add(one, "kept")).toBe("NOERROR");
    await serve([two], ["kept"]);
    await redis.kill();
    expect(await add(two, "refused")).toBe("SERVFAIL");
    await two.logged(/SERVFAIL: Redis at/);
    await using three = await zoneInstance(redis);
    expect((await three.ask("www.example")).data).toEqual(["192.0.2.1"]);
    await redis.start();
    await connected(three);
    expect(await add(three, "new")).toBe("NOERROR");
    await serve([one, two, three], ["kept", "new"]);

    await redis.cli("HSET", "resolver:v2:zone:dyn.test", "head", "x", "serial", "{}");
    await eventually(async () => expect(await redis.cli("HGET", "resolver:v2:zone:dyn.test", "serial")).toBe("12"));
    await serve([one, two, three], ["kept", "new"]);
    expect([one, two, three].flatMap(({ logs }) => logs).join()).not.toContain(PASSWORD);
  });

  test("joins histories that parted when Redis lost its data, across restarts", async () => {
    await using redis = await startRedis();
    using state = scratchFolder();
    const start = (name) => zoneInstance(redis, `state_dir = '${state.path(name)}'`);
    {
      await using ahead = await start("ahead");
      {
        await using behind = await start("behind");
        await add(ahead, "deleted");
        await serve([behind], ["deleted"]);
      }
      expect([await remove(ahead, "deleted"), await add(ahead, "missed")]).toEqual(["NOERROR", "NOERROR"]);
    }
    await redis.cli("FLUSHALL");
    await using behind = await start("behind");
    expect(await add(behind, "later")).toBe("NOERROR");
    await using ahead = await start("ahead");
    await serve([ahead, behind], ["missed", "later"]);
  });

  test("times out on a frozen Redis, and answers meanwhile", async () => {
    await using redis = await startRedis();
    await using one = await zoneInstance(redis);
    await connected(one);
    redis.signal("SIGSTOP");
    const updating = add(one, "frozen");
    expect((await one.ask("www.example")).data).toEqual(["192.0.2.1"]);
    expect(await updating).toBe("SERVFAIL");
    await one.logged(/no reply within/);
    redis.signal("SIGCONT");
    await eventually(async () => expect(await add(one, "thawed")).toBe("NOERROR"));
  });

  test("refuses updates while Redis is full, and leaves no connection behind", async () => {
    await using redis = await startRedis();
    {
      await using one = await zoneInstance(redis);
      await redis.cli("CONFIG", "SET", "maxmemory", "1");
      expect(await add(one, "refused")).toBe("SERVFAIL");
      await one.logged(/SERVFAIL: Redis at .*OOM/);
      await redis.cli("CONFIG", "SET", "maxmemory", "0");
      expect(await add(one, "taken")).toBe("NOERROR");
      await serve([one], ["taken"]);
    }
    await eventually(async () => expect(await redis.cli("INFO", "clients")).toMatch(/connected_clients:1\b/));
  });

  test("reports a wrong password without quoting it", async () => {
    await using redis = await startRedis();
    await using one = await resolverWith(undefined, redis.toml.replace(PASSWORD, "hunter2"));
    await one.logged(/Redis at 127.0.0.1:\d+ is down/);
    expect(one.logs.join()).not.toContain("hunter2");
  });

  test("shares pauses, and the latest change wins after an outage", async () => {
    await using redis = await startRedis();
    using one = await pausable(redis);
    using two = await pausable(redis);
    const agree = (groups) =>
      eventually(() => {
        for (const { fleet } of [one, two]) fleet.maintain();
        expect([one.fleet.up, two.fleet.up, one.pauses.groups, two.pauses.groups]).toEqual([
          true,
          true,
          groups,
          groups,
        ]);
      });
    await one.pauses.pause("kids", 600);
    await agree(["kids"]);
    await two.pauses.resume("*");
    await agree([]);
    await redis.kill();
    await one.pauses.pause("earlier", undefined);
    two.clock.advance(5);
    await two.pauses.pause("later", undefined);
    await redis.start();
    await agree(["later"]);
    await one.pauses.resume("later");
    await agree([]);
  });
});

async function pausable(redis) {
  using folder = scratchFolder({ "resolver.toml": configFor(5398, redis.toml, [{ url: "udp://127.0.0.1:9" }]) });
  const plan = await loadPlan(folder.path("resolver.toml"));
  const [clock, log] = [new Clock(), new Log(() => {})];
  const pauses = new Pauses(clock, async () => {});
  const zones = new ZoneUpdater(undefined, async () => {}, log);
  const fleet = new Fleet({
    plan: () => plan,
    store: new CacheStore(CacheStore.allocate(16), 1),
    zones,
    pauses,
    overrides: new Overrides(clock, async () => {}),
    clock,
    log,
  });
  return { fleet, pauses, clock, [Symbol.dispose]: () => fleet.close() };
}
