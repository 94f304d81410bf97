/** A marked cache entry skips the list lookups. Nothing that a client or a log sees may depend on that. */
import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { readFileSync } from "node:fs";
import { CacheLookup } from "../../src/cache/lookup.ts";
import { CacheStore } from "../../src/cache/store.ts";
import { PausedGroups } from "../../src/policy/blocking/pauses.ts";
import { blockingStage } from "../../src/policy/blocking/stage.ts";
import { Answer, NO_ENTRY, Source } from "../../src/query/answer.ts";
import { loadPlan } from "../../src/runtime/main/plan/plan.ts";
import { Clock } from "../../src/system/clock.ts";
import { queryFor } from "../support/cache.ts";
import { eventually, lacks, scratchFolder } from "../support/harness.ts";
import { a, encodeReply, mockUpstream, readRequest } from "../support/mock-upstream.ts";
import { configFor, resolverWith } from "../support/resolver.ts";
import { nsupdate, ZONE_FILES, zoneToml } from "../support/tsig.ts";

const ADS = "[lists.ads]\nrules = ['ads.example.com']\n";

test.skipIf(lacks("nsupdate"))("an update that replaces a delegation is served at once", async () => {
  await using resolver = await resolverWith(undefined, zoneToml(ADS), ZONE_FILES);
  expect(await nsupdate(resolver.port, ["add sub.dyn.test 60 NS ns.example.com"])).toBe("NOERROR");
  for (let round = 0; round < 3; round++) expect((await resolver.ask("sub.dyn.test")).data).toEqual(["192.0.2.1"]);
  const changes = ["del sub.dyn.test NS", "add sub.dyn.test 60 A 192.0.2.9"];
  expect(await nsupdate(resolver.port, changes)).toBe("NOERROR");
  expect((await resolver.ask("sub.dyn.test")).data).toEqual(["192.0.2.9"]);
});

test("allowed_ips logs every query that it lets through", async () => {
  const toml = "[blocked_ips]\nblocked_ips_file = 'b'\n[allowed_ips]\nallowed_ips_file = 'a'\nlog_file = 'log'";
  const script = ({ name }) => ({ answers: [a(name, "198.51.100.1"), a(name, "192.0.2.1")] });
  await using resolver = await resolverWith(script, toml, { files: { b: "198.51.100.*", a: "192.0.2.1" } });
  for (let round = 0; round < 10; round++) await resolver.ask("www.example.com");
  await eventually(() => expect(readFileSync(resolver.folder.path("log"), "utf8").match(/\n/g)).toHaveLength(10));
});

test("a hit that a forwarding rule took past the rebinding guard takes no other query past it", async () => {
  using inside = await mockUpstream(({ name }) => ({ answers: [a(name, "192.168.1.2")] }));
  const server = `127.0.0.1:${inside.port}`;
  const toml = `block_rebinding = true\n${ADS}[clients.default]\nservers = ['${server}']
    [[rule]]\ncondition = "remoteip == '127.0.0.2'"\naction = "forward ${server}"`;
  await using resolver = await resolverWith(undefined, toml);
  for (let round = 0; round < 3; round++)
    expect((await resolver.ask("nas.example.com", "A", { from: "127.0.0.2" })).data).toEqual(["192.168.1.2"]);
  expect((await resolver.ask("nas.example.com")).data).toEqual([]);
});

const NAMES = ["a.test", "b.test", "c.test"];
const DAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
const tomlWith = (name) => `
  [lists.ads]\nrules = ['${name}', 'b.test @morning', 'tracker.test', '198.51.100.0/24', '@@192.0.2.200']
  [lists.strict]\nrules = ['a.test', 'cdn.test', '@@c.test']
  [schedules.morning]\n${DAYS.map((day) => `${day} = [{ after = '0:00', before = '11:59' }]`).join("\n")}
  [clients.default]\nlists = ['ads']
  [clients.kids]\nmatch = ['127.0.0.2']\nschedules = { strict = 'morning' }
  [clients.kiosk]\nmatch = ['127.0.0.3']\nlists = ['ads']\nallow_only = true`;
