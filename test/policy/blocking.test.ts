import { describe, expect, test } from "bun:test";
import { CacheStore } from "../../src/cache/store.ts";
import { PausedGroups } from "../../src/policy/blocking/pauses.ts";
import { blockingStage } from "../../src/policy/blocking/stage.ts";
import { Answer, Source } from "../../src/query/answer.ts";
import { Packet } from "../../src/query/packet.ts";
import { Query } from "../../src/query/query.ts";
import { loadPlan } from "../../src/runtime/main/plan/plan.ts";
import { Clock } from "../../src/system/clock.ts";
import { localDate } from "../../src/system/local-time.ts";
import { addressToBytes, parseAddress } from "../../src/wire/address.ts";
import { nameFromText } from "../../src/wire/name.ts";
import { query } from "../support/dns.ts";
import { scratchFolder } from "../support/harness.ts";
import { a, encodeReply, mockUpstream, readRequest } from "../support/mock-upstream.ts";
import { configFor, problemsIn, resolverWith } from "../support/resolver.ts";

const ADS = "[lists.ads]\nrules = ['ads.example.com', 't.example.net', '198.51.100.0/24', '2001:db8:bad::/48']\n";
const NXDOMAIN = "blocked_query_response = 'nxdomain'\n";
const record = (name, type, data) => ({ name, type, ttl: 300, data });
const service = (name, type, priority, target) =>
  record(name, `UNKNOWN_${type}`, Buffer.from([0, priority, ...nameFromText(target)]));
const hinted = (name, type, key, ...addresses) => {
  const hints = addresses.flatMap((text) => [...addressToBytes(parseAddress(text)).slice(key === 4 ? 12 : 0)]);
  return record(name, `UNKNOWN_${type}`, Buffer.from([0, 1, 0, 0, 3, 0, 2, 1, 187, 0, key, 0, hints.length, ...hints]));
};
const blocked = async (resolver, name, from = undefined) =>
  (await resolver.ask(name, "A", { from })).answers[0]?.type === "HINFO";

describe("the blocked reply", () => {
  test.each([
    ["hinfo", "A", "NOERROR", "HINFO", 17],
    ["Refused", "A", "REFUSED", undefined, 17],
    ["nxdomain", "A", "NXDOMAIN", "SOA", 17],
    ["null", "A", "NOERROR", "0.0.0.0", 4],
    ["null", "AAAA", "NOERROR", "::", 4],
    ["null", "MX", "NOERROR", "SOA", 17],
    ["a:192.0.2.7", "A", "NOERROR", "192.0.2.7", 4],
    ["a:192.0.2.7", "AAAA", "NOERROR", "::ffff:c000:207", 4],
    ["A:192.0.2.7, AAAA:[2001:db8::7]", "AAAA", "NOERROR", "2001:db8::7", 4],
    ["a:192.0.2.7,aaaa:2001:db8::7", "TXT", "NOERROR", "HINFO", 17],
  ])("%s for %s", async (form, type, rcode, content, code) => {
    await using resolver = await resolverWith(
      undefined,
      `blocked_query_response = '${form}'\nreject_ttl = 120\n${ADS}`,
    );
    const reply = await resolver.ask("ads.example.com", type);
    const records = [...reply.answers, ...reply.authorities];
    expect(reply.rcode).toBe(rcode);
    expect(records.map((each) => [each.type === type ? each.data : each.type, each.ttl])).toEqual(
      content ? [[content, 120]] : [],
    );
    if (content === "SOA") expect(reply.authorities[0].data.minimum).toBe(120);
    // Over UDP a refusal has no room for its reason.
    expect(reply.error).toEqual(rcode === "REFUSED" ? undefined : { code, text: "blocked by list ads" });
    expect(resolver.upstream.requests).toEqual([]);
  });

  test("echoes the question's case, over UDP and TCP", async () => {
    await using resolver = await resolverWith(undefined, NXDOMAIN + ADS);
    for (const name of ["x.ads.example.com", "X.aDs.eXAmple.cOm"]) {
      for (const tcp of [false, true]) {
        expect(await resolver.ask(name, "A", { tcp })).toMatchObject({ rcode: "NXDOMAIN", questions: [{ name }] });
      }
    }
  });
});

