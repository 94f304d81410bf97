import { describe, expect, test } from "bun:test";
import * as fc from "fast-check";
import { addressToBytes, parseAddress, reverseName } from "../../src/wire/address.ts";
import { ParamCursor, withoutParams } from "../../src/wire/svcb.ts";
import { typeFromText, typeToText } from "../../src/wire/types.ts";
import { AD, ask, CD, RD } from "../support/dns.ts";
import { eventually, freePort, lacks } from "../support/harness.ts";
import { a, gated, mockUpstream, NXDOMAIN, rrsig, SERVFAIL, soa } from "../support/mock-upstream.ts";
import { startPeer } from "../support/peers.ts";
import { problemsIn, resolverWith } from "../support/resolver.ts";

const NAME = "r.example.com";
const HTTPS = "UNKNOWN_65";
const GUARD = "block_rebinding = true\n";
const WELL_KNOWN = "[dns64]\nprefix = ['64:ff9b::/96']\n";
const hex = (text) => Buffer.from(text.replaceAll(" ", ""), "hex");
const aaaa = (name, data) => ({ name, type: "AAAA", ttl: 300, data });
const https = (params) => ({ name: NAME, type: HTTPS, ttl: 300, data: hex(`0001 00 ${params}`) });
const V4_HINT = "0004 0004 c0000201";
const V6_HINT = `0006 0010 20010db8${"0".repeat(23)}1`;
const ipv4Only = (address) => (request) =>
  request.questionType === "A"
    ? { flags: AD, answers: [a(request.name, address), rrsig(request.name)] }
    : { authorities: [soa("example.com", 120)] };

/** The replies to a miss, a hit and a stale hit. */
async function thrice(resolver, type, options = {}) {
  const replies = [await resolver.ask(NAME, type, options)];
  const asked = resolver.upstream.count(NAME);
  replies.push(await resolver.ask(NAME, type, options));
  expect(resolver.upstream.count(NAME)).toBe(asked);
  resolver.clock.advance(400);
  resolver.upstream.script = () => ({ rcode: SERVFAIL });
  return [...replies, await resolver.ask(NAME, type, options)];
}

function expectNoData(reply) {
  expect(reply).toMatchObject({ rcode: "NOERROR", answers: [], authorities: [{ type: "SOA" }] });
}

describe("query types", () => {
  test("a blocked type gets an empty answer, and no upstream sees it", async () => {
    await using resolver = await resolverWith(undefined, "block_ipv6 = true\nblocked_query_types = ['mx', 'TYPE65']");
    for (const type of ["AAAA", "MX", HTTPS]) expectNoData(await resolver.ask(NAME, type));
    expect(resolver.upstream.count(NAME)).toBe(0);
    expect((await resolver.ask(NAME)).data).toEqual(["192.0.2.1"]);
  });

  test.each([
    ["block_ipv6 = true", `0000 0004 00040006 ${V4_HINT} ${V6_HINT}`, `0000 0002 0004 ${V4_HINT}`],
    ["block_ipv6 = true", `0000 0002 0006 0002 0000 ${V6_HINT}`, "0002 0000"],
    ["blocked_query_types = ['A']", `${V4_HINT} ${V6_HINT}`, V6_HINT],
    ["block_ipv6 = true", `${V6_HINT} ff`, undefined],
  ])("%s takes hints, signatures and AD from %s", async (toml, given, left) => {
    await using resolver = await resolverWith(() => ({ flags: AD, answers: [https(given), rrsig(NAME, HTTPS)] }), toml);
    for (const reply of await thrice(resolver, HTTPS, { dnssecOk: true }))
      expect([reply.rcode, reply.flag_ad, reply.data]).toEqual(["NOERROR", false, left ? [https(left).data] : []]);
  });

  test("an answer without such hints keeps its signature and AD", async () => {
    const answers = [https(V4_HINT), rrsig(NAME, HTTPS)];
    await using resolver = await resolverWith(() => ({ flags: AD, answers }), "block_ipv6 = true");
    const reply = await resolver.ask(NAME, HTTPS, { dnssecOk: true });
    expect([reply.flag_ad, reply.answers.length]).toEqual([true, 2]);
  });

  test("every type survives being written as text", () => {
    for (let type = 0; type < 300; type++) expect(typeFromText(typeToText(type).toLowerCase())).toBe(type);
    for (const text of ["", "1", "TYPE65536", "constructor"]) expect(typeFromText(text)).toBeUndefined();
  });
});

