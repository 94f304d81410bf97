/** Validated answers on their way back through the other stages. */
import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import { CD, RD } from "../support/dns.ts";
import { a, mockUpstream, SERVFAIL } from "../support/mock-upstream.ts";
import { edited, lacksSigningPeers, startTree, stripped } from "../support/signed-zones.ts";

const records = `
  www A 192.0.2.1
  forged A 192.0.2.1
  both A 192.0.2.1
  both AAAA 2001:db8::1
  inward A 10.0.0.1
  svc HTTPS 1 . ipv6hint=2001:db8::1
  ad CNAME tracker
  tracker A 192.0.2.3`;
const DO = { dnssecOk: true };
const SECURE = { rcode: "NOERROR", flag_ad: true };
const PLAIN = { rcode: "NOERROR", flag_ad: false };
const BOGUS = {
  rcode: "SERVFAIL",
  flag_ad: false,
  answers: [],
  error: { code: 6, text: expect.stringMatching(/^zone signed.test: /) },
};
const forging = (reply) =>
  edited(reply, (record) =>
    record.name === "forged.signed.test" && record.type === "A" ? { ...record, data: "192.0.2.66" } : record,
  );
const forges = (reply, { name, questionType }) =>
  name === "forged.signed.test" && questionType === "A" ? forging(reply) : undefined;