describe("answers", () => {
  const M = "m.example.com";
  const chain = [record(M, "CNAME", "T.example.net"), record("t.example.net", "CNAME", "e.example.org")];
  const allow = "[lists.ok]\naction = 'allow'\nrules = ['192.0.2.200', 'fine.t.example.net', 'free.example.com']\n";

  test.each([
    ["a hop in a CNAME chain", true, [...chain, a("e.example.org")]],
    [
      "a compressed CNAME target",
      true,
      [record(M, "UNKNOWN_5", Buffer.from("\x03ads\xc0\x0e", "latin1")), a("ads.example.com")],
    ],
    ["a DNAME target", true, [record("example.com", "DNAME", "t.example.net"), a(M)]],
    ["an SVCB alias", true, [service(M, 64, 0, "t.example.net"), a(M)]],
    ["an HTTPS alias", true, [service(M, 65, 0, "t.example.net"), a(M)]],
    ["an HTTPS service", false, [service(M, 65, 1, "t.example.net"), a(M)]],
    ["an HTTPS record cut short", false, [record(M, "UNKNOWN_65", Buffer.of(0, 0, 9)), a(M)]],
    ["one IPv4 address of two", true, [a(M), a(M, "198.51.100.9")]],
    ["an IPv6 address", true, [a(M), record(M, "AAAA", "2001:db8:bad::1")]],
    ["an IPv4-mapped address", true, [a(M), record(M, "AAAA", "::ffff:c633:6409")]],
    ["a NAT64 address", true, [a(M), record(M, "AAAA", "64:ff9b::c633:6409")]],
    ["an unlisted NAT64 address", false, [a(M), record(M, "AAAA", "64:ff9b::c000:201")]],
    ["the second IPv4 hint", true, [hinted(M, 65, 4, "192.0.2.1", "198.51.100.9"), a(M)]],
    ["an IPv6 hint in SVCB", true, [hinted(M, 64, 6, "2001:db8::1", "2001:db8:bad::1"), a(M)]],
    ["unlisted hints", false, [hinted(M, 65, 4, "192.0.2.1"), hinted(M, 65, 6, "2001:db8::1"), a(M)]],
    ["a blocked hint and an allowed one", false, [hinted(M, 65, 4, "198.51.100.9", "192.0.2.200"), a(M)]],
    ["a blocked hop with an allowed address", false, [...chain, a("e.example.org", "192.0.2.200")]],
    ["an allowed hop", false, [record(M, "CNAME", "fine.t.example.net"), a("fine.t.example.net")]],
  ])("%s: blocked is %p, on a miss and a hit", async (_, expected, answers) => {
    await using resolver = await resolverWith(() => ({ answers }), ADS + allow);
    for (let round = 0; round < 2; round++) {
      const reply = await resolver.ask(M);
      expect([reply.rcode, reply.answers[0].type === "HINFO"]).toEqual(["NOERROR", expected]);
    }
    expect(resolver.upstream.count(M)).toBe(1);
  });

  test.each([
    ["~CNAME", true, false],
    ["A", true, false],
    ["CNAME", false, true],
    ["~A", false, true],
  ])("$dnstype=%s blocks the name: %p, and an alias for it: %p", async (types, direct, aliased) => {
    const target = "metrics.example.net";
    const script = ({ name }) => ({ answers: name === M ? [record(M, "CNAME", target), a(target)] : [a(name)] });
    await using resolver = await resolverWith(script, `[lists.ads]\nrules = ['||${target}^$dnstype=${types}']`);
    for (let round = 0; round < 2; round++)
      expect([await blocked(resolver, target), await blocked(resolver, M)]).toEqual([direct, aliased]);
  });

  test.each([
    [a("mail.example.com", "198.51.100.9"), 0],
    [hinted("mail.example.com", 65, 4, "198.51.100.9"), 0],
    [a("mail.example.com", "192.0.2.9"), 2],
  ])("additional records go if one has a blocked address, but stay in the cache: %#", async (extra, left) => {
    const script = () => ({
      answers: [record(M, "MX", { preference: 1, exchange: "mail.example.com" })],
      authorities: [record("example.com", "NS", "ns.example.com")],
      additionals: [a("ns.example.com"), extra],
    });
    await using resolver = await resolverWith(script, `${ADS}[clients.open]\nmatch = ['127.0.0.2']\nlists = []`);
    const seen = async (from) => {
      const { answers, additionals } = await resolver.ask(M, "MX", { from });
      return [answers[0].type, additionals.filter(({ type }) => type !== "OPT").length];
    };
    for (let round = 0; round < 2; round++) expect(await seen("127.0.0.1")).toEqual(["MX", left]);
    expect(await seen("127.0.0.2")).toEqual(["MX", 2]);
    expect(resolver.upstream.count(M)).toBe(1);
  });

  test("an allowed name's answer is not judged", async () => {
    await using resolver = await resolverWith(({ name }) => ({ answers: [a(name, "198.51.100.9")] }), ADS + allow);
    expect(await blocked(resolver, "free.example.com")).toBe(false);
    expect(await blocked(resolver, "other.example.com")).toBe(true);
  });

  test.each([[["127.0.0.2", "127.0.0.1"]], [["127.0.0.1", "127.0.0.2"]]])(
    "no verdict reaches another group through the cache: %p",
    async (clients) => {
      const toml = `${ADS}[clients.open]\nmatch = ['127.0.0.2']\nlists = []`;
      await using resolver = await resolverWith(() => ({ answers: [...chain, a("e.example.org")] }), toml);
      const expected = clients.map((from) => from === "127.0.0.1");
      expect(await Promise.all(clients.map((from) => blocked(resolver, M, from)))).toEqual(expected);
      for (const name of [M, "ads.example.com"]) {
        for (const from of clients) expect(await blocked(resolver, name, from)).toBe(from === "127.0.0.1");
      }
      expect(resolver.upstream.count(M)).toBe(1);
    },
  );
});