describe("rebinding", () => {
  test.each([
    ...["10.1.1.1", "127.0.0.1", "0.0.0.0", "172.31.0.1", "192.168.1.1"].map((ip) => [ip, a(NAME, ip)]),
    ...["::1", "fd12::1", "fe80::1", "::ffff:a01:101", "64:ff9b::a01:101"].map((ip) => [ip, aaaa(NAME, ip)]),
    ["a second IPv4 hint", https("0004 0008 c0000201 0a010101")],
    ["an IPv6 hint", https(`0006 0010 fd12${"0".repeat(28)}`)],
    ["a hint cut short", https("0004 0008 0a010101")],
    ["a repeated key", https(`${V4_HINT} 0004 0004 0a010101`)],
  ])("refuses %s", async (_, record) => {
    await using resolver = await resolverWith(() => ({ answers: [a(NAME), record] }), GUARD);
    for (const reply of await thrice(resolver, record.type)) {
      expectNoData(reply);
      expect(reply.error.code).toBe(15);
    }
  });

  test("passes public addresses", async () => {
    const answers = [a(NAME, "172.32.0.1"), aaaa(NAME, "2001:db8::1"), https(`${V4_HINT} ${V6_HINT}`)];
    await using resolver = await resolverWith(() => ({ answers }), GUARD);
    for (const reply of await thrice(resolver, "A")) expect(reply.answers.length).toBe(3);
  });

  test("excepts a domain, but not an alias that leads to it", async () => {
    const target = a("nas.mine.example.com", "10.1.1.1");
    const script = ({ name }) => ({
      answers: name === NAME ? [{ name, type: "CNAME", ttl: 300, data: target.name }, target] : [target],
    });
    await using resolver = await resolverWith(script, `${GUARD}rebinding_exceptions = ['Mine.example.com']`);
    expect((await resolver.ask(target.name)).data).toEqual(["10.1.1.1"]);
    expectNoData(await resolver.ask(NAME));
  });

  test("leaves the block address alone", async () => {
    const toml = `${GUARD}blocked_query_response = 'a:10.9.9.9'\n[lists.x]\nrules = ['ads.example.com']`;
    await using resolver = await resolverWith(ipv4Only("10.1.1.1"), toml);
    expect((await resolver.ask("ads.example.com")).data).toEqual(["10.9.9.9"]);
    expectNoData(await resolver.ask(NAME));
  });

  test("leaves forwarded names alone", async () => {
    const reverse = "5.1.168.192.in-addr.arpa";
    using lan = await mockUpstream(({ name }) => ({
      answers: [name === reverse ? { name, type: "PTR", ttl: 300, data: "nas.lan" } : a(name, "192.168.1.5")],
    }));
    const files = { "rules.txt": `lan 127.0.0.1:${lan.port}\n168.192.in-addr.arpa 127.0.0.1:${lan.port}` };
    const toml = `${GUARD}block_undelegated = true\nforwarding_rules = 'rules.txt'`;
    await using resolver = await resolverWith(undefined, toml, { files });
    for (let round = 0; round < 2; round++) expect((await resolver.ask("nas.lan")).data).toEqual(["192.168.1.5"]);
    expect((await resolver.ask(reverse, "PTR")).data).toEqual(["nas.lan"]);
    expect(resolver.upstream.requests).toEqual([]);
  });
});

/** RFC 6052 §2.4, for 192.0.2.33. */
const EXAMPLES = [
  ["2001:db8::/32", "2001:db8:c000:221::"],
  ["2001:db8:100::/40", "2001:db8:1c0:2:21::"],
  ["2001:db8:122::/48", "2001:db8:122:c000:2:2100::"],
  ["2001:db8:122:300::/56", "2001:db8:122:3c0:0:221::"],
  ["2001:db8:122:344::/64", "2001:db8:122:344:c0:2:2100:0"],
  ["2001:db8:122:344::/96", "2001:db8:122:344::c000:221"],
];
const ip6Arpa = (ip) => reverseName(addressToBytes(parseAddress(ip)));
const canonical = (reply) => reply.data.map((ip) => new URL(`http://[${ip}]`).hostname.slice(1, -1));

