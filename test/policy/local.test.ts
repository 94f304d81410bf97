import { describe, expect, test } from "bun:test";
import * as fc from "fast-check";
import { times } from "../support/dns.ts";
import { a, NXDOMAIN, SERVFAIL, soa } from "../support/mock-upstream.ts";
import { problemsIn, resolverWith } from "../support/resolver.ts";

const CLOAKS = "cloaking_rules = 'rules.txt'";
const HOSTS = "hosts_files = ['rules.txt']";
const PORTALS = "[captive_portals]\nmap_file = 'rules.txt'";
const NODATA = { rcode: "NOERROR", answers: [], authorities: [{ type: "SOA" }] };

const withRules = (toml, rules, script = undefined) => resolverWith(script, toml, { files: { "rules.txt": rules } });
const problems = (toml, rules) => problemsIn(toml, { "rules.txt": rules });

test.each([
  ["a hosts file", HOSTS, "192.0.2.7\t NAS.Example.com. ", "192.0.2.8 bücher.example"],
  ["a cloaking file", CLOAKS, "NAS.Example.com.\t 192.0.2.7 ", "bücher.example 192.0.2.8"],
  ["a portal map", PORTALS, "NAS.Example.com.\t 192.0.2.7 ", "bücher.example 192.0.2.8"],
])("%s works as people save it, and answers keep the question's case", async (_, toml, first, second) => {
  const rules = `\ufeff${first} # one # two\r\n\r\n# comment\r\n  ${second}`;
  await using resolver = await withRules(toml, rules);
  for (const name of ["nas.example.com", "nAs.eXAmple.cOm"]) {
    expect(await resolver.ask(name)).toMatchObject({ questions: [{ name }], answers: [{ name, data: "192.0.2.7" }] });
    for (const type of ["AAAA", "TXT"]) expect(await resolver.ask(name, type)).toMatchObject(NODATA);
  }
  expect((await resolver.ask("xn--bcher-kva.example", "A", { tcp: true })).data).toEqual(["192.0.2.8"]);
  expect(resolver.upstream.requests).toEqual([]);
  expect(await problems(toml, rules)).toBe("");
});

test.each([HOSTS, CLOAKS, PORTALS])("any complaint about a line names it: %s", async (toml) => {
  const word = fc.oneof(fc.constantFrom("a.lan", "*.b", "=c", "192.0.2.1", "::1", ",", "#"), fc.string());
  const named = fc.asyncProperty(fc.array(word, { maxLength: 3 }), async (words) => {
    expect(await problems(toml, words.join(" "))).toMatch(/^$|rules\.txt: line 1: /);
  });
  await fc.assert(named, { seed: 1, numRuns: 40 });
  expect(await problems(toml, Buffer.from("\ufeffa b\r\nc d", "utf16le"))).toMatch(/^[^\n]*save it as UTF-8$/);
});

describe("hosts files", () => {
  test("give exact names, aliases and reverse names", async () => {
    const rules =
      "192.168.1.5 nas.home.arpa nas#old\n2001:db8::5 nas.home.arpa\n192.168.1.5 later nas\n0.0.0.0 ads.com";
    await using resolver = await withRules(`${HOSTS}\nhosts_ttl = 42\nblock_unqualified = true`, rules);
    expect((await resolver.ask("nas")).answers).toMatchObject([{ data: "192.168.1.5", ttl: 42 }]);
    expect((await resolver.ask("nas.home.arpa", "AAAA")).data).toEqual(["2001:db8::5"]);
    for (const name of ["5.1.168.192.in-addr.arpa", `5${".0".repeat(23)}.8.b.d.0.1.0.0.2.ip6.arpa`]) {
      expect((await resolver.ask(name, "PTR")).data).toEqual(["nas.home.arpa"]);
    }
    expect((await resolver.ask("0.0.0.0.in-addr.arpa", "PTR")).rcode).toBe("NXDOMAIN");
    expect((await resolver.ask("sub.ads.com")).data).toEqual(["192.0.2.1"]);
  });

  test("lose only what is bad, and leave localhost alone", async () => {
    const rules = "192.0.2.300 a.com\nfe80::1%lo0 localhost\n192.0.2.7 *.b.com c.com localhost\n192.0.2.8";
    await using resolver = await withRules(HOSTS, rules);
    expect((await resolver.ask("c.com")).data).toEqual(["192.0.2.7"]);
    expect((await resolver.ask("localhost")).data).toEqual(["127.0.0.1"]);
    await resolver.logged(/line 1: .*not an IP[^]*line 2: .*interface[^]*line 3: .*host name[^]*line 4: .*its names/);
  });

  test("are bounded, and so are their warnings", async () => {
    const crowded = times(300, (n) => `10.0.${n >> 8}.${n & 255} a.lan`).join("\n");
    expect(await problems(HOSTS, crowded)).toMatch(/line 257: .*at most 256[^]*: 24 more skipped$/);
    expect(await problems(HOSTS, "0.0.0.0 a\n".repeat(2_000_002))).toMatch(/^[^\n]*line 2000001: .*use \[lists\]$/);
    expect(await problems(CLOAKS, "x\n".repeat(100_002))).toMatch(/^[^\n]*line 100001: .*use \[lists\]$/);
  }, 60_000);

  test("give all of a name's addresses, and any of them first", async () => {
    const addresses = ["2001:db8::1", "2001:db8::2", "2001:db8::3"];
    await using resolver = await withRules(HOSTS, addresses.map((address) => `${address} a.lan`).join("\n"));
    const replies = await Promise.all(times(60, () => resolver.ask("a.lan", "AAAA")));
    for (const { data } of replies) expect(data.toSorted()).toEqual(addresses);
    expect(new Set(replies.map(({ data }) => data[0]))).toEqual(new Set(addresses));
  });

  test("answer for a name that an earlier line made a parent", async () => {
    await using resolver = await withRules(HOSTS, "10.0.0.1 a.b.c.com\n10.0.0.2 b.c.com");
    expect((await resolver.ask("b.c.com")).data).toEqual(["10.0.0.2"]);
    expect((await resolver.ask("c.com")).data).toEqual(["192.0.2.1"]);
  });
});

