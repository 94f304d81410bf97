/** What an entry carries besides its message, and what storing and reading one cost. */
import { heapStats } from "bun:jsc";
import { expect, test } from "bun:test";
import packet from "dns-packet";
import * as fc from "fast-check";
import { encodeEntry } from "../../src/cache/entry.ts";
import { CachePolicy } from "../../src/cache/policy.ts";
import { TtlPolicy } from "../../src/cache/lifetime.ts";
import { encodeSnapshot, restoreSnapshot } from "../../src/cache/snapshot.ts";
import { CacheStore } from "../../src/cache/store.ts";
import { Answer, Security, Source } from "../../src/query/answer.ts";
import { decodeAnswer, encodeAnswer } from "../../src/fleet/answer-format.ts";
import { Clock } from "../../src/system/clock.ts";
import { queryFor } from "../support/cache.ts";
import { decode, times } from "../support/dns.ts";
import { a, SERVFAIL } from "../support/mock-upstream.ts";
import { resolverWith } from "../support/resolver.ts";

const config = {
  cache: true,
  cache_exclude: [],
  cache_min_ttl: 0,
  cache_max_ttl: 600,
  cache_serve_stale: 600,
  dnssec: { validate: true },
};
const routing = { sets: new Map([[0, []]]) };
const newStore = (entries = 64) => new CacheStore(CacheStore.allocate(entries), 1);
const askedAt = (now) => Object.assign(queryFor("a.test"), { now });

function answerWith(security, error, sections = { answers: [a("a.test")] }) {
  const message = packet.encode({ type: "response", questions: [{ name: "a.test", type: "A" }], ...sections });
  return Object.assign(Answer.of(message, Source.Upstream, error), { security });
}

function cacheOf(onStored = undefined, store = newStore()) {
  const clock = new Clock();
  return { store, clock, cachePolicy: new CachePolicy(config, [0], { store, handovers: newStore(), onStored, clock }) };
}

function afterRestart({ store, clock }) {
  const restored = newStore();
  restoreSnapshot(encodeSnapshot(store, clock, routing).buffer, restored, clock, routing);
  return restored;
}

test("a hit repeats the upstream's extended error, and the next hit has none of it", async () => {
  const options = [{ code: 15, data: Buffer.from("\0\x11by the family filter") }];
  await using resolver = await resolverWith(({ name }) => ({
    answers: [a(name)],
    additionals: name === "ads.test" ? [{ type: "OPT", name: ".", options }] : [],
  }));
  for (let round = 0; round < 2; round++) {
    expect((await resolver.ask("ads.test")).error).toEqual({ code: 17, text: "by the family filter" });
    expect((await resolver.ask("other.test")).error).toBeUndefined();
  }
  expect(resolver.upstream.requests).toHaveLength(2);
});

test("any status and error come back from the store, a snapshot and Redis's format, with the TTL aged", async () => {
  const errors = fc.option(fc.record({ code: fc.nat(0xffff), text: fc.string({ maxLength: 255, size: "max" }) }), {
    nil: undefined,
  });
  await fc.assert(
    fc.property(fc.nat(Security.Bogus), errors, (security, error) => {
      const cache = cacheOf();
      const { store, clock, cachePolicy } = cache;
      const [query, answer] = [askedAt(clock.seconds() + 100), answerWith(security, error && { ...error })];
      cachePolicy.store(query, answer);
      const elsewhere = newStore();
      const text = encodeAnswer(encodeEntry(query.key, answer, 300, clock.seconds()), clock);
      elsewhere.insert(decodeAnswer(text, new TtlPolicy(config, clock), clock), 0);
      for (const each of [store, afterRestart(cache), elsewhere]) {
        const hit = each.get(query);
        expect([hit.security, hit.error]).toEqual([security, error]);
        expect(decode(hit.message).answers[0].ttl).toBeWithin(197, 204);
      }
    }),
    { seed: 1, numRuns: 100 },
  );
});

test("an error's text is cut to 255 printable characters", () => {
  const { store, clock, cachePolicy } = cacheOf();
  cachePolicy.store(askedAt(0), answerWith(Security.Unchecked, { code: 0, text: `é\n${"x".repeat(300)}` }));
  expect(store.get(askedAt(clock.seconds())).error.text).toBe(`??${"x".repeat(253)}`);
});

test("a SERVFAIL is kept only if it is bogus: for a minute, never stale, and not for the fleet", () => {
  const shared = [];
  const cache = cacheOf((entry) => shared.push(entry));
  const { store, clock, cachePolicy } = cache;
  const error = { code: 7, text: "test: the signature has expired" };
  const now = clock.seconds();
  cachePolicy.store(askedAt(now), answerWith(Security.Unchecked, error, { flags: SERVFAIL }));
  expect(store.get(askedAt(now))).toBeUndefined();
  cachePolicy.store(askedAt(now), answerWith(Security.Bogus, error, { flags: SERVFAIL }));
  for (const each of [store, afterRestart(cache)]) {
    const hit = each.get(askedAt(now + 55));
    expect([hit.rcode, hit.security, hit.error]).toEqual([SERVFAIL, Security.Bogus, error]);
  }
  expect([store.get(askedAt(now + 65)), cachePolicy.stale(askedAt(now + 65)), shared]).toEqual([
    undefined,
    undefined,
    [],
  ]);
});

test("a stale answer is no longer secure", () => {
  const { clock, cachePolicy } = cacheOf();
  cachePolicy.store(askedAt(0), answerWith(Security.Secure, undefined));
  expect(cachePolicy.stale(askedAt(clock.seconds() + 400)).security).toBe(Security.Unchecked);
});

test("storing, evicting and reading entries with errors allocates nothing", () => {
  const { store, cachePolicy } = cacheOf(undefined, newStore(1024));
  const lent = new Answer(512);
  const queries = times(10_000, (n) => Object.assign(queryFor(`${n}.test`), { lent }));
  const answer = answerWith(Security.Secure, { code: 17, text: "filtered" });
  let hits = 0;
  const round = () => {
    for (let n = 0; n < queries.length; n++) {
      cachePolicy.store(queries[n], answer);
      if (store.get(queries[n]) !== undefined) hits++;
    }
  };
  const objects = () => Object.values(heapStats().objectTypeCounts).reduce((sum, count) => sum + count);
  times(10, round);
  Bun.gc(true);
  const before = objects();
  round();
  expect(objects() - before).toBeLessThan(queries.length / 10);
  expect(hits).toBe(11 * queries.length);
});
