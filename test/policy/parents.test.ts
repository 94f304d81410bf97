import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import { times } from "../support/dns.ts";
import { mockUpstream, NXDOMAIN, soa } from "../support/mock-upstream.ts";
import { resolverWith } from "../support/resolver.ts";

const denies = () => ({ rcode: NXDOMAIN, authorities: [soa(".")] });
const hasDs = ({ name }) => ({
  answers: [
    { name, type: "DS", ttl: 300, data: { keyTag: 1, algorithm: 13, digestType: 2, digest: Buffer.alloc(32) } },
  ],
});

describe("the parent of a local name", () => {
  let resolver;
  beforeAll(async () => {
    resolver = await resolverWith(
      denies,
      `allowed_clients = ['127.0.0.1']
      hosts_files = ['hosts']
      cloaking_rules = 'cloaks'
      cloak_ptr = true
      block_unqualified = true
      forwarding_rules = 'forwarding'
      captive_portals.map_file = 'portals'
      zone = [
        { origin = 'a.zoned.home.arpa', records = '@ A 192.0.2.1' },
        { origin = 'pub.test', public = true, records = '@ A 192.0.2.1' },
        { origin = 'a.shown.pub.test', public = true, records = '@ A 192.0.2.1' },
        { origin = 'a.hidden.pub.test', records = '@ A 192.0.2.1' },
      ]
      rule = [
        { condition = "host in ['a.ruled.test', 'a.ruled.pub.test'] and type == 'A'", action = "rewrite '192.0.2.1'" },
        { condition = "host != 'a.negated.test' and type == 'MX'", action = "rewrite '192.0.2.1'" },
        { condition = "host == 'denied.test'", action = 'nxdomain' },
      ]`,
      {
        files: {
          hosts: "192.168.1.5 nas.office.home.arpa NAS.Attic.lan a.denied.test a.shadowed.pub.test",
          cloaks: "a.suffix.test 10.1.2.3\n=a.exact.test 10.1.2.3",
          portals: "a.portal.test 192.0.2.1",
          forwarding: "a.routed.home.arpa u1",
        },
      },
    );
  });
  afterAll(() => resolver[Symbol.asyncDispose]());

  test.each([
    ...["office.home.arpa", "1.168.192.in-addr.arpa", "attic.LAN", "lan", "suffix.test", "exact.test", "portal.test"],
    ...["2.1.10.in-addr.arpa", "1.10.in-addr.arpa", "0.0.127.in-addr.arpa", "zoned.home.arpa", "routed.home.arpa"],
    ...["shown.pub.test", "hidden.pub.test", "ruled.test", "ruled.pub.test"],
  ])("%s exists, with no records", async (name) => {
    for (const type of ["A", "A", "TXT"]) {
      const reply = await resolver.ask(name, type);
      expect(reply).toMatchObject({ rcode: "NOERROR", answers: [], authorities: [{ type: "SOA" }] });
    }
    expect((await resolver.ask(`other.${name}`)).rcode).toBe("NXDOMAIN");
  });

  test.each(["denied.test", "shadowed.pub.test", "negated.test", "a.routed.home.arpa"])("%s does not", async (name) => {
    expect((await resolver.ask(name)).rcode).toBe("NXDOMAIN");
  });

  test("exists for an outsider only above a public zone", async () => {
    const shown = await resolver.ask("shown.pub.test", "A", { from: "127.0.0.2" });
    expect(shown).toMatchObject({ rcode: "NOERROR", flag_aa: true, authorities: [{ name: "pub.test" }] });
    expect((await resolver.ask("hidden.pub.test", "A", { from: "127.0.0.2" })).rcode).toBe("NXDOMAIN");
  });

  test("keeps the records that an upstream has for it", async () => {
    await using own = await resolverWith(undefined, "hosts_files = ['hosts']", {
      files: { hosts: "192.168.1.5 nas.example.com" },
    });
    expect((await own.ask("example.com")).data).toEqual(["192.0.2.1"]);
  });
});