describe("cloaking", () => {
  test("matches patterns, gathers addresses and lets NS and SOA through", async () => {
    const rules = "a.com b.com\na.com 10.0.0.1\n*.a.com 10.0.0.2\n=x.a.com 10.0.0.3\nads[0-9].* 10.0.0.4";
    await using resolver = await withRules(`${CLOAKS}\ncloak_ttl = 77`, rules);
    const replies = await Promise.all(times(40, () => resolver.ask("y.x.a.com")));
    const orders = new Set(replies.map(({ data }) => data.join()));
    expect(orders).toEqual(new Set(["10.0.0.1,10.0.0.2", "10.0.0.2,10.0.0.1"]));
    expect((await resolver.ask("x.a.com")).answers).toMatchObject([{ data: "10.0.0.3", ttl: 77 }]);
    expect((await resolver.ask("ads7.net")).data).toEqual(["10.0.0.4"]);
    for (const type of ["NS", "SOA", "MX"]) await resolver.ask("a.com", type);
    expect(resolver.upstream.requests.map((request) => request.questionType)).toEqual(["NS", "SOA"]);
  });

  test.each([true, false])("cloak_ptr = %p", async (on) => {
    await using resolver = await withRules(`${CLOAKS}\ncloak_ptr = ${on}`, "*.any.lan 10.0.0.1\n=nas.lan 10.0.0.1");
    expect((await resolver.ask("1.0.0.10.in-addr.arpa", "PTR")).data).toEqual(on ? ["nas.lan"] : []);
  });

  test("flattens a chain of names, on a miss and on a hit", async () => {
    const script = ({ name, questionType }) =>
      questionType === "A"
        ? { answers: [{ name, type: "CNAME", ttl: 900, data: "cdn.net" }, a("cdn.net", "192.0.2.9", 900)] }
        : { authorities: [soa("net")] };
    await using resolver = await withRules(CLOAKS, "a.com b.com\nb.com safe.net", script);
    for (const name of ["a.com", "WWW.a.com"]) {
      expect((await resolver.ask(name)).answers).toMatchObject([{ name, type: "A", data: "192.0.2.9", ttl: 600 }]);
      expect(await resolver.ask(name, "AAAA")).toMatchObject(NODATA);
    }
    expect(resolver.upstream.requests.map(({ name }) => name)).toEqual(["safe.net", "safe.net"]);
    resolver.clock.advance(800);
    expect((await resolver.ask("a.com")).answers[0].ttl).toBeLessThanOrEqual(100);
  });

  test.each([
    [NXDOMAIN, NODATA],
    [SERVFAIL, { rcode: "SERVFAIL", questions: [{ name: "a.com" }] }],
  ])("a target with rcode %d", async (rcode, expected) => {
    await using resolver = await withRules(CLOAKS, "a.com b.com", () => ({ rcode }));
    expect(await resolver.ask("a.com")).toMatchObject(expected);
  });

  test.each([
    ["example.com www.example.com", /line 1: a loop.*write =example.com/],
    ["z.com a.com\na.com b.com\nb.* a.com", /^[^\n]*line 2: a loop[^\n]*$/],
    ["=example.com www.example.com\nb.com example.com", /^$/],
    ["* 10.0.0.1", /line 1: "\*" names nothing/],
    ["a.com\nb.com 10.0.0.256", /line 1: skipped: expected[^]*line 2: skipped: .*not a host name/],
    ["a.com 10.0.0.1\na.com b.com", /line 2: skipped: a.com has an address/],
  ])("loading %j", async (rules, expected) => {
    expect(await problems(CLOAKS, rules)).toMatch(expected);
  });
});

test("portal names are answered while the upstream is silent", async () => {
  await using resolver = await withRules(PORTALS, "bad.com nowhere\ncheck.com 192.0.2.7, 2001:db8::7,192.0.2.8");
  resolver.upstream.silent = true;
  expect((await resolver.ask("check.com")).data.toSorted()).toEqual(["192.0.2.7", "192.0.2.8"]);
  expect((await resolver.ask("check.com", "AAAA")).answers).toMatchObject([{ data: "2001:db8::7", ttl: 1 }]);
  await resolver.logged(/line 1: skipped: "nowhere" is not an IP address/);
});

test("a missing portal map is only a warning", async () => {
  await using resolver = await resolverWith(undefined, PORTALS);
  await resolver.logged(/rules.txt does not exist/);
});