test.each([
  [record("m.example.com", "CNAME", "X.t.example.net"), "*.t.example.net", "x.t.example.net"],
  [a("m.example.com", "198.51.100.9"), "198.51.100.0/24", "198.51.100.9"],
])("a match names its rule and the hop or address: %#", async (found, rule, via) => {
  using folder = scratchFolder({ "resolver.toml": configFor(5398, ADS, [{ url: "udp://127.0.0.1:9" }]) });
  const { config, groups, lists } = await loadPlan(folder.path("resolver.toml"));
  const wire = query("m.example.com");
  const asked = new Query("udp", new Packet(wire.length).fill(wire));
  asked.parse();
  const reply = encodeReply(readRequest(wire), { answers: [found, a("m.example.com")], additionals: [] });
  const seen = [];
  const onMatch = (_, match, hop) => void seen.push([match.list, match.rule(), hop]);
  const store = new CacheStore(CacheStore.allocate(16), 1);
  const stage = blockingStage({ config, clock: new Clock() }, groups, lists, {
    onMatch,
    store,
    generation: 0,
    paused: new PausedGroups(groups, []),
  });
  expect(stage({ resolve: () => Answer.of(reply, Source.Stale) }).resolve(asked).source).toBe(Source.Blocked);
  expect(seen).toEqual([["ads", rule, via]]);
});

describe("groups", () => {
  test("the longest prefix wins, and an allow-only group gets only what is allowed", async () => {
    await using resolver = await resolverWith(
      undefined,
      `${ADS}[lists.school]\naction = 'allow'\nrules = ['school.example']
      [clients.kiosk]\nmatch = ['127.0.0.16/28']\nallow_only = true
      [clients.admin]\nmatch = ['127.0.0.20']\nlists = []`,
    );
    const verdicts = (from) =>
      Promise.all(
        ["www.school.example", "news.example", "ads.example.com"].map((name) => blocked(resolver, name, from)),
      );
    expect(await verdicts("127.0.0.1")).toEqual([false, false, true]);
    expect(await verdicts("127.0.0.20")).toEqual([false, false, false]);
    expect(await verdicts("127.0.0.21")).toEqual([false, true, true]);
  });

  test("allow_only without any list blocks everything", async () => {
    await using resolver = await resolverWith(undefined, "[clients.default]\nallow_only = true");
    expect((await resolver.ask("news.example")).error).toEqual({ code: 17, text: "not on an allow list" });
  });

  test("a group's servers answer it alone", async () => {
    using family = await mockUpstream(({ name }) => ({ answers: [a(name, "192.0.2.2")] }));
    const toml = `[clients.kids]\nmatch = ['127.0.0.2']\nservers = ['127.0.0.1:${family.port}']`;
    await using resolver = await resolverWith(undefined, toml);
    for (let round = 0; round < 2; round++) {
      expect((await resolver.ask("v.example", "A", { from: "127.0.0.2" })).data).toEqual(["192.0.2.2"]);
      expect((await resolver.ask("v.example")).data).toEqual(["192.0.2.1"]);
    }
    expect([family.count("v.example"), resolver.upstream.count("v.example")]).toEqual([1, 1]);
  });

  test("dnscrypt-proxy's tables are lists", async () => {
    const toml = "[blocked_names]\nblocked_names_file = 'b.txt'\n[whitelist]\nwhitelist_file = 'w.txt'";
    const files = { "b.txt": "ads.example\n", "w.txt": "ok.ads.example\n" };
    await using resolver = await resolverWith(undefined, toml, { files });
    expect((await resolver.ask("x.ads.example")).error.text).toBe("blocked by list blocked_names");
    expect(await blocked(resolver, "ok.ads.example")).toBe(false);
  });
});

