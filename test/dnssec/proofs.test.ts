/** What each kind of answer needs as proof, and what of it reaches the client. */
import { afterAll, beforeAll, beforeEach, describe, expect, test } from "bun:test";
import { sign } from "node:crypto";
import { readFileSync } from "node:fs";
import packet from "dns-packet";
import { AD, ask, CD, RD, times } from "../support/dns.ts";
import { a, NXDOMAIN, soa } from "../support/mock-upstream.ts";
import {
  edited,
  lacksSigningPeers,
  NSEC3,
  OPT_OUT,
  startTree,
  startUnbound,
  stripped,
} from "../support/signed-zones.ts";

const DO = { dnssecOk: true };
const LONG = times(3, () => "x".repeat(60)).join(".");
const records = `
  www A 192.0.2.1
  www TXT here
  *.wild A 192.0.2.2
  *.away CNAME www.unsigned.test.
  *.back CNAME www.nsec.test.
  *.none CNAME gone.nsec3.test.
  _443._tcp.www.mail TXT here
  _587._tcp.mail TXT here
  to-bogus CNAME www.expired.test.
  via-unsigned CNAME a.back.unsigned.test.
  to-wild CNAME a.b.wild.nsec3.test.
  to-secure DNAME nsec3.test.
  to-unsigned DNAME unsigned.test.
  to-expired DNAME expired.test.
  long DNAME ${LONG}.test.
  loop CNAME loop`;
const WILDCARDS = 8;
const wildcardChain = times(WILDCARDS, (n) => `*.w${n} CNAME a.w${n + 1}`).join("\n");

const dated = (start, end) => ({ records, signArgs: ["-s", start, "-e", end] });
const withoutLines = (pattern) => (text) => text.replace(pattern, "");
const ZONES = {
  test: {},
  "nsec.test": { records },
  "nsec3.test": { records, signArgs: NSEC3 },
  "optout.test": { records, signArgs: OPT_OUT },
  "child.empty.optout.test": { records, unsigned: true },
  "signed.empty2.optout.test": { records },
  "unsigned.test": { records, unsigned: true },
  "island.test": { records, island: true },
  "chain.test": { records: `${wildcardChain}\n*.w${WILDCARDS} A 192.0.2.3` },
  "cut.back.nsec.test": { records },
  "costly.test": { records, signArgs: ["-3", "-", "-H", "150"] },
  "expired.test": dated("now-7200", "now-3600"),
  "early.test": dated("now+2000000", "now+2500000"),
  "brief.test": { ...dated("now-3600", "now+86400"), records: "www 1000000 A 192.0.2.1" },
  "keyless.test": { records, editZone: withoutLines(/^.*\sDNSKEY\s.*$/gm) },
  "rekeyed.test": { records, editDs: (ds) => ds.replace(/\w{8}$/, "00000000") },
};

const typesOf = (section) => section.map(({ type }) => type);
const outcomeOf = ({ rcode, flag_ad }) => (flag_ad ? `${rcode} AD` : rcode);

/** BIND's tools cannot sign a denial made for one query, so this does, with the P-256 key that made `model`. */
function signOnDemand({ zones, folder }, record, model) {
  const [, key] = zones[model.data.signersName].keys;
  const secret = Buffer.from(/PrivateKey: (.*)/.exec(readFileSync(folder.path(`${key}.private`), "utf8"))[1], "base64");
  const sec1 = Buffer.concat([
    Buffer.from("30310201010420", "hex"),
    secret,
    Buffer.from("a00a06082a8648ce3d030107", "hex"),
  ]);
  const fields = {
    ...model.data,
    typeCovered: record.type,
    labels: record.name.split(".").length,
    signature: Buffer.of(),
  };
  const signed = Buffer.concat([packet.record("RRSIG").encode(fields).subarray(2), packet.answer.encode(record)]);
  const signature = sign("sha256", signed, { key: sec1, format: "der", type: "sec1", dsaEncoding: "ieee-p1363" });
  return { ...model, name: record.name, data: { ...fields, signature } };
}

