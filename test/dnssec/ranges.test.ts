import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import { Clock } from "../../src/system/clock.ts";
import { ask, CD, RD, times } from "../support/dns.ts";
import { freePort } from "../support/harness.ts";
import { edited, lacksSigningPeers, NSEC3, OPT_OUT, startTree, startUnbound } from "../support/signed-zones.ts";

const ON = "aggressive_nsec = true";
const DO = { dnssecOk: true };
const records = `
  www A 192.0.2.1
  alias CNAME www
  *.wild A 192.0.2.2
  a.empty A 192.0.2.3
  old DNAME target.test.`;
const SIGNED = ["nsec.test", "nsec3.test"];

describe.skipIf(lacksSigningPeers())("answers from ranges", () => {
  let tree, signedAt;
  beforeAll(async () => {
    tree = await startTree({
      test: {},
      "nsec.test": { records },
      "nsec3.test": { records, signArgs: ["-3", "abcd", "-H", "3"] },
      "child.nsec.test": { records, unsigned: true },
      "child.nsec3.test": { records },
      "target.test": { records },
      "bare.test": {},
      "bare3.test": { signArgs: NSEC3 },
      "optout.test": { signArgs: OPT_OUT },
      "compact.test": { records: "one A 192.0.2.1\n\\000.one A 192.0.2.1" },
      "brief.test": { signArgs: ["-e", "now+3600"] },
    });
    signedAt = Date.now();
  });
  afterAll(() => tree?.[Symbol.asyncDispose]());

  /** `outcome` is the response code, and whether any upstream was asked for the name. */
  async function start(toml = "", { dnssec = ON, ...options } = {}) {
    const relay = await tree.relay();
    const resolver = await tree.validator(toml.replaceAll("$RELAY", relay.url), [relay], { dnssec, ...options });
    async function outcome(name, type = "A", how = DO) {
      relay.requests.length = 0;
      const { rcode } = await resolver.ask(name, type, how);
      return `${rcode} ${relay.requests.some((request) => request.name === name) ? "asked" : "kept"}`;
    }
    /** Has it see all of a small zone's chain. */
    async function learn(zone) {
      for (const name of ["", "www.", "alias.", "*.wild.", "wild.", "a.empty.", "empty.", "old."])
        await resolver.ask(name + zone, name === "alias." ? "CNAME" : "MX");
      for (const name of ["b", "d", "p", ...times(60, (n) => `x${n}`)]) await resolver.ask(`${name}.${zone}`);
      await resolver.ask(`child.${zone}`, "DS");
    }
    const stop = () => resolver[Symbol.asyncDispose]().then(() => relay.close());
    return { ...resolver, relay, outcome, learn, [Symbol.asyncDispose]: stop };
  }

  test.each([
    ["bare.test", "", ON, "kept"],
    ["bare3.test", "", ON, "kept"],
    ["optout.test", "", ON, "asked"],
    ["bare.test", "", "aggressive_nsec = false", "asked"],
    ["bare.test", "", "# aggressive_nsec is left at its default", "kept"],
    ["bare.test", "cache = false", ON, "asked"],
    ["bare.test", "cache_exclude = ['second.bare.test']", ON, "asked"],
    ["bare.test", "", `${ON}\ninsecure = ['second.bare.test']`, "asked"],
    ["bare.test", `[[rule]]\ncondition = "host == 'second.bare.test.'"\naction = "forward u1"`, ON, "asked"],
  ])("a second name in %s, with %j and %j, is %s", async (zone, toml, dnssec, how) => {
    await using resolver = await start(toml, { dnssec });
    expect(await resolver.outcome(`first.${zone}`)).toBe("NXDOMAIN asked");
    expect(await resolver.outcome(`second.${zone}`)).toBe(`NXDOMAIN ${how}`);
  });

  test.each(SIGNED)("%s denies what it can, and nothing that is another's to answer", async (zone) => {
    await using resolver = await start();
    await resolver.learn(zone);
    const expected = {
      "none A": "NXDOMAIN kept",
      "below.www A": "NXDOMAIN kept",
      [`${"a.".repeat(100)}none A`]: "NXDOMAIN kept",
      "www TXT": "NOERROR kept",
      "www DS": "NOERROR kept",
      "empty A": "NOERROR kept",
      "any.wild TXT": "NOERROR kept",
      "www A": "NOERROR asked",
      "alias TXT": "NOERROR asked",
      "any.wild A": "NOERROR asked",
      [`${"a.".repeat(100)}wild A`]: "NOERROR asked",
      "www.old A": "NOERROR asked",
      "www.child A": "NOERROR asked",
      "child SOA": "NOERROR asked",
    };
    for (const [question, outcome] of Object.entries(expected)) {
      const [name, type] = question.split(" ");
      expect([question, await resolver.outcome(`${name}.${zone}`, type)]).toEqual([question, outcome]);
    }
  });

  test("a client without DO gets the SOA record alone, and one with CD is not answered from ranges", async () => {
    await using resolver = await start();
    await resolver.ask("first.bare.test");
    const plain = await resolver.ask("SeCond.bare.test");
    expect([plain.questions[0].name, plain.flag_ad, plain.flag_ra]).toEqual(["SeCond.bare.test", false, true]);
    const [soa] = (await resolver.ask("SeCond.bare.test", "A", DO)).authorities;
    expect(plain.authorities).toEqual([{ ...soa, type: "SOA", ttl: expect.closeTo(soa.ttl, -1) }]);
    expect(await resolver.outcome("third.bare.test", "A", { flags: RD | CD })).toBe("NXDOMAIN asked");
  });

  test("a validating Unbound accepts the proofs", async () => {
    await using resolver = await start();
    await using unbound = await startUnbound(
      `trust-anchor: "${tree.anchor}"\naggressive-nsec: no`,
      `forward-zone:\n name: "."\n forward-addr: 127.0.0.1@${resolver.port}`,
    );
    for (const zone of SIGNED) {
      await resolver.learn(zone);
      const questions = {
        none: "NXDOMAIN",
        "a.b.www": "NXDOMAIN",
        www: "NOERROR",
        empty: "NOERROR",
        "x.wild": "NOERROR",
      };
      for (const [label, rcode] of Object.entries(questions)) {
        const name = `${label}.${zone}`;
        resolver.relay.requests.length = 0;
        const reply = await ask(unbound.port, name, "TXT", DO);
        expect([name, reply.rcode, reply.flag_ad]).toEqual([name, rcode, true]);
        expect(resolver.relay.requests.map((request) => request.name)).not.toContain(name);
      }
    }
  });

  test("a range that was made for one name is not kept", async () => {
    await using resolver = await start();
    await resolver.ask("one.compact.test", "MX");
    expect(await resolver.outcome("one.compact.test", "TXT")).toBe("NOERROR asked");
  });

  test("nothing is kept of a bogus denial", async () => {
    await using resolver = await start();
    resolver.relay.tamper = (reply, { name }) =>
      name === "first.bare.test"
        ? edited(reply, (record) => (record.data.typeCovered === "NSEC" ? undefined : record))
        : undefined;
    expect(await resolver.outcome("first.bare.test")).toBe("SERVFAIL asked");
    expect(await resolver.outcome("second.bare.test")).toBe("NXDOMAIN asked");
  });

  test("a zone does not deny a name that has an anchor of its own", async () => {
    const anchors = `${tree.anchor}\n${tree.anchor.replace(/^\./, "own.bare.test.")}`;
    await using resolver = await start("", { files: { anchors } });
    await resolver.ask("first.bare.test");
    expect(await resolver.outcome("www.own.bare.test")).toBe("SERVFAIL asked");
  });

  test("a group with its own upstreams has its own ranges", async () => {
    using other = await tree.relay();
    const group = `[clients.other]\nmatch = ['127.0.0.2']\nservers = ['other']`;
    await using resolver = await start(`server_names = ['u1']\n${group}\n[static.other]\nurl = '${other.url}'`);
    await resolver.ask("first.bare.test");
    for (const name of ["second", "third"]) await resolver.ask(`${name}.bare.test`, "A", { from: "127.0.0.2" });
    expect(other.requests.filter(({ questionType }) => questionType === "A").map(({ name }) => name)).toEqual([
      "second.bare.test",
    ]);
  });

  const withSoaTtl = (ttl) => (reply) => edited(reply, (each) => (each.type === "SOA" ? { ...each, ttl } : each));
  const withNsecTtl = (ttl) => (reply) => edited(reply, (each) => (each.type === "NSEC" ? { ...each, ttl } : each));

  test.each([
    ["the SOA record's TTL", "bare.test", "cache_neg_min_ttl = 250", withSoaTtl(100), 100],
    ["its own TTL", "bare.test", "", withNsecTtl(100), 100],
    ["cache_neg_max_ttl", "bare.test", "cache_neg_max_ttl = 100", () => undefined, 100],
    ["its signature", "brief.test", "", () => undefined, 200],
  ])("a range counts down, and lasts no longer than %s", async (_, zone, toml, tamper, seconds) => {
    await using resolver = await start(toml);
    resolver.clock.setWall(signedAt + (3600 - 200) * 1000);
    resolver.relay.tamper = (reply, { questionType }) => (questionType === "A" ? tamper(reply) : undefined);
    await resolver.ask(`first.${zone}`);
    resolver.clock.advance(40);
    expect(await resolver.outcome(`second.${zone}`)).toBe("NXDOMAIN kept");
    const { authorities } = await resolver.ask(`second.${zone}`, "A", DO);
    expect(Math.max(...authorities.map(({ ttl }) => ttl))).toBeLessThanOrEqual(seconds - 40);
    resolver.clock.advance(seconds - 40);
    expect(await resolver.outcome(`third.${zone}`)).toEndWith("asked");
  });

  test("none is kept while dates are ignored", async () => {
    const clock = new Clock();
    clock.setWall(Date.UTC(2001, 0));
    await using resolver = await start("", { clock });
    expect(await resolver.outcome("first.bare.test")).toBe("NXDOMAIN asked");
    expect(await resolver.outcome("second.bare.test")).toBe("NXDOMAIN asked");
  });

  test("a flush forgets them, and so does a reload with other anchors", async () => {
    const port = await freePort();
    await using resolver = await start(`[admin]\nlisten_address = '127.0.0.1:${port}'`);
    const post = (path, body) =>
      fetch(`http://127.0.0.1:${port}/api/${path}`, {
        method: "POST",
        body: JSON.stringify(body),
        headers: { "content-type": "application/json" },
      });
    await resolver.ask("first.bare.test");
    expect(await resolver.outcome("new.bare.test")).toBe("NXDOMAIN kept");
    await post("cache/flush", { name: "new.bare.test" });
    expect(await resolver.outcome("new.bare.test")).toBe("NXDOMAIN asked");
    expect(await resolver.outcome("newer.bare.test")).toBe("NXDOMAIN kept");

    resolver.folder.write(
      "anchors",
      tree.zones["bare.test"].ds.replace(/.$/, (digit) => (digit === "0" ? "1" : "0")),
    );
    expect((await resolver.service.reload()).errors).toEqual([]);
    expect(await resolver.outcome("newest.bare.test")).toStartWith("SERVFAIL");
  });
});
