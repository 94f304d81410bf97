import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { CD, RD } from "../support/dns.ts";
import { BINARY, eventually, freePort, run } from "../support/harness.ts";
import { SERVFAIL } from "../support/mock-upstream.ts";
import { edited, lacksSigningPeers, NSEC3, OPT_OUT, startTree, stripped } from "../support/signed-zones.ts";

const records = `
  www A 192.0.2.1
  *.wild A 192.0.2.2
  out CNAME www.unsigned.test.
  across CNAME www.nsec3.test.
  rotten CNAME www.expired.test.
  old DNAME nsec3.test.`;

describe.skipIf(lacksSigningPeers())("seeing why", () => {
  let tree, resolver;
  beforeAll(async () => {
    tree = await startTree({
      test: { signArgs: OPT_OUT },
      "good.test": { records },
      "nsec3.test": { records, signArgs: NSEC3 },
      "unsigned.test": { records, unsigned: true },
      "expired.test": { records, signArgs: ["-s", "20200101000000", "-e", "20200201000000"] },
      "rolled.test": { records, editDs: (text) => text.replace(/DS \d+/, "DS 1") },
    });
    resolver = await tree.validator("", undefined, { dnssec: "insecure = ['exempt.test']" });
  }, 60_000);
  afterAll(async () => {
    await resolver?.[Symbol.asyncDispose]();
    await tree?.[Symbol.asyncDispose]();
  });

  const cli = (words, { folder } = resolver) => run([BINARY, ...words.split(" ")], { cwd: folder.root });
  const chain = async (words, at = resolver) => JSON.parse((await cli(`query ${words} --chain --json`, at)).stdout);
  const brief = ({ status, name, type }) => `${status} ${name} ${type}`;
  const zone = (name) => [`secure ${name} DS`, `secure ${name} DNSKEY`];
  const top = ["secure . anchor", "secure . DNSKEY", ...zone("test.")];
  const good = zone("good.test.");
  const tagOf = (origin, key) => Number(tree.zones[origin].keys[key].split("+").at(-1));

  test.each([
    ["www.good.test", "secure", [...good, "secure www.good.test. A"], /^192.0.2.1$/],
    ["www.good.test --upstream u1 --tcp", "secure", [...good, "secure www.good.test. A"], /^192.0.2.1$/],
    ["good.test DS", "secure", ["secure good.test. DS"], /^\d+ 13 2 /],
    ["a.wild.good.test", "secure", [...good, "secure a.wild.good.test. A"], /from \*.wild.good.test., by NSEC$/],
    ["none.good.test", "secure", [...good, "secure none.good.test. A"], /^no such name, by NSEC$/],
    ["www.nsec3.test MX", "secure", [...zone("nsec3.test."), "secure www.nsec3.test. MX"], /this type, by NSEC3$/],
    ["none.test", "insecure", ["insecure none.test. A"], /opt-out/],
    [
      "across.good.test",
      "secure",
      [...good, "secure across.good.test. CNAME", ...zone("nsec3.test."), "secure www.nsec3.test. A"],
      /192/,
    ],
    [
      "www.old.good.test",
      "secure",
      [...good, "secure old.good.test. DNAME", ...zone("nsec3.test."), "secure www.nsec3.test. A"],
      /192/,
    ],
    [
      "out.good.test",
      "insecure",
      [...good, "secure out.good.test. CNAME", "insecure unsigned.test. DS", "insecure www.unsigned.test. A"],
      /192/,
    ],
    [
      "rotten.good.test",
      "bogus",
      [...good, "secure rotten.good.test. CNAME", "secure expired.test. DS", "bogus expired.test. DNSKEY"],
      /^keys/,
    ],
    ["www.rolled.test", "bogus", ["secure rolled.test. DS", "bogus rolled.test. DNSKEY"], /^keys/],
  ])("the chain of %s is %s, as the server finds", async (words, status, links, detail) => {
    const report = await chain(words);
    expect([report.status, ...report.links.map(brief)]).toEqual([status, ...top, ...links]);
    expect(report.links.at(-1).detail).toMatch(detail);
    const reply = await resolver.ask(report.name, report.type, { dnssecOk: true });
    expect([reply.flag_ad, reply.rcode === "SERVFAIL"]).toEqual([status === "secure", status === "bogus"]);
  });

  test("the broken link is marked, with its key and dates", async () => {
    const { status, stdout } = await cli("query www.expired.test --chain");
    expect(status).toBe(1);
    expect(stdout).toMatch(/reason .*expired on 2020-02-01/);
    const signed = `key ${tagOf("expired.test", 0)}, 2020-01-01 to 2020-02-01`;
    expect(stdout.match(/^>.*/gm)).toEqual([expect.stringMatching(`bogus +expired.test. +DNSKEY .*${signed}`)]);
  });

  const forged = (reply) =>
    edited(reply, (record) => (record.type === "A" ? { ...record, data: "192.0.2.66" } : record));

  test.each([
    ["www.good.test A", forged, "bogus www.good.test. A", /does not match/],
    ["good.test DS", stripped, "bogus good.test. DS", /no signature/],
    ["good.test DNSKEY", stripped, "bogus good.test. DNSKEY", /no signature/],
    ["good.test DS", () => ({ rcode: SERVFAIL }), "unknown good.test. DS", /u1 answered SERVFAIL/],
    ["good.test DNSKEY", () => ({ rcode: SERVFAIL }), "unknown good.test. DNSKEY", /u1 answered SERVFAIL/],
  ])("a bad reply to %s ends the chain there", async (target, tamper, last, reason) => {
    using liar = await tree.relay((reply, { name, questionType }) =>
      `${name} ${questionType}` === target ? tamper(reply) : undefined,
    );
    await using behind = await tree.validator("", [liar]);
    const report = await chain("www.good.test --upstream u1", behind);
    expect(report.links.map(brief).filter((link) => !link.startsWith("secure"))).toEqual([last]);
    expect([brief(report.links.at(-1)), report.reason]).toEqual([last, expect.stringMatching(reason)]);
  });

  test.each([
    ["blocked_query_types = ['DS']", "test. DS"],
    ["blocked_query_types = ['DNSKEY']\nextended_errors = false", ". DNSKEY"],
    ["extended_errors = false\n[lists.ads]\nrules = ['=good.test']", "good.test. DS"],
  ])("the resolver's own %j is not blamed on the zone", async (toml, link) => {
    await using filtering = await tree.validator(toml);
    const report = await chain("www.good.test", filtering);
    expect([brief(report.links.at(-1)), report.reason]).toEqual([
      `unknown ${link}`,
      expect.stringContaining("--upstream"),
    ]);
    expect((await chain("www.good.test --upstream u1", filtering)).status).toBe("secure");
  });

  test("the root's dates get no grace for a wrong clock", async () => {
    await using old = await startTree({ ".": { signArgs: ["-s", "20200101000000", "-e", "20200201000000"] } });
    await using booted = await old.validator();
    expect((await chain(". SOA", booted)).links.map(brief)).toEqual(["secure . anchor", "bogus . DNSKEY"]);
  });

  test("a name without an anchor is unchecked, and validation need not be on", async () => {
    expect((await chain("www.exempt.test")).status).toBe("unchecked");
    const toml = readFileSync(resolver.folder.path("resolver.toml"), "utf8");
    resolver.folder.write("off.toml", toml.replace("validate = true", "validate = false"));
    const report = await chain(`www.good.test @127.0.0.1:${tree.recursor.port} --config off.toml`);
    expect(report).toMatchObject({ status: "secure", validates: false });
    expect((await cli("explain www.good.test --config off.toml")).stdout).toMatch(
      /dnssec +not validated: validate is off/,
    );
  });

  test("explain --ask validates the upstream's answer", async () => {
    expect((await cli("explain www.good.test --ask")).stdout).toMatch(/reply +www.good.test[^]*result +NOERROR/);
  });

  test("explain names the anchor, or why there is none", async () => {
    expect((await cli("explain www.good.test")).stdout).toContain(
      `validated from the anchor at . (key ${tagOf(".", 0)})`,
    );
    expect((await cli("explain a.exempt.test")).stdout).toContain("not validated: dnssec.insecure lists exempt.test");
    expect((await cli("explain nas.corp")).stdout).toContain("not validated: it is a forwarded, local or private name");
  });

  test("the log, the metrics, the statistics and top have each answer's status, from the cache too", async () => {
    const admin = `127.0.0.1:${await freePort()}`;
    await using watched = await tree.validator(
      `[admin]\nlisten_address = '${admin}'\n[query_log]\nfile = 'q.log'\nformat = 'json'`,
    );
    for (const name of ["good", "good", "good", "unsigned", "expired", "expired"])
      await watched.ask(`www.${name}.test`);
    await watched.ask("localhost");
    await watched.ask("www.good.test", "A", { flags: RD | CD });

    await eventually(() => {
      const lines = readFileSync(watched.folder.path("q.log"), "utf8").trim().split("\n");
      expect(lines.map((line) => JSON.parse(line).dnssec)).toEqual([
        "secure",
        "secure",
        "secure",
        "insecure",
        "bogus",
        "bogus",
        null,
        null,
      ]);
    });
    expect(await (await fetch(`http://${admin}/api/stats`)).json()).toMatchObject({
      queries: 8,
      outcomes: { cached: 3, forwarded: 4, local: 1 },
      dnssec: { secure: 3, insecure: 1, bogus: 2 },
    });
    expect(await (await fetch(`http://${admin}/metrics`)).text()).toContain(
      'resolver_dnssec_answers_total{status="bogus"} 2',
    );
    expect((await cli("top", watched)).stdout).toMatch(/secure +37.5%.*\nbogus +25.0%/);
  });
});
