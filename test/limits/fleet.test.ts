/** The limits on what instances share. docs/limits.md lists them. Whole instances cannot be held at these edges. */
import { describe, expect, jest, test } from "bun:test";
import { encodeEntry } from "../../src/cache/entry.ts";
import { CacheStore } from "../../src/cache/store.ts";
import { Log } from "../../src/observe/log.ts";
import { Pauses } from "../../src/policy/blocking/pauses.ts";
import { Answer, Source } from "../../src/query/answer.ts";
import { encodeAnswer } from "../../src/runtime/fleet/answer-format.ts";
import { SharedAnswers } from "../../src/runtime/fleet/answers.ts";
import { Link } from "../../src/runtime/fleet/link.ts";
import { SharedPauses } from "../../src/runtime/fleet/pauses.ts";
import { Register } from "../../src/runtime/fleet/register.ts";
import { decodeReplica, encodeReplica } from "../../src/runtime/fleet/replica.ts";
import { loadPlan } from "../../src/runtime/plan.ts";
import { Clock } from "../../src/system/clock.ts";
import { nameFromText } from "../../src/wire/name.ts";
import { queryFor } from "../support/cache.ts";
import { times } from "../support/dns.ts";
import { freePort, lacks, scratchFolder } from "../support/harness.ts";
import { startPeer } from "../support/peers.ts";
import { configFor } from "../support/resolver.ts";

const MIB = 1 << 20;
const ORIGIN = nameFromText("dyn.test");

/** A link to a real server of its own. */
async function linked() {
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
  const link = new Link({ url: `redis://127.0.0.1:${port}`, probeKey: "probe", channels: {}, onUp() {}, log });
  await link.maintain();
  return {
    link,
    log,
    logs,
    register: new Register(link, "key", "changes"),
    async [Symbol.asyncDispose]() {
      link.close();
      await peer.stop();
    },
  };
}

describe.skipIf(lacks("redis-server"))("with Redis", () => {
  test("it counts as down after 2 s of silence, and no sooner", async () => {
    await using redis = await linked();
    const { link } = redis;
    jest.useFakeTimers();
    try {
      const outcome = link.run((client) => client.send("BLPOP", ["empty", "0"])).catch(String);
      jest.advanceTimersByTime(1999);
      expect(link.up).toBe(true);
      jest.advanceTimersByTime(1);
      expect(link.up).toBe(false);
      expect(await outcome).toContain("no reply within 2000 ms");
    } finally {
      jest.useRealTimers();
    }
  });

  test.each([
    [63, "stored"],
    [64, "other instances changed key 64 times in a row"],
  ])("a change that loses %d races ends as: %s", async (losses, outcome) => {
    await using redis = await linked();
    let attempts = 0;
    const change = redis.register.change(() => {
      // Commands keep their order, so this lands between the read and the write.
      if (++attempts <= losses) void redis.link.run((client) => client.hset("key", "digest", `rival ${attempts}`));
      return { text: "stored" };
    });
    expect(await change.then(({ text }) => text).catch(({ message }) => message)).toBe(outcome);
    expect([attempts, await redis.register.holds("stored")]).toEqual([64, outcome === "stored"]);
  });

  test.each([
    [MIB, ["kids"], false],
    [MIB + 1, [], true],
  ])("pauses in %d bytes of text give %j", async (bytes, groups, damaged) => {
    await using redis = await linked();
    const text = JSON.stringify({ at: 1, pauses: [{ group: "kids", until: null }] }).padEnd(bytes);
    await redis.register.change(() => ({ text }));
    const clock = new Clock();
    const pauses = new Pauses(clock, async () => {});
    await new SharedPauses(redis.register, pauses, redis.log).reconcile();
    expect([pauses.groups, redis.logs.join().includes("damaged")]).toEqual([groups, damaged]);
  });

  test("answers are not shared while 2 MiB of them wait", async () => {
    await using redis = await linked();
    using folder = scratchFolder({ "resolver.toml": configFor(5398, "", [{ url: "udp://127.0.0.1:9" }]) });
    const plan = await loadPlan(folder.path("resolver.toml"));
    const clock = new Clock();
    const store = new CacheStore(CacheStore.allocate(16), 1);
    const answers = new SharedAnswers({ link: redis.link, channel: "answers", plan: () => plan, store, clock });
    const answer = Answer.of(new Uint8Array(3000), Source.Upstream);
    const key = (n) => Object.assign(queryFor(`${1000 + n}.test`).key, { upstreamSet: plan.routing.defaultSet });
    const entry = (n) => encodeEntry(key(n), answer, 600, clock.seconds());
    const stored = () => redis.link.run((client) => client.send("DBSIZE", []));
    const room = Math.ceil((2 * MIB) / encodeAnswer(entry(0), clock).length);
    await Promise.all([answers.share(times(room - 1, entry)), answers.share([entry(room - 1), entry(room)])]);
    expect(await stored()).toBe(room);
    await answers.share([entry(room)]);
    expect(await stored()).toBe(room + 1);
  });
});

test("a zone's text may take 32 MiB, and no more", () => {
  const text = encodeReplica({ serial: 7, edits: new Map(), seen: new Map() });
  expect(decodeReplica(text.padEnd(32 * MIB), ORIGIN).serial).toBe(7);
  expect(() => decodeReplica(text.padEnd(32 * MIB + 1), ORIGIN)).toThrow("length");
});

test("the oldest of 1,025 writers is forgotten, unless a record of its own is left", () => {
  const remembered = (count, edits = new Map()) => {
    const seen = new Map(times(count, (n) => [`w${n}`, n + 1]));
    const copy = decodeReplica(encodeReplica({ serial: 1, edits, seen }), ORIGIN);
    return [copy.seen.size, copy.seen.has("w0")];
  };
  expect(remembered(1024)).toEqual([1024, true]);
  expect(remembered(1025)).toEqual([1024, false]);
  const record = { name: ORIGIN, type: 16, class: 1, ttl: 60, data: Uint8Array.of(1, 65) };
  expect(remembered(1025, new Map([["", { writer: "w0", at: 1, kind: "added", record }]]))).toEqual([1025, true]);
});
