/** The limits on what instances share. docs/reference/limits.md lists them. Whole instances cannot be held at these edges. */
import { describe, expect, jest, test } from "bun:test";
import { encodeEntry } from "../../src/cache/entry.ts";
import { CacheStore } from "../../src/cache/store.ts";
import { Log } from "../../src/observe/log.ts";
import { Pauses } from "../../src/policy/blocking/pauses.ts";
import { Answer, Source } from "../../src/query/answer.ts";
import { encodeAnswer } from "../../src/fleet/answer-format.ts";
import { SharedAnswers } from "../../src/fleet/answers.ts";
import { RedisConnection } from "../../src/fleet/connection.ts";
import { reconcilePauses } from "../../src/fleet/decisions.ts";
import { RedisValue } from "../../src/fleet/value.ts";
import { decodeFormat1, encodeFormat1 } from "../../src/fleet/records/format-1.ts";
import { emptyReplica, joined } from "../../src/fleet/records/replica.ts";
import { StoredZone } from "../../src/fleet/records/stored-zone.ts";
import { loadPlan } from "../../src/runtime/main/plan/plan.ts";
import { Clock } from "../../src/system/clock.ts";
import { nameFromText } from "../../src/wire/name.ts";
import { queryFor } from "../support/cache.ts";
import { times } from "../support/dns.ts";
import { freePort, lacks, scratchFolder } from "../support/harness.ts";
import { startPeer } from "../support/peers.ts";
import { configFor } from "../support/resolver.ts";

const MIB = 1 << 20;
const ORIGIN = nameFromText("dyn.test");

/** A connection to a real server of its own. */
async function connected() {
  const port = await freePort();
  const peer = await startPeer(port, {}, () => [
    "redis-server",
    "--bind",
    "127.0.0.1",
    "--port",
    `${port}`,
    "--save",
    "",
  ]);
  const logs = [];
  const log = new Log((_, message) => logs.push(message));
  const connection = new RedisConnection(
    { url: `redis://127.0.0.1:${port}`, probeKey: "probe", channels: {}, onUp() {} },
    log,
  );
  await connection.maintain();
  return {
    connection,
    logs,
    value: new RedisValue(connection, "key", "changes"),
    async [Symbol.asyncDispose]() {
      connection.close();
      await peer.stop();
    },
  };
}

describe.skipIf(lacks("redis-server"))("with Redis", () => {
  test("it counts as down after 2 s of silence, and no sooner", async () => {
    await using redis = await connected();
    const { connection } = redis;
    jest.useFakeTimers();
    try {
      const outcome = connection.run((client) => client.send("BLPOP", ["empty", "0"])).catch(String);
      jest.advanceTimersByTime(1999);
      expect(connection.up).toBe(true);
      jest.advanceTimersByTime(1);
      expect(connection.up).toBe(false);
      expect(await outcome).toContain("no reply within 2000 ms");
    } finally {
      jest.useRealTimers();
    }
  });

  test.each([
    [63, "stored"],
    [64, "other instances changed key 64 times in a row"],
  ])("a change that loses %d races ends as: %s", async (losses, outcome) => {
    await using redis = await connected();
    let attempts = 0;
    const change = redis.value.change(() => {
      // Commands keep their order, so this lands between the read and the write.
      if (++attempts <= losses)
        void redis.connection.run((client) => client.hset("key", "digest", `rival ${attempts}`));
      return { text: "stored" };
    });
    expect(await change.then(({ text }) => text).catch(({ message }) => message)).toBe(outcome);
    expect([attempts, await redis.value.holds("stored")]).toEqual([64, outcome === "stored"]);
  });

  test.each([
    [MIB, ["kids"], false],
    [MIB + 1, [], true],
  ])("pauses in %d bytes of text give %j", async (bytes, groups, damaged) => {
    await using redis = await connected();
    const text = JSON.stringify({ at: 1, pauses: [{ group: "kids", until: null }] }).padEnd(bytes);
    await redis.value.change(() => ({ text }));
    const clock = new Clock();
    const pauses = new Pauses(clock, async () => {});
    await reconcilePauses(redis.value, pauses);
    expect([pauses.groups, redis.logs.join().includes("damaged")]).toEqual([groups, damaged]);
  });

  test("a journal keeps 1 MiB, and its newest change whatever the size", async () => {
    await using redis = await connected();
    const zone = new StoredZone(redis.connection, "zone", "journal", "changes");
    const lengths = [];
    for (const [count, bytes] of [MIB / 2, MIB / 2, 20, 2 * MIB].entries()) {
      const fields = [["x", "x".repeat(bytes - '[["x",""]]'.length)]];
      await zone.write(await zone.head(), { head: `${count + 1} 0`, fields }, { journal: true });
      lengths.push(await redis.connection.run((client) => client.llen("journal")));
    }
    expect(lengths).toEqual([1, 2, 2, 1]);
  });

  test("answers are not shared while 2 MiB of them wait", async () => {
    await using redis = await connected();
    using folder = scratchFolder({ "resolver.toml": configFor(5398, "", [{ url: "udp://127.0.0.1:9" }]) });
    const plan = await loadPlan(folder.path("resolver.toml"));
    const clock = new Clock();
    const store = new CacheStore(CacheStore.allocate(16), 1);
    const answers = new SharedAnswers({ redis: redis.connection, channel: "answers", plan: () => plan, store, clock });
    const answer = Answer.of(new Uint8Array(3000), Source.Upstream);
    const key = (n) => Object.assign(queryFor(`${1000 + n}.test`).key, { upstreamSet: plan.routing.defaultSet });
    const entry = (n) => encodeEntry(key(n), answer, 600, clock.seconds());
    const stored = () => redis.connection.run((client) => client.send("DBSIZE", []));
    const room = Math.ceil((2 * MIB) / encodeAnswer(entry(0), clock).length);
    await Promise.all([answers.share(times(room - 1, entry)), answers.share([entry(room - 1), entry(room)])]);
    expect(await stored()).toBe(room);
    await answers.share([entry(room)]);
    expect(await stored()).toBe(room + 1);
  });
});

test("a zone's text of over 32 MiB is read, but not written for an earlier release", () => {
  const textOf = (writerBytes) =>
    encodeFormat1({ ...emptyReplica(), serial: 7, seen: new Map([["w".repeat(writerBytes), 1]]) });
  const room = 32 * MIB - textOf(0).length;
  expect([textOf(room).length, textOf(room + 1)]).toEqual([32 * MIB, undefined]);
  expect(decodeFormat1(textOf(1).padEnd(32 * MIB + 1), ORIGIN).serial).toBe(7);
});

test("the oldest of 1,025 writers is forgotten, unless a record of its own is left", () => {
  const remembered = (count, edits = new Map()) => {
    const seen = new Map(times(count, (n) => [`w${n}`, n + 1]));
    const copy = joined({ serial: 1, edits, seen }, emptyReplica());
    return [copy.seen.size, copy.seen.has("w0")];
  };
  expect(remembered(1024)).toEqual([1024, true]);
  expect(remembered(1025)).toEqual([1024, false]);
  const record = { name: ORIGIN, type: 16, class: 1, ttl: 60, data: Uint8Array.of(1, 65) };
  expect(remembered(1025, new Map([["", { writer: "w0", at: 1, kind: "added", record }]]))).toEqual([1025, true]);
});