describe.skipIf(lacksSigningPeers())("proofs", () => {
  const servers = new AsyncDisposableStack();
  let tree, relay, resolver;
  beforeAll(async () => {
    tree = servers.use(await startTree(ZONES));
    relay = servers.use(await tree.relay());
    const toml = "cache_serve_stale = 0\nminimal_any = false\ncache_min_ttl = 600";
    resolver = servers.use(await tree.validator(toml, [relay]));
  });
  beforeEach(() => {
    relay.tamper = () => undefined;
    resolver.clock.advance(601);
  });
  afterAll(() => servers.disposeAsync());

  const truth = (name, type) => ask(tree.recursor.port, name, type, { ...DO, flags: RD | CD, tcp: true });
  const outcome = async (name, type = "A") => outcomeOf(await resolver.ask(name, type, { ...DO, tcp: true }));
  function lieAbout(name, type, tamper) {
    relay.tamper = (reply, request) =>
      request.name.toLowerCase() === name && request.questionType === type ? tamper(reply) : undefined;
  }

  const CASES = [
    ...["nsec.test", "nsec3.test"].flatMap((zone) => [
      [`mail.${zone}`, "A", "NOERROR AD"],
      [`_tcp.mail.${zone}`, "DS", "NOERROR AD"],
      [`_25._tcp.mail.${zone}`, "TLSA", "NXDOMAIN AD"],
      [`*.wild.${zone}`, "A", "NOERROR AD"],
      [`a.*.wild.${zone}`, "A", "NXDOMAIN AD"],
      [`a.back.${zone}`, "A", "NOERROR AD"],
      [`a.none.${zone}`, "A", "NXDOMAIN AD"],
      [`a.away.${zone}`, "A", "NOERROR"],
      [`a.away.${zone}`, "MX", "NOERROR"],
      [`via-unsigned.${zone}`, "A", "NOERROR"],
      [`to-bogus.${zone}`, "A", "SERVFAIL"],
      [`to-bogus.${zone}`, "CNAME", "NOERROR AD"],
      [`a.wild.to-secure.${zone}`, "A", "NOERROR AD"],
      [`www.to-secure.${zone}`, "CNAME", "NOERROR AD"],
      [`to-secure.${zone}`, "DNAME", "NOERROR AD"],
      [`to-secure.${zone}`, "A", "NOERROR AD"],
      [`www.to-unsigned.${zone}`, "A", "NOERROR"],
      [`www.to-expired.${zone}`, "A", "SERVFAIL"],
      [`loop.${zone}`, "A", "SERVFAIL"],
      [zone, "DS", "NOERROR AD"],
      [zone, "DNSKEY", "NOERROR AD"],
      [`www.${zone}`, "DNSKEY", "NOERROR AD"],
      [`www.${zone}`, "ANY", "NOERROR AD"],
      [`mail.${zone}`, "ANY", "NOERROR AD"],
      [`www.${zone}`, "RRSIG", "NOERROR"],
    ]),
    ["www.nsec.test", "NSEC", "NOERROR AD"],
    ["www.optout.test", "A", "NOERROR AD"],
    ["www.optout.test", "MX", "NOERROR AD"],
    ["gone.optout.test", "A", "NXDOMAIN"],
    ["a.wild.optout.test", "A", "NOERROR"],
    ["child.empty.optout.test", "DS", "NOERROR"],
    ["www.signed.empty2.optout.test", "A", "NOERROR AD"],
    ["www.costly.test", "MX", "NOERROR AD"],
    ["unsigned.test", "DS", "NOERROR AD"],
    ["island.test", "DNSKEY", "NOERROR"],
    ["gone.island.test", "A", "NXDOMAIN"],
    ["to-wild.unsigned.test", "A", "NOERROR"],
    ["to-bogus.unsigned.test", "A", "SERVFAIL"],
    ["www.to-secure.unsigned.test", "A", "NOERROR"],
    ["expired.test", "DS", "NOERROR AD"],
    [".", "DNSKEY", "NOERROR AD"],
    [".", "DS", "NOERROR AD"],
  ];

  test.each(CASES)("%s %s is %s", async (name, type, expected) => expect(await outcome(name, type)).toBe(expected));

  test("Unbound, as a client, finds all that it needs to validate again", async () => {
    const forwarding = `forward-zone:\n name: "."\n forward-addr: 127.0.0.1@${resolver.port}`;
    // A second try would set CD, and so get the upstream's own reply.
    const server = `trust-anchor: "${tree.anchor}"\n aggressive-nsec: no\n val-max-restart: 0`;
    // By default Unbound allows an hour of clock skew, so it would accept expired.test in the second of its signing.
    await using unbound = await startUnbound(`${server}\n val-sig-skew-min: 0`, forwarding);
    // Unbound 1.17 cannot validate a CNAME that it asked for and that a DNAME made.
    const cases = CASES.filter(([name, type]) => !(type === "CNAME" && name.startsWith("www.to-secure")));
    const outcomes = [];
    for (const [name, type] of cases)
      outcomes.push([name, type, outcomeOf(await ask(unbound.port, name, type, { ...DO, tcp: true }))]);
    expect(outcomes).toEqual(cases);
  });

  test("an empty name that only an unsigned delegation makes needs no NSEC3 record under opt-out", async () => {
    // NSD 4.6 leaves the opt-out span out of this one reply.
    const { authorities } = await truth("child.empty.optout.test", "DS");
    lieAbout("empty.optout.test", "DS", () => ({ authorities }));
    expect(await outcome("www.child.empty.optout.test")).toBe("NOERROR");
  });

  describe("compact denial", () => {
    const NXNAME = "UNKNOWN_128";
    const deny = async (name, type, types, rcode = 0) => {
      const nsec = {
        name,
        type: "NSEC",
        ttl: 300,
        data: { nextDomain: `\0.${name}`, rrtypes: ["RRSIG", "NSEC", ...types] },
      };
      const { answers: soa } = await truth("nsec.test", "SOA");
      lieAbout(name, type, () => ({ rcode, authorities: [...soa, nsec, signOnDemand(tree, nsec, soa[1])] }));
    };

    test.each([0, NXDOMAIN])("sent with code %d is NXDOMAIN, and NODATA with the proof under DO", async (rcode) => {
      await deny("gone.nsec.test", "A", [NXNAME], rcode);
      for (let round = 0; round < 2; round++) {
        const plain = await resolver.ask("gone.nsec.test", "A", { flags: RD | AD });
        expect([outcomeOf(plain), typesOf(plain.authorities)]).toEqual(["NXDOMAIN AD", ["SOA"]]);
        const proven = await resolver.ask("gone.nsec.test", "A", DO);
        expect([outcomeOf(proven), typesOf(proven.authorities)]).toEqual([
          "NOERROR AD",
          ["SOA", "RRSIG", "NSEC", "RRSIG"],
        ]);
      }
    });

    test("without the mark is NODATA, and denies no type that it lists", async () => {
      await deny("mail.nsec.test", "A", []);
      expect(outcomeOf(await resolver.ask("mail.nsec.test", "A", { flags: RD | AD }))).toBe("NOERROR AD");
      await deny("www.nsec.test", "A", ["A"]);
      expect(await outcome("www.nsec.test")).toBe("SERVFAIL");
    });
  });

  test("AD goes to a client that set AD or DO, and proofs to one that set DO", async () => {
    for (let round = 0; round < 2; round++) {
      const replies = await Promise.all(
        [{}, { flags: RD | AD }, DO].map((options) => resolver.ask("a.wild.nsec.test", "A", options)),
      );
      expect(replies.map((reply) => [reply.flag_ad, typesOf(reply.answers), typesOf(reply.authorities)])).toEqual([
        [false, ["A"], []],
        [true, ["A"], []],
        [true, ["A", "RRSIG"], ["NSEC", "RRSIG"]],
      ]);
    }
  });

  test("a client without DO gets the DNSSEC records that it asks for by type", async () => {
    for (const type of ["DS", "DNSKEY", "NSEC", "RRSIG"])
      expect(new Set(typesOf((await resolver.ask("nsec.test", type)).answers))).toEqual(new Set([type]));
  });

  test("an upstream's AD counts for nothing", async () => {
    lieAbout("www.unsigned.test", "A", ({ answers }) => ({ flags: AD, answers }));
    for (const flags of [RD, RD | CD])
      expect(outcomeOf(await resolver.ask("www.unsigned.test", "A", { ...DO, flags }))).toBe("NOERROR");
  });

  test("a DNAME that makes too long a name gives YXDOMAIN, and nothing else does", async () => {
    const name = `${"y".repeat(63)}.yy.long.nsec.test`;
    const { answers } = await truth("long.nsec.test", "DNAME");
    lieAbout(name, "A", () => ({ rcode: 6, answers }));
    expect(await outcome(name)).toBe("YXDOMAIN AD");
    lieAbout("www.nsec.test", "MX", ({ authorities }) => ({ rcode: 6, authorities }));
    expect(await outcome("www.nsec.test", "MX")).toBe("SERVFAIL");
  });

  test("a chain of wildcards in one zone stays within the budget", async () => {
    expect(await outcome("a.w0.chain.test")).toBe("NOERROR AD");
  });

  test.each([
    ["www.expired.test", 7, /^zone expired.test: key \d+'s signature of expired.test DNSKEY expired on 2/],
    ["www.early.test", 8, /^zone early.test: key \d+'s signature of early.test DNSKEY is not valid until 2/],
    ["www.keyless.test", 9, /^zone keyless.test: it has no DNSKEY record$/],
    ["www.rekeyed.test", 9, /^zone rekeyed.test: no DNSKEY matches the DS record for key \d+$/],
    ["to-bogus.nsec.test", 7, /^zone expired.test: /],
  ])("%s fails with error %d, from the cache too, and CD gets the data", async (name, code, text) => {
    for (let round = 0; round < 2; round++) {
      const { rcode, error } = await resolver.ask(name);
      expect([rcode, error.code, error.text]).toEqual(["SERVFAIL", code, expect.stringMatching(text)]);
      expect((await resolver.ask(name, "A", { flags: RD | CD })).data).toContain("192.0.2.1");
    }
  });

  const withoutProofs = (reply) =>
    edited(reply, (record) => (/NSEC/.test(record.data.typeCovered ?? record.type) ? undefined : record));

  test.each([
    ["gone.nsec.test", "A", "no signed NSEC or NSEC3 record proves that gone.nsec.test does not exist"],
    ["www.nsec.test", "MX", "no signed NSEC or NSEC3 record proves that www.nsec.test has no MX record"],
    ["a.wild.nsec.test", "A", "no signed NSEC or NSEC3 record proves that a wildcard applies to a.wild.nsec.test"],
  ])("%s %s without its proof fails with error 12", async (name, type, cause) => {
    lieAbout(name, type, withoutProofs);
    expect((await resolver.ask(name, type)).error).toEqual({ code: 12, text: `zone nsec.test: ${cause}` });
  });

  test("no TTL exceeds the signed one, whatever the upstream and cache_min_ttl say", async () => {
    relay.tamper = (reply) => edited(reply, (record) => ({ ...record, ttl: 50_000 }));
    for (const name of ["www", "a.wild", "gone", "www.to-secure", "www", "gone"]) {
      const { answers, authorities } = await resolver.ask(`${name}.nsec.test`, "A", DO);
      expect(Math.max(...[...answers, ...authorities].map(({ ttl }) => ttl))).toBeWithin(290, 301);
    }
  });

  test("no TTL outlasts the signature, and nor does the cached answer", async () => {
    await using own = await tree.validator("cache_min_ttl = 600\ncache_serve_stale = 0");
    const { expiration } = (await truth("www.brief.test", "A")).data[1];
    own.clock.setWall((expiration - 100) * 1000);
    for (let round = 0; round < 2; round++)
      for (const { ttl } of (await own.ask("www.brief.test", "A", DO)).answers) expect(ttl).toBeWithin(90, 101);
    own.clock.advance(102);
    expect((await own.ask("www.brief.test", "A", DO)).error.code).toBe(7);
  });

  test("records that no proof covers are dropped", async () => {
    const stray = [a("www.nsec3.test", "192.0.2.66"), { ...a("www.nsec.test", "2001:db8::66"), type: "AAAA" }];
    const server = { name: "nsec.test", type: "NS", ttl: 300, data: "forged.example" };
    lieAbout("www.nsec.test", "A", ({ answers }) => ({
      answers: [...stray, ...answers, { ...a("www.nsec.test", "192.0.2.66"), class: "CH" }],
      authorities: [server, soa("nsec.test")],
      additionals: stray,
    }));
    const { flag_ad, answers, authorities, additionals } = await resolver.ask("www.nsec.test", "A", DO);
    expect([flag_ad, typesOf([...answers, ...authorities, ...additionals])]).toEqual([true, ["A", "RRSIG", "OPT"]]);
  });

  test("one unsigned set makes an answer to ANY bogus", async () => {
    const extra = { name: "www.nsec.test", type: "AAAA", ttl: 300, data: "2001:db8::66" };
    lieAbout("www.nsec.test", "ANY", ({ answers }) => ({ answers: [...answers, extra] }));
    expect(await outcome("www.nsec.test", "ANY")).toBe("SERVFAIL");
  });

  test.each(["www.nsec.test", "www.optout.test", "www.signed.empty2.optout.test", "a.wild.nsec3.test"])(
    "unsigned records for %s are not accepted",
    async (name) => {
      lieAbout(name, "A", stripped);
      expect(await resolver.ask(name)).toMatchObject({ rcode: "SERVFAIL", error: { code: 10 } });
    },
  );

  test("an unsigned zone with a CNAME at its apex is not taken for signed", async () => {
    const alias = { name: "unsigned.test", type: "CNAME", ttl: 300, data: "nsec.test" };
    const { answers } = await truth("nsec.test", "NS");
    lieAbout("unsigned.test", "NS", () => ({ answers: [alias, ...answers] }));
    expect(await outcome("unsigned.test", "NS")).toBe("NOERROR");
    expect(await outcome("www.unsigned.test")).toBe("NOERROR");
  });

  test("a wildcard behind an unsigned CNAME still needs its proof", async () => {
    lieAbout("to-wild.unsigned.test", "A", withoutProofs);
    expect((await resolver.ask("to-wild.unsigned.test")).error.text).toEndWith("applies to a.b.wild.nsec3.test");
  });

  test("an unsigned zone's denial needs no SOA record, even beside its parent's proofs", async () => {
    const { authorities: proofs } = await truth("gone.test", "A");
    const authorities = proofs.filter((record) => (record.data.typeCovered ?? record.type) === "NSEC");
    lieAbout("www.unsigned.test", "MX", () => ({ authorities }));
    expect(await outcome("www.unsigned.test", "MX")).toBe("NOERROR");
  });

  test("a wildcard CNAME without its proof does not hide a zone cut", async () => {
    const name = "cut.back.nsec.test";
    const answers = (await truth("a.back.nsec.test", "CNAME")).answers.map((record) => ({ ...record, name }));
    lieAbout(name, "DS", () => ({ answers }));
    await using paired = await tree.validator("lb_strategy = 'ordered'", [relay, tree.recursor]);
    expect(outcomeOf(await paired.ask(`www.${name}`, "A", DO))).toBe("NOERROR AD");
  });

  test("NXDOMAIN for an empty name is corrected by its proof", async () => {
    lieAbout("mail.nsec3.test", "A", ({ authorities }) => ({ rcode: NXDOMAIN, authorities }));
    expect(await outcome("mail.nsec3.test")).toBe("NOERROR AD");
  });
});