describe("a DS query", () => {
  let resolver, child, middle;
  beforeAll(async () => {
    [child, middle] = [await mockUpstream(hasDs), await mockUpstream(hasDs)];
    const domains = "corp.example.com a.mid.example.com lan.test a.mid.lan office home.arpa 1.10.in-addr.arpa onion";
    const forwarding = [
      ...domains.split(" ").map((domain) => `${domain} 127.0.0.1:${child.port}`),
      ...["mid.example.com", "mid.lan", "test", "arpa"].map((domain) => `${domain} 127.0.0.1:${middle.port}`),
      `unknown.example.com 127.0.0.1:${child.port}`,
    ].join("\n");
    resolver = await resolverWith(
      (request) => (request.name.startsWith("unknown") ? denies() : hasDs(request)),
      `forwarding_rules = 'forwarding'
      allowed_clients = ['127.0.0.1']
      cache = false
      zone = [
        { origin = 'zone.example.com', public = true, records = '@ A 192.0.2.1' },
        { origin = 'a.zone.example.com', records = '@ A 192.0.2.1' },
        { origin = 'unknown.example.org', records = '@ A 192.0.2.1' },
        { origin = 'zone.internal', records = '@ A 192.0.2.1' },
      ]`,
      { files: { forwarding } },
    );
  });
  afterAll(async () => {
    await resolver[Symbol.asyncDispose]();
    child.close();
    middle.close();
  });

  test.each([
    ["corp.example.com", "default", {}],
    ["CORP.example.com", "default", { dnssecOk: true }],
    ["below.corp.example.com", "child", {}],
    ["a.mid.example.com", "middle", {}],
    ["a.mid.lan", "middle", {}],
    ["lan.test", "middle", {}],
    ["mid.lan", "middle", {}],
    ["office", "child", {}],
    ["onion", "child", { dnssecOk: true }],
    ["1.10.in-addr.arpa", "child", { dnssecOk: true }],
    ["home.arpa", "child", {}],
    ["home.arpa", "middle", { dnssecOk: true }],
    ["unknown.example.com", "default", {}],
    ["zone.example.com", "default", {}],
    ["unknown.example.org", "default", {}],
    ["zone.example.com", "no", { flags: 0 }],
    ["zone.example.com", "no", { from: "127.0.0.2" }],
    ["a.zone.example.com", "no", {}],
    ["zone.internal", "no", { dnssecOk: true }],
  ])("for %s goes to %s server, with %j", async (name, server, options) => {
    const servers = { default: resolver.upstream, child, middle };
    for (const mock of Object.values(servers)) mock.requests.length = 0;
    expect((await resolver.ask(name, "DS", options)).rcode).toBe("NOERROR");
    const asked = Object.keys(servers).filter((key) => servers[key].requests.length > 0);
    expect(asked).toEqual(server === "no" ? [] : [server]);
  });
});

test("a referral that has no room for in-domain glue is truncated", async () => {
  const servers = (child, domain) =>
    times(8, (n) => `${child} NS n${n}.${domain}\nn${n}.${domain} A 192.0.2.1\nn${n}.${domain} AAAA 2001:db8::1`)
      .concat(times(8, (n) => `n${n}.${domain} AAAA 2001:db8::2`))
      .join("\n");
  const records = [servers("in", "IN"), servers("sibling", "other"), servers("@", "top"), "www CNAME x.in"].join("\n");
  await using resolver = await resolverWith(undefined, `[[zone]]\norigin = 'pub.test'\nrecords = '''${records}'''`);
  const ask = (name, type = "A", options = {}) => resolver.ask(name, type, { flags: 0, edns: false, ...options });
  for (const name of ["x.in.pub.test", "in.pub.test", "www.pub.test"]) {
    expect((await ask(name)).flag_tc).toBe(true);
    expect((await ask(name, "A", { tcp: true })).additionals).toHaveLength(24);
    expect((await ask(name, "A", { edns: {} })).flag_tc).toBe(false);
  }
  expect(await ask("x.sibling.pub.test")).toMatchObject({ flag_tc: false, authorities: { length: 8 } });
  expect(await ask("pub.test", "NS")).toMatchObject({ flag_tc: false, answers: { length: 8 } });
});
