import { expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { Clock } from "../../../src/system/clock.ts";
import { eventually, lacks } from "../../support/harness.ts";
import { a, mockUpstreams } from "../../support/mock-upstream.ts";
import { startRedis } from "../../support/redis.ts";
import { startResolver } from "../../support/resolver.ts";
import recorded from "./recorded.json";
import { all, files, outcomes, settings, shared } from "./scene.ts";

const snapshot = readFileSync(`${import.meta.dir}/cache.snapshot`);
const fresh = ({ name }) => ({ answers: [a(name, "192.0.2.99")] });

function start(toml, mocks, saved = undefined) {
  const clock = new Clock();
  clock.setWall(recorded.at + 100_000);
  return startResolver(toml, mocks, { clock, files: { ...files, ...(saved && { "state/cache.snapshot": saved }) } });
}

test("a snapshot of format 1 loads whole, each answer for its own set, and is saved again as format 2", async () => {
  using mocks = await mockUpstreams(3, fresh);
  let saved = snapshot;
  for (const format of [1, 2]) {
    expect(saved.readUInt32LE(4)).toBe(format);
    await using resolver = await start(settings, mocks, saved);
    expect(resolver.logs).toContain(`restored ${all.length} cached answers`);
    expect(await outcomes(resolver, all)).toEqual(recorded.answers);
    expect((await resolver.ask("plain.test")).answers[0].ttl).toBeWithin(180, 202);
    await resolver.service.handOver(async () => {});
    saved = readFileSync(resolver.folder.path("state/cache.snapshot"));
  }
  expect(mocks.flatMap(({ requests }) => requests)).toEqual([]);
});

test("it is ignored with default servers of other names", async () => {
  using mocks = await mockUpstreams(3, fresh);
  await using resolver = await start(settings.replace("['u1']", "['u2']"), mocks, snapshot);
  await resolver.logged(/ignoring .* from other servers/);
  expect((await resolver.ask("plain.test")).data).toEqual(["192.0.2.99"]);
});

test.skipIf(lacks("redis-server", "redis-cli"))(
  "answers of format 1 in Redis load whole, for one set only",
  async () => {
    await using redis = await startRedis();
    await redis.cli("MSET", ...Object.entries(recorded.redis).flat());
    using mocks = await mockUpstreams(3, fresh);
    for (let instance = 0; instance < 2; instance++) {
      await using resolver = await start(settings + redis.toml, mocks);
      await resolver.logged(new RegExp(`took ${shared.length} cached answers`));
      expect(await outcomes(resolver, shared)).toEqual(recorded.answers.slice(0, shared.length));
    }
    expect(mocks[0].requests).toEqual([]);

    // The same names at other addresses. What the first of these shares tells when the second has read Redis.
    await using first = await start(settings + redis.toml, mocks.toReversed());
    await first.logged(/is connected/);
    await first.ask("marker.test");
    await eventually(async () => expect(await redis.answerKeys()).toHaveLength(1));
    await using second = await start(settings + redis.toml, mocks.toReversed());
    await second.logged(/took 1 cached answers/);
    expect((await second.ask("plain.test")).data).toEqual(["192.0.2.99"]);
  },
);