describe("DNS64", () => {
  test.each(EXAMPLES)("translates into %s", async (prefix, address) => {
    await using resolver = await resolverWith(ipv4Only("192.0.2.33"), `[dns64]\nprefix = ['${prefix}']`);
    for (const reply of await thrice(resolver, "AAAA", { dnssecOk: true })) {
      expect([canonical(reply), reply.flag_ad]).toEqual([[address], false]);
      expect(reply.answers[0].ttl).toBeLessThanOrEqual(120);
    }
  });

  test.each([
    ["a real address", { answers: [aaaa(NAME, "2001:db8::1"), aaaa(NAME, "::ffff:102:304")] }, ["2001:db8::1"]],
    ["a mapped address", { answers: [aaaa(NAME, "::ffff:102:304")] }, ["64:ff9b::c000:201"]],
    ["SERVFAIL", { rcode: SERVFAIL }, ["64:ff9b::c000:201"]],
    ["NXDOMAIN", { rcode: NXDOMAIN }, []],
  ])("handles %s", async (_, reply, data) => {
    const script = ({ questionType }) => (questionType === "A" ? { answers: [a(NAME)] } : reply);
    await using resolver = await resolverWith(script, WELL_KNOWN);
    expect((await resolver.ask(NAME, "AAAA")).data).toEqual(data);
  });

  test("keeps aliases, and makes nothing up for a validating client", async () => {
    const alias = { name: NAME, type: "CNAME", ttl: 300, data: "t.example.com" };
    const script = ({ questionType }) => ({ answers: questionType === "A" ? [alias, a(alias.data)] : [alias] });
    await using resolver = await resolverWith(script, WELL_KNOWN);
    expect((await resolver.ask(NAME, "AAAA")).data).toEqual([alias.data, "64:ff9b::c000:201"]);
    expect((await resolver.ask(NAME, "AAAA", { flags: RD | CD, dnssecOk: true })).data).toEqual([alias.data]);
  });

  test.each([GUARD, "blocked_query_response = 'a:192.0.2.9'\n[lists.x]\nrules = ['10.1.1.1']\n"])(
    "a blocked address stays blocked: %j",
    async (toml) => {
      await using resolver = await resolverWith(ipv4Only("10.1.1.1"), `${toml}[dns64]\nprefix = ['2001:db8::/96']`);
      const replies = await thrice(resolver, "AAAA");
      const { error } = await resolver.ask(NAME);
      expect(error).toBeDefined();
      for (const reply of replies) expect([reply.data, reply.error]).toEqual([[], error]);
    },
  );

  test("translates after silence, within the timeout", async () => {
    const script = ({ questionType }) => (questionType === "A" ? { answers: [a(NAME)] } : undefined);
    await using resolver = await resolverWith(script, `timeout = 900\n${WELL_KNOWN}`);
    for (let round = 0; round < 2; round++)
      expect((await resolver.ask(NAME, "AAAA")).data).toEqual(["64:ff9b::c000:201"]);
  });

  test("a slow real address wins over a translated one", async () => {
    const real = gated(() => ({ answers: [aaaa(NAME, "2001:db8::1")] }));
    const script = (request) => (request.questionType === "A" ? { answers: [a(NAME)] } : real(request));
    await using resolver = await resolverWith(script, `timeout = 60000\n${WELL_KNOWN}`);
    const types = () => [...new Set(resolver.upstream.requests.map(({ questionType }) => questionType))];
    const reply = resolver.ask(NAME, "AAAA");
    await eventually(() => expect(types()).toEqual(["AAAA"]));
    resolver.clock.advance(21);
    await eventually(() => expect(types()).toEqual(["AAAA", "A"]));
    real.open();
    expect((await reply).data).toEqual(["2001:db8::1"]);
  });

  test("a DNSSEC failure is not translated away, nor is its repeat", async () => {
    const bogus = {
      rcode: SERVFAIL,
      additionals: [{ type: "OPT", name: ".", options: [{ code: 15, data: hex("0006") }] }],
    };
    const script = ({ questionType }) => (questionType === "A" ? { answers: [a(NAME)] } : bogus);
    await using resolver = await resolverWith(script, `cache_failure_ttl = 30\n${WELL_KNOWN}`);
    for (let round = 0; round < 2; round++)
      expect(await resolver.ask(NAME, "AAAA")).toMatchObject({ rcode: "SERVFAIL", error: { code: 6 } });
    expect(resolver.upstream.count(NAME)).toBe(1);
  });

  const sections = { authorities: [{ name: "example.com", type: "NS", data: "ns.test" }], additionals: [a("ns.test")] };
  test.each([
    ["NXDOMAIN", { rcode: NXDOMAIN, authorities: [soa("com")] }, { rcode: "NXDOMAIN", authorities: [{ name: "com" }] }],
    ["other sections", { answers: [a(NAME)], ...sections }, { data: ["64:ff9b::c000:201"], ...sections }],
    ...["10.0.0.1", "198.18.0.1", "224.0.0.1"].map((ip) => [ip, { answers: [a(NAME, ip)] }, { answers: [] }]),
  ])("an A answer with %s", async (_, reply, expected) => {
    await using resolver = await resolverWith(({ questionType }) => (questionType === "A" ? reply : {}), WELL_KNOWN);
    expect(await resolver.ask(NAME, "AAAA", { edns: false })).toMatchObject(expected);
  });

  test("ipv4only.arpa is answered without an upstream, but for its DS", async () => {
    await using resolver = await resolverWith(undefined, WELL_KNOWN);
    expect((await resolver.ask("IPv4only.ARPA")).data).toEqual(["192.0.0.170", "192.0.0.171"]);
    expect((await resolver.ask("ipv4only.arpa", "AAAA")).data).toEqual(["64:ff9b::c000:aa", "64:ff9b::c000:ab"]);
    expect((await resolver.ask(ip6Arpa("64:ff9b::c000:ab"), "PTR")).data).toEqual(["ipv4only.arpa"]);
    expectNoData(await resolver.ask("ipv4only.arpa", "TXT"));
    expect((await resolver.ask("x.ipv4only.arpa")).rcode).toBe("NXDOMAIN");
    await resolver.ask("ipv4only.arpa", "DS");
    expect(resolver.upstream.requests.map(({ questionType }) => questionType)).toEqual(["DS"]);
  });

  test.each([...EXAMPLES, ["fd00:64::/96", "fd00:64::c000:221"]])(
    "an address in %s has its IPv4 name",
    async (prefix, ip) => {
      const [name, owner] = ["33.2.0.192.in-addr.arpa", "33.32-63.2.0.192.in-addr.arpa"];
      const answers = [
        { name, type: "CNAME", ttl: 300, data: owner },
        { name: owner, type: "PTR", ttl: 300, data: NAME },
      ];
      const script = (request) => (request.name === name ? { answers } : { rcode: NXDOMAIN });
      await using resolver = await resolverWith(script, `[dns64]\nprefix = ['${prefix}']`);
      for (const each of [ip, ip, "64:ff9b::c000:221"])
        expect((await resolver.ask(ip6Arpa(each).replace("c.", "C."), "PTR")).data).toEqual([owner, NAME]);
      expect(await resolver.ask(ip6Arpa("64:ff9b::c000:222"), "PTR")).toMatchObject({ rcode: "NXDOMAIN", answers: [] });
      await resolver.ask(ip6Arpa("3fff::1"), "PTR");
      const asked = resolver.upstream.requests.map((request) => request.name);
      expect(asked).toEqual([name, "34.2.0.192.in-addr.arpa", ip6Arpa("3fff::1")]);
    },
  );

  test("discovers the prefix when it is first needed, and tries again after a failure", async () => {
    using server = await mockUpstream(() => ({ rcode: SERVFAIL }));
    await using resolver = await resolverWith(ipv4Only(), `[dns64]\nresolver = ['127.0.0.1:${server.port}']`);
    await resolver.ask(NAME);
    expect(server.requests).toEqual([]);
    expectNoData(await resolver.ask(NAME, "AAAA"));
    server.script = ({ name }) => ({ answers: ["64:ff9b::c000:aa", "64:ff9b::c000:ab"].map((ip) => aaaa(name, ip)) });
    resolver.clock.advance(2);
    for (let round = 0; round < 2; round++)
      expect((await resolver.ask(NAME, "AAAA")).data).toEqual(["64:ff9b::c000:201"]);
    expect(server.count("ipv4only.arpa")).toBe(2);
  });

  describe.skipIf(lacks("unbound"))("with Unbound", () => {
    test.each(EXAMPLES)("discovers %s and translates alike", async (prefix) => {
      using backend = await mockUpstream((request) =>
        ipv4Only(request.name === NAME ? "192.0.2.33" : "192.0.0.170")(request),
      );
      const port = await freePort();
      const config = `server:\ninterface: 127.0.0.1@${port}\nusername: ""\nchroot: ""\ndirectory: ""\npidfile: ""
        use-syslog: no\nmodule-config: "dns64 iterator"\ndns64-prefix: ${prefix}\ndo-not-query-localhost: no
        forward-zone:\nname: .\nforward-addr: 127.0.0.1@${backend.port}\n`;
      const command = (folder) => ["unbound", "-d", "-c", folder.path("unbound.conf")];
      await using _ = await startPeer(port, { "unbound.conf": config }, command);
      await using resolver = await resolverWith(ipv4Only("192.0.2.33"), `[dns64]\nresolver = ['127.0.0.1:${port}']`);
      const { data } = await ask(port, NAME, "AAAA");
      expect(data.length).toBe(1);
      expect((await resolver.ask(NAME, "AAAA")).data).toEqual(data);
    });
  });
});