const alias = (name, target) => ({ answers: [{ name, type: "CNAME", ttl: 300, data: target }, a(target)] });
const REPLIES = [
  (name) => ({ answers: [a(name)] }),
  (name) => alias(name, "cdn.test"),
  (name) => alias(name, "tracker.test"),
  (name) => ({ answers: [a(name, "198.51.100.1")] }),
  (name) => ({ answers: [a(name, "198.51.100.1"), a(name, "192.0.2.200")] }),
  (name) => ({ answers: [a(name)], additionals: [a("ns.test", "198.51.100.1")] }),
];

/** The replies and the list log's lines for these steps, from a stage that uses `marksIn(store)`. */
function play(plans, steps, marksIn) {
  const [store, clock, seen] = [new CacheStore(CacheStore.allocate(16), 1), new Clock(), []];
  const paused = new PausedGroups(plans[0].groups, []);
  const onMatch = (_, match, via) => seen.push([match.list, match.rule(), via]);
  let now = 0;
  let reply = REPLIES[0];
  const fetch = (query) => {
    const request = readRequest(Buffer.from(queryFor(query.text).packet.message));
    const answer = Answer.of(encodeReply(request, { additionals: [], ...reply(query.text) }), Source.Upstream);
    store.put(query.key, answer, 60, now);
    return answer;
  };
  const stages = plans.map(({ config, groups, lists }, generation) => {
    const parts = { store: marksIn(store), generation, paused, onMatch };
    return blockingStage({ config, clock }, groups, lists, parts)(new CacheLookup(store, { resolve: fetch }));
  });
  clock.setWall(Date.UTC(2026, 5, 1, 6, 10));
  for (const { event, name, group, allowed, ...step } of steps) {
    const query = Object.assign(queryFor(name), { text: name, group, allowed });
    reply = REPLIES[step.reply];
    if (event === "expire") now += 60;
    if (event === "refresh") fetch(query);
    if (event === "half a day") clock.advance(12 * 3600);
    if (event === "pause") paused.set(paused.has(0) ? [] : ["default"]);
    if (event === "reload") stages.reverse();
    query.now = now;
    const { source, message, error } = stages[0].resolve(query);
    seen.push([source, Buffer.from(message).toString("hex"), error]);
  }
  return seen;
}

test("no-match marks change no reply and no log line", async () => {
  const plans = [];
  for (const name of ["other.test", "a.test"]) {
    using folder = scratchFolder({ "resolver.toml": configFor(5398, tomlWith(name), [{ url: "udp://127.0.0.1:9" }]) });
    plans.push(await loadPlan(folder.path("resolver.toml")));
  }
  const step = fc.record({
    event: fc.constantFrom(...Array(15).fill("none"), "expire", "refresh", "half a day", "pause", "reload"),
    name: fc.constantFrom(...NAMES),
    group: fc.constantFrom(0, 0, 0, 1, 1, 2),
    allowed: fc.constantFrom(false, false, false, false, true),
    reply: fc.nat(REPLIES.length - 1),
  });
  let skips = 0;
  const counted = (store) => ({
    setMark: store.setMark.bind(store),
    markedEntry(key, mark) {
      const entry = store.markedEntry(key, mark);
      if (entry !== NO_ENTRY) skips++;
      return entry;
    },
  });
  const none = () => ({ setMark() {}, markedEntry: () => NO_ENTRY });
  const property = fc.property(fc.array(step, { minLength: 60, maxLength: 100 }), (steps) => {
    expect(play(plans, steps, counted)).toEqual(play(plans, steps, none));
  });
  await fc.assert(property, { seed: 13, numRuns: 150 });
  expect(skips).toBeGreaterThan(100);
});