describe.skipIf(lacksSigningPeers())("with validation", () => {
  let tree, liar;
  beforeAll(async () => {
    tree = await startTree({
      test: {},
      "signed.test": { records },
      "island.test": { records, island: true },
      "ed448.test": { records, algorithm: "ED448" },
    });
    liar = await tree.relay(forges);
  });
  afterAll(async () => {
    liar?.close();
    await tree?.[Symbol.asyncDispose]();
  });

  /** As a miss and as a hit. */
  async function expectTwice(resolver, [name, type = "A", options = {}], expected) {
    for (let round = 0; round < 2; round++)
      expect(await resolver.ask(name, type, { ...DO, ...options })).toMatchObject(expected);
  }

  const plugin = (source) => ["[[plugin]]\npath = 'plugin.js'", { "plugin.js": source }];
  const zone = (target, extra = "") => `[[zone]]\norigin = 'own.test'\n${extra}\nrecords = 'alias CNAME ${target}.'`;

  test.each([
    ["a rule", (to) => [`[[rule]]\ncondition = "host == 'alias.own.test'"\naction = "rewrite '${to}'"`]],
    ["a cloak", (to) => ["cloaking_rules = 'cloaks'", { cloaks: `alias.own.test ${to}` }]],
    ["a local zone", (to) => [zone(to)]],
    ["a plugin", (to) => plugin(`export const pre = () => ({ action: "redirect", name: "${to}" });`)],
  ])("the alias of %s has no AD, and fails as its target does", async (_, aliasTo) => {
    for (const [target, expected] of [
      ["www.signed.test", { ...PLAIN, data: expect.arrayContaining(["192.0.2.1"]) }],
      ["forged.signed.test", BOGUS],
    ]) {
      const [toml, files] = aliasTo(target);
      await using resolver = await tree.validator(toml, [liar], { files });
      await expectTwice(resolver, ["alias.own.test"], expected);
    }
  });

  test.each([
    ["only looks", "async () => {}", SECURE],
    ["edits", `() => ({ action: "edit", records: [{ type: "A", data: "192.0.2.9" }] })`, PLAIN],
    ["edits later", `async () => ({ action: "edit", records: [{ type: "A", data: "192.0.2.9" }] })`, PLAIN],
  ])("a plugin that %s leaves a bogus answer bogus", async (_, hook, expected) => {
    const [toml, files] = plugin(`export const post = ${hook};`);
    await using resolver = await tree.validator(toml, [liar], { files });
    await expectTwice(resolver, ["www.signed.test"], expected);
    await expectTwice(resolver, ["forged.signed.test"], BOGUS);
  });

  test("lists, rules and filters take AD from what they change, and never see the validator's questions", async () => {
    const toml = `block_rebinding = true
      block_ipv6 = true
      blocked_query_types = ['DS', 'DNSKEY']
      [lists.ads]
      rules = ['tracker.signed.test']
      [[rule]]
      condition = "host in ['test', 'signed.test']"
      action = "refuse"`;
    await using resolver = await tree.validator(toml, [liar]);
    await expectTwice(resolver, ["www.signed.test"], SECURE);
    await expectTwice(resolver, ["forged.signed.test"], BOGUS);
    for (const name of ["tracker", "ad", "inward"])
      await expectTwice(resolver, [`${name}.signed.test`], { flag_ad: false, error: { code: expect.any(Number) } });
    await expectTwice(resolver, ["svc.signed.test", "UNKNOWN_65"], { ...PLAIN, answers: [{ type: "UNKNOWN_65" }] });
  });

  test("a signed denial of a local name's parent becomes NODATA without AD", async () => {
    await using resolver = await tree.validator(zone("x").replace("own.test", "own.none.signed.test"));
    await expectTwice(resolver, ["none.signed.test"], { ...PLAIN, answers: [] });
  });

  describe("DNS64", () => {
    const DNS64 = "[dns64]\nprefix = ['64:ff9b::/96']";
    const translated = { ...PLAIN, data: ["64:ff9b::c000:201"] };

    test("translates secure and insecure answers, without AD", async () => {
      await using resolver = await tree.validator(DNS64, [liar]);
      await expectTwice(resolver, ["both.signed.test", "AAAA"], SECURE);
      await expectTwice(resolver, ["svc.signed.test", "AAAA"], { ...SECURE, answers: [] });
      await expectTwice(resolver, ["www.signed.test", "AAAA"], translated);
      await expectTwice(resolver, ["www.ed448.test", "AAAA"], { ...translated, error: { code: 1 } });
      await expectTwice(resolver, ["www.signed.test", "AAAA", { flags: RD | CD }], { ...PLAIN, answers: [] });
      await expectTwice(resolver, ["forged.signed.test", "AAAA"], BOGUS);
    });

    test.each(["both.signed.test", "alias.own.test"])("does not cover up a forged denial for %s", async (name) => {
      using denier = await tree.relay((reply, { questionType }) =>
        questionType === "AAAA" ? edited(reply, () => undefined) : undefined,
      );
      await using resolver = await tree.validator(`${DNS64}\n${zone("both.signed.test")}`, [denier]);
      await expectTwice(resolver, [name, "AAAA"], {
        rcode: "SERVFAIL",
        error: { text: expect.stringMatching(/sign/) },
      });
    });
  });

  describe("forwarded and private domains", () => {
    const forwarding = (rules, files = {}) => ({ files: { forwarding: rules, ...files } });
    const FORWARDS = "forwarding_rules = 'forwarding'";
    const claimsAd = ({ name }) => ({ flags: 0x20, answers: [a(name)] });

    test("are passed on without AD, and no key is asked for", async () => {
      using router = await mockUpstream(claimsAd);
      using office = await mockUpstream(claimsAd);
      const toml = `${FORWARDS}\nblock_special_use = false
        [[rule]]\ncondition = "host == 'ruled.example'"\naction = "forward '127.0.0.1:${office.port}'"`;
      const options = { ...forwarding(`signed.test 127.0.0.1:${office.port}`), dnssec: "insecure = ['Odd.Example']" };
      await using resolver = await tree.validator(toml, [router], options);
      const names = ["nas.lan", "nas.home.arpa", "1.1.168.192.in-addr.arpa", "a.odd.example"];
      for (const name of [...names, "www.signed.test", "ruled.example"])
        await expectTwice(resolver, [name], { ...PLAIN, data: ["192.0.2.1"] });
      expect([router.requests.length, office.requests.length]).toEqual([names.length, 2]);
    });

    test.each(["signed.test", "island.test"])(
      "%s is validated from its own anchor, by its own servers",
      async (own) => {
        using general = await mockUpstream();
        using office = await tree.relay((reply, { name, questionType }) =>
          name.startsWith("forged") && questionType === "A" ? stripped(reply) : undefined,
        );
        const options = forwarding(`${own} 127.0.0.1:${office.port}`, {
          anchors: `${tree.anchor}\n${tree.zones[own].ds}`,
        });
        await using resolver = await tree.validator(FORWARDS, [general], options);
        await expectTwice(resolver, [`www.${own}`], SECURE);
        await expectTwice(resolver, [`none.${own}`], { rcode: "NXDOMAIN", flag_ad: true });
        await expectTwice(resolver, [`forged.${own}`], { rcode: "SERVFAIL", error: { code: 10 } });
        expect([...general.requests, ...office.requests.filter(({ name }) => !name.endsWith(own))]).toEqual([]);
      },
    );

    test("forwarding the root exempts nothing", async () => {
      using general = await mockUpstream();
      await using resolver = await tree.validator(FORWARDS, [general], forwarding(`. 127.0.0.1:${liar.port}`));
      await expectTwice(resolver, ["www.signed.test"], SECURE);
      await expectTwice(resolver, ["forged.signed.test"], BOGUS);
      expect(general.requests).toEqual([]);
    });
  });

  test("a group's servers are validated, and spoil nothing for the others", async () => {
    using stripper = await tree.relay(stripped);
    const groups = `server_names = ['u1']
      [clients.kids]\nmatch = ['127.0.0.2']\nservers = ['u2']
      [clients.guests]\nmatch = ['127.0.0.3']\nservers = ['u3']`;
    await using resolver = await tree.validator(groups, [tree.recursor, stripper, liar]);
    await expectTwice(resolver, ["forged.signed.test", "A", { from: "127.0.0.2" }], { rcode: "SERVFAIL" });
    await expectTwice(resolver, ["forged.signed.test", "A", { from: "127.0.0.3" }], BOGUS);
    await expectTwice(resolver, ["www.signed.test", "A", { from: "127.0.0.3" }], SECURE);
    await expectTwice(resolver, ["forged.signed.test"], SECURE);
  });

  test("a client's subnet goes with its question alone", async () => {
    using relay = await tree.relay(forges);
    await using resolver = await tree.validator("ecs_forward = true", [relay]);
    const edns = { flags: 0x8000, options: [{ code: 8, ip: "93.184.216.0", sourcePrefixLength: 24 }] };
    await expectTwice(resolver, ["www.signed.test", "A", { edns }], SECURE);
    await expectTwice(resolver, ["forged.signed.test", "A", { edns }], BOGUS);
    const withSubnet = relay.requests.filter(({ opt }) => opt.options.some(({ code }) => code === 8));
    expect(withSubnet.map(({ name }) => name)).toEqual(["www.signed.test", "forged.signed.test"]);
  });

  test("a stale answer has no AD, does not hide a bogus one, and is never a bogus one", async () => {
    using relay = await tree.relay();
    await using resolver = await tree.validator("cache_serve_stale = 3600", [relay]);
    for (const name of ["www", "forged"]) await expectTwice(resolver, [`${name}.signed.test`], SECURE);
    resolver.clock.advance(301);
    relay.tamper = forges;
    await expectTwice(resolver, ["forged.signed.test"], BOGUS);
    resolver.clock.advance(61);
    relay.tamper = () => ({ rcode: SERVFAIL });
    await expectTwice(resolver, ["www.signed.test"], { ...PLAIN, error: { code: 3 } });
    const { rcode, error } = await resolver.ask("forged.signed.test");
    expect([rcode, [3, 6].includes(error.code)]).toEqual(["SERVFAIL", false]);
  });
});