describe("schedules", () => {
  const GAMES = "games.example.com";
  const MONDAY = 1;
  /** Local time, in a month that began on a Monday. */
  const at = (day, hour, minute) => {
    const asUtc = Date.UTC(2026, 5, day, hour, minute);
    return asUtc - (localDate(asUtc).getTime() - asUtc);
  };
  const forGroup = `[lists.games]\nrules = ['${GAMES}']\n[clients.default]\nschedules = { games = 'late' }\n`;
  const forRule = `[lists.games]\nrules = ['${GAMES} @late']\n`;
  const late = (after, before) => `[schedules.late]\nmon = [{ after = '${after}', before = '${before}' }]`;

  test.each([forGroup, forRule])("a cached name does not escape one: %#", async (lists) => {
    const script = ({ name }) => ({ answers: [a(name, "192.0.2.1", 7200)] });
    await using resolver = await resolverWith(script, lists + late("21:00", "22:00"));
    resolver.clock.setWall(at(MONDAY, 20, 59));
    const verdicts = [];
    for (const minutes of [0, 1, 60, 1]) {
      resolver.clock.advance(60 * minutes);
      verdicts.push(await blocked(resolver, GAMES));
    }
    expect(verdicts).toEqual([false, true, true, false]);
    expect(resolver.upstream.count(GAMES)).toBe(1);
  });

  test("a rule that starts to apply after an alias was cached blocks it", async () => {
    const answers = [record("m.example.com", "CNAME", GAMES), a(GAMES)];
    await using resolver = await resolverWith(() => ({ answers }), forGroup + late("21:00", "22:00"));
    resolver.clock.setWall(at(MONDAY, 20, 59));
    expect(await blocked(resolver, "m.example.com")).toBe(false);
    resolver.clock.advance(60);
    expect(await blocked(resolver, "m.example.com")).toBe(true);
    expect(resolver.upstream.count("m.example.com")).toBe(1);
  });

  test.each([
    ["21:00", "7:00", [true, true, false, false, true]],
    ["9:00", "9:00", [true, true, true, false, true]],
  ])("%s to %s stays within its day, as the date jumps both ways", async (after, before, expected) => {
    await using resolver = await resolverWith(undefined, forGroup + late(after, before));
    const verdicts = [];
    for (const time of [at(MONDAY, 23, 59), at(MONDAY, 7, 0), at(MONDAY, 7, 1), at(2, 0, 0), at(MONDAY, 0, 0)]) {
      resolver.clock.setWall(time);
      verdicts.push(await blocked(resolver, GAMES));
    }
    expect(verdicts).toEqual(expected);
  });
});

test.each([
  ["blocked_query_response = 'aaaa:::1'", "blocked_query_response: expected 'hinfo'"],
  ["blocked_query_response = 'a:192.0.2.1,aaaa:192.0.2.2'", "blocked_query_response: expected 'hinfo'"],
  ["refused_code_in_responses = true", "has no effect"],
  ["[lists.x]\nurl = 'https://127.0.0.1/x'", "lists.x.url: needs exactly one entry in files"],
  ["[schedules.s]\nmon = [{ after = '24:00', before = '1:00' }]", "schedules.s.mon[1].after: expected a time"],
  [`${ADS}[clients.default]\nlists = ['adz']`, "no list named 'adz'; did you mean 'ads'?"],
  [`${ADS}[schedules.night]\n[clients.default]\nschedules = { ads = 'nite' }`, "no schedule named 'nite'"],
  [`${ADS}[schedules.s]\n[clients.default]\nlists = []\nschedules = { ads = 's' }`, "add 'ads' to this group's lists"],
  ["[clients.kids]", "clients.kids.match: expected addresses"],
  ["[clients.a]\nmatch = ['127.0.0.2']\n[clients.b]\nmatch = ['127.0.0.2/32']", "is in [clients.a] too"],
  ["[clients.default]\nservers = []", "clients.default.servers: expected at least one server"],
])("%j is reported", async (toml, message) => {
  expect(await problemsIn(toml)).toContain(message);
});

test("an exception in a block list does not open an allow-only group", async () => {
  const toml = "[lists.ads]\nrules = ['@@||tracker.test^']\n[clients.default]\nallow_only = true";
  await using resolver = await resolverWith(undefined, NXDOMAIN + toml);
  expect((await resolver.ask("tracker.test")).rcode).toBe("NXDOMAIN");
});