test.each([
  [`block_ipv6 = true\n${WELL_KNOWN}`, /dns64: .*block_ipv6/],
  ["[dns64]\nprefix = ['2001:db8::/80']", /32, 40, 48/],
  ["[dns64]\nprefix = ['10.0.0.0/0']", /IPv6 prefix/],
  ["blocked_query_types = ['AAA']", /a record type/],
  ["rebinding_exceptions = ['example.com']", /no effect/],
])("reports %j", async (toml, message) => expect(await problemsIn(toml)).toMatch(message));

test("SVCB data is either refused, or loses just the keys asked for", async () => {
  const param = fc.tuple(fc.nat(7), fc.uint8Array({ maxLength: 17, size: "max" }));
  const params = fc.uniqueArray(param, { selector: ([key]) => key, maxLength: 3 });
  const read = (data) => {
    const cursor = new ParamCursor();
    if (!cursor.over(data, 0, data.length)) return undefined;
    const found = [];
    while (cursor.next(data)) found.push([cursor.key, [...data.subarray(cursor.valueAt, cursor.end)]]);
    return found;
  };
  const property = fc.property(params, fc.nat(2), (given, cut) => {
    const sorted = given.map(([key, value]) => [key, [...value]]).toSorted(([x], [y]) => x - y);
    const whole = Uint8Array.from([0, 1, 0, ...sorted.flatMap(([key, value]) => [0, key, 0, value.length, ...value])]);
    const data = whole.subarray(0, whole.length - cut);
    const fits = ([key, { length }]) => {
      const size = { 0: 2, 4: 4, 6: 16 }[key];
      return size === undefined || (length > 0 && length % size === 0);
    };
    const sound = cut === 0 && sorted.every(fits);
    expect(read(data)).toEqual(sound ? sorted : undefined);
    const edited = withoutParams(data, new Set([4]));
    if (!sound) expect(edited).toBeUndefined();
    else expect(read(edited).filter(([key]) => key !== 0)).toEqual(sorted.filter(([key]) => key !== 0 && key !== 4));
  });
  await fc.assert(property, { seed: 9460, numRuns: 2000 });
});
