import { describe, expect, test } from "bun:test";
import { Clock } from "../src/system/clock.ts";
import { eventually, freePort, lacks, scratchFolder } from "./support/harness.ts";
import { a, mockUpstream } from "./support/mock-upstream.ts";
import { startRedis } from "./support/redis.ts";
import { startResolver } from "./support/resolver.ts";

const [OLD, NEW] = ["192.0.2.1", "192.0.2.2"];
const answering = (address) => (query) => ({ answers: [a(query.name, address)] });
const addressOf = async (instance, name) => (await instance.ask(name)).data[0];

async function start(redis, upstream, top = "", options = {}) {
  const port = await freePort();
  const toml = `${top}\n[admin]\nlisten_address = '127.0.0.1:${port}'\n${redis.toml}`;
  const instance = await startResolver(toml, [upstream], options);
  await instance.logged(/is connected/);
  const flush = async (name) => {
    const request = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify({ name }) };
    expect((await fetch(`http://127.0.0.1:${port}/api/cache/flush`, request)).status).toBe(200);
  };
  return Object.assign(instance, { flush });
}

describe.skipIf(lacks("redis-server", "redis-cli"))("a flush", () => {
  test("reaches the other instances and Redis, and spares other names", async () => {
    await using redis = await startRedis();
    using upstream = await mockUpstream(answering(OLD));
    await using one = await start(redis, upstream);
    await using two = await start(redis, upstream);
    for (const name of ["www.moved.example", "kept.example"]) for (const each of [one, two]) await each.ask(name);
    await eventually(async () => expect(await redis.answerKeys()).toHaveLength(2));
    for (const key of await redis.answerKeys()) await redis.cli("COPY", key, key.replace(":v2:", ":v1:"));
    upstream.script = answering(NEW);

    await one.flush("Moved.Example");
    await two.logged(/flushed 1 cached answers, as another/);
    await eventually(async () => expect(await redis.cli("KEYS", "*:answers:*")).toMatch(/^\S+\n\S+$/));
    expect([await addressOf(two, "www.moved.example"), await addressOf(two, "kept.example")]).toEqual([NEW, OLD]);

    await eventually(async () => expect(await redis.answerKeys()).toHaveLength(2));
    await two.flush(undefined);
    await eventually(async () => expect(await redis.cli("KEYS", "*:answers:*")).toBe(""));
    await eventually(async () => expect(await addressOf(one, "kept.example")).toBe(NEW));
  });

  test("made during an outage goes out afterwards, over a damaged list", async () => {
    await using redis = await startRedis();
    using upstream = await mockUpstream(answering(OLD));
    await using one = await start(redis, upstream);
    await using two = await start(redis, upstream);
    await two.ask("moved.example");
    upstream.script = answering(NEW);
    await redis.kill();
    await one.flush("moved.example");
    await redis.start();
    await redis.cli("HSET", "resolver:v1:flushes", "digest", "x", "text", '[{"name":"..","at":1}]');
    await eventually(async () => expect(await addressOf(two, "moved.example")).toBe(NEW));
  });

  test("reaches an instance that was stopped, and takes only what is older", async () => {
    await using redis = await startRedis();
    using upstream = await mockUpstream(answering(OLD));
    using state = scratchFolder();
    const clock = new Clock();
    const returning = () => start(redis, upstream, `state_dir = '${state.path("state")}'`, { clock });
    await using one = await start(redis, upstream);
    {
      await using away = await returning();
      await away.ask("before.example");
    }
    await one.flush("example");
    clock.advance(10);
    {
      await using away = await returning();
      await away.logged(/flushed 1 cached answers, as another/);
      await away.ask("after.example");
    }
    upstream.script = answering(NEW);
    await using away = await returning();
    expect([await addressOf(away, "before.example"), await addressOf(away, "after.example")]).toEqual([NEW, OLD]);
  });
});
