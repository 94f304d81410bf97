import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import { dataToText } from "../../src/wire/presentation.ts";
import { decodeMessage } from "../../src/wire/message.ts";
import { nameToText } from "../../src/wire/name.ts";
import { typeToText } from "../../src/wire/types.ts";
import { ask, times } from "../support/dns.ts";
import { freePort, lacks } from "../support/harness.ts";
import { problemsIn, resolverWith, startBinary, startResolver } from "../support/resolver.ts";
import { lacksSigningPeers, NSEC3, OPT_OUT, signZones, startNsd, startUnbound } from "../support/signed-zones.ts";
import { SECRET, nsupdate } from "../support/tsig.ts";

const DAY = 86_400;
const RECORDS = `
  @ 600 MX 10 mail
  mail 900 A 192.0.2.25
  mail AAAA 2001:db8::25
  host A 192.0.2.1
  host 60 TXT "hello"
  MiXed MX 5 MAIL
  late CAA 0 issue "ca.test"
  ${times(3, (index) => `pool A 192.0.2.${index + 1}`).join("\n")}
  big TXT ${times(5, () => "x".repeat(240)).join(" ")}
  www CNAME host
  dead CNAME nowhere
  out CNAME x.apps.nsec3.test.
  a.b.c A 192.0.2.2
  *.apps A 192.0.2.5
  own.apps TXT "own"
  *.links CNAME x.apps
  *.gone CNAME nowhere
  x.*.empty A 192.0.2.6
  old DNAME apps
  up DNAME @
  far CNAME far.example.com.
  *.ads CNAME ads.example.com.
  _acme-challenge NS ns.invalid.
  away NS ns.away
  ns.away A 192.0.2.54
  deep.only.cuts NS ns.invalid.
  safe NS ns.safe
  safe DS 1 13 2 ${"ab".repeat(32)}
  ns.safe A 192.0.2.55`;
const KINDS = {
  "nsec.test": [],
  "nsec3.test": NSEC3,
  "salted.test": ["-3", "c0ffee", "-H", "5"],
  "optout.test": OPT_OUT,
};
const ZONES = Object.fromEntries([
  ...Object.entries(KINDS).flatMap(([origin, signArgs]) => [
    [origin, { records: RECORDS, signArgs }],
    [`secure.${origin}`, { records: "* A 192.0.2.7", signArgs }],
    [`plain.${origin}`, { records: "host A 192.0.2.8", unsigned: true }],
  ]),
]);
/** Relative to the origin. */
const OWN = [
  "@ SOA, @ NS, @ MX, @ DNSKEY, @ A, host A, HoSt TXT, host MX, mixed MX, mixed A, pool A, late CAA, big TXT",
  "www A, www MX, www CNAME, dead A, out A, c A, b.c A, a.b.c A, x.b.c A, x.y.host A, 0 A, zzz A, *.host A",
  "x.apps A, X.y.Apps A, x.apps MX, *.apps A, apps A, own.apps A, x.own.apps A, x.links A, x.links MX, x.gone A",
  "y.empty A, old DNAME, old A, x.old A, x.old MX, host.up A, host.up.up A",
  "away DS, safe DS, secure DS, plain DS, deep.only.cuts DS, only.cuts A, host DS, x.secure A, x.secure MX",
  ...times(20, (index) => `n${index} A`),
].flatMap((line) => line.split(", "));
const REFERRED = ["away A", "ns.away A", "x.away DS", "away NS", "safe A", "x.safe A", "x.deep.only.cuts A"];
const DO = { dnssecOk: true, tcp: true };
const DIRECT = { ...DO, flags: 0 };

function question(origin, text) {
  const [name, type] = text.split(" ");
  return [name === "@" ? origin : `${name}.${origin}`, type];
}

const lines = (records) =>
  records
    .filter(({ type }) => typeToText(type) !== "OPT")
    .map(({ name, ttl, type, data }) => `${nameToText(name)} ${ttl} ${typeToText(type)} ${dataToText(type, data)}`)
    .map((line) => line.toLowerCase())
    .toSorted();

/** NSD adds the zone's own NS records to an answer. */
function summary({ bytes, rcode, flag_aa }) {
  const { answers, authorities, additionals } = decodeMessage(bytes);
  const authority = lines(authorities).filter((line) => !flag_aa || !/ \d+ (rrsig )?ns /.test(line));
  return { rcode, flag_aa, answers: lines(answers), authority, additionals: lines(additionals) };
}

const typesIn = (records) => records.map(({ type }) => type).filter((type) => type !== "OPT");
const table = (origin, settings = "") => `[[zone]]\norigin = '${origin}'\nfile = '${origin}'\n${settings}\n`;

describe.skipIf(lacksSigningPeers())("a zone that was signed elsewhere", () => {
  const stack = new AsyncDisposableStack();
  let zones, files, resolver, nsd, validator;

  function validating(port, origins = Object.keys(ZONES)) {
    const anchors = Object.keys(KINDS).map((origin) => `trust-anchor: "${zones[origin].ds}"`);
    const stubs = [".", ...origins].map((origin) => `stub-zone:\n name: "${origin}"\n stub-addr: 127.0.0.1@${port}`);
    const server = ["aggressive-nsec: no", "trust-anchor-signaling: no", "harden-below-nxdomain: no", ...anchors];
    return startUnbound(server.join("\n"), stubs.join("\n"));
  }

  beforeAll(async () => {
    ({ zones } = stack.use(await signZones(ZONES)));
    delete zones["."];
    files = Object.fromEntries(Object.values(zones).map(({ origin, text }) => [origin, text]));
    const tables = Object.keys(zones).map((origin) => table(origin, "rotate = 'all'"));
    resolver = stack.use(await startResolver(`offline_mode = true\nworkers = 2\n${tables.join("")}`, [], { files }));
    nsd = stack.use(await startNsd(zones));
    validator = stack.use(await validating(resolver.port));
  }, 120_000);
  afterAll(() => stack.disposeAsync());

  test("loads without a warning", () => {
    expect(resolver.logs.filter((line) => line.includes(".test"))).toEqual([]);
  });

  describe.each(Object.keys(KINDS))("%s", (origin) => {
    const hashes = () => [...zones[origin].text.matchAll(/^\w{32}(?=\..*\sNSEC3\s)/gm)].slice(0, 2).flat();

    test.each([true, false])("is answered as NSD answers it, with DO %p", async (dnssecOk) => {
      // Unbound fails a DNAME query below a DNAME, whoever serves it.
      for (const text of [...OWN, ...REFERRED, "old.up DNAME", ...hashes().map((hash) => `${hash} A`)]) {
        const asked = [...question(origin, text), { ...DIRECT, dnssecOk }];
        const [ours, theirs] = [await resolver.ask(...asked), await ask(nsd.port, ...asked)];
        expect({ text, ...summary(ours) }).toEqual({ text, ...summary(theirs) });
      }
    });

    test("is accepted by a validating Unbound", async () => {
      // NSD leaves out a part of the proof for these.
      const denied = ["no.up A", ...hashes().map((hash) => `x.${hash} A`)];
      for (const text of [...OWN, ...denied, "host ANY", "late ANY", "x.apps ANY"]) {
        const asked = question(origin, text);
        const [reply, own] = [await ask(validator.port, ...asked, DO), await resolver.ask(...asked, DIRECT)];
        // A range with opt-out may hide an unsigned delegation, so what rests on one is not secure (RFC 5155 §9.2).
        const optsOut = own.authorities.some(({ type, data }) => type === "NSEC3" && data.flags === 1);
        expect([text, reply.rcode, reply.flag_ad || optsOut]).toEqual([text, own.rcode, true]);
      }
    });

    test("shows that a delegation without DS is insecure", async () => {
      const reply = await ask(validator.port, `host.plain.${origin}`, "A", DO);
      expect([reply.data, reply.flag_ad]).toEqual([["192.0.2.8"], false]);
    });
  });

  test("an alias's answer for one kind of client is not given to the other", async () => {
    for (const dnssecOk of [true, false, true, false]) {
      const { answers } = await resolver.ask("www.nsec.test", "A", { dnssecOk });
      expect(typesIn(answers)).toEqual(dnssecOk ? ["CNAME", "RRSIG", "A", "RRSIG"] : ["CNAME", "A"]);
    }
  });

  test("rotates whole sets under one signature", async () => {
    const replies = [];
    for (let turn = 0; turn < 6; turn++) replies.push(await resolver.ask("pool.nsec.test", "A", DO));
    expect(new Set(replies.map(({ data }) => data[0])).size).toBeGreaterThan(1);
    for (const { answers } of replies) expect(typesIn(answers)).toEqual(["A", "A", "A", "RRSIG"]);
  });

  test("sets TC rather than leave out a proof", async () => {
    const reply = await resolver.ask("x.links.nsec3.test", "MX", { dnssecOk: true, edns: { udpPayloadSize: 512 } });
    expect([reply.flag_tc, reply.answers]).toEqual([true, []]);
  });

  test("the binary serves it to outsiders, under rules, and beside a zone that flattens", async () => {
    const toml = `offline_mode = true
      allowed_clients = ['127.0.0.2']
      ${table("nsec.test", "public = true")}
      [[zone]]
      origin = 'flat.test'
      public = true
      flatten = true
      records = 'www CNAME x.links.nsec.test.'
      [[rule]]
      condition = "host == 'mail.nsec.test'"
      action = 'nxdomain'`;
    await using binary = await startBinary(toml, [], { files });
    await using unbound = await validating(binary.port, ["nsec.test"]);
    for (const text of ["x.links A", "no A", "@ MX"])
      expect((await ask(unbound.port, ...question("nsec.test", text), DO)).flag_ad).toBe(true);
    expect((await binary.ask("mail.nsec.test", "A", DO)).rcode).toBe("NXDOMAIN");
    expect((await ask(unbound.port, "mail.nsec.test", "A", DO)).rcode).toBe("SERVFAIL");
    expect(typesIn((await binary.ask("nsec.test", "MX", DO)).additionals)).toEqual([]);
    const flat = await binary.ask("www.flat.test", "A", DO);
    expect([flat.data, flat.authorities]).toEqual([["192.0.2.5"], []]);
  });

  test("signs an alias whose target is forwarded or blocked, and nothing that is passed on", async () => {
    const toml = `[lists.ads]\nrules = ['||ads.example.com^']\n${table("nsec.test")}`;
    await using own = await resolverWith(undefined, toml, { files });
    expect(typesIn((await own.ask("far.nsec.test", "A", DO)).answers)).toEqual(["CNAME", "RRSIG", "A"]);
    const blocked = await own.ask("x.ads.nsec.test", "A", DO);
    expect(typesIn(blocked.answers).slice(0, 2)).toEqual(["CNAME", "RRSIG"]);
    expect([typesIn(blocked.authorities).slice(-2), blocked.error.code]).toEqual([["NSEC", "RRSIG"], 17]);
    const passed = await own.ask("x.safe.nsec.test", "A", DO);
    expect([typesIn(passed.answers), passed.authorities]).toEqual([["A"], []]);
  });

  test.skipIf(lacks("nsupdate"))("a validator accepts updates to an unsigned zone that it delegates", async () => {
    const zone = "_acme-challenge.nsec3.test";
    const toml = `offline_mode = true
      [keys.admin]
      secret = '${SECRET}'
      ${table("nsec3.test")}
      [[zone]]
      origin = '${zone}'
      update_keys = ['admin']`;
    await using own = await startResolver(toml, [], { files });
    await using unbound = await validating(own.port, ["nsec3.test"]);
    expect(await nsupdate(own.port, [`update add ${zone} 60 TXT token`], { zone })).toBe("NOERROR");
    const reply = await ask(unbound.port, zone, "TXT", DO);
    expect([reply.rcode, reply.data.join(), reply.flag_ad]).toEqual(["NOERROR", "token", false]);
  });

  test.each([
    [
      `update_keys = ['acme']\n[keys.acme]\nsecret = '${Bun.SHA256.hash("acme", "base64")}'`,
      /served unsigned: update_keys .*delegate/,
    ],
    ["flatten = true", /zone\[1\]: nsec.test has signatures, but is served unsigned: flatten/],
    ["rotate = 'one'", /served unsigned: rotate .*write 'all'/],
    ["records = 'new A 192.0.2.9'", /zone\[1\]: new.nsec.test A has no signature/],
    [`[[rule]]\ncondition = "host == 'host.nsec.test'"\naction = 'rewrite 192.0.2.9'`, /host.nsec.test is in a signed/],
  ])("loading objects to %s", async (settings, message) => {
    expect(await problemsIn(table("nsec.test", settings), files)).toMatch(message);
  });

  test.each([
    ["nsec.test", /^.*IN\s+DNSKEY\s.*$/gm, "", "no DNSKEY"],
    ["nsec.test", /^.*IN\s+NSEC\s.*$/gm, "", "neither NSEC"],
    ["nsec3.test", /^.*IN\s+NSEC3PARAM\s.*$/gm, "", "neither NSEC"],
    ["salted.test", /1 0 5 C0FFEE/gi, "1 0 151 C0FFEE", "151 iterations"],
  ])("%s with %p replaced is served unsigned", async (origin, pattern, replacement, cause) => {
    const edited = { [origin]: files[origin].replace(pattern, replacement) };
    await using own = await startResolver(`offline_mode = true\n${table(origin)}`, [], { files: edited });
    await own.logged(new RegExp(`is served unsigned: .*${cause}`));
    expect(typesIn((await own.ask(`host.${origin}`, "A", DO)).answers)).toEqual(["A"]);
  });

  test("warns of expiry while running, once a day, until it is signed again", async () => {
    await using own = await startResolver(`offline_mode = true\n${table("nsec.test")}`, [], { files });
    const warnings = () => own.logs.filter((line) => line.includes("sign the zone nsec.test again"));
    own.clock.advance(25 * DAY);
    await own.logged(/expires on/);
    own.clock.advance(DAY);
    await own.logged(/expires on[^]*expires on/);
    own.clock.advance(5 * DAY);
    await own.logged(/expired on/);
    expect(warnings()).toHaveLength(3);
    expect((await own.ask("host.nsec.test")).data).toEqual(["192.0.2.1"]);

    using renewed = await signZones({ "nsec.test": { signArgs: [...NSEC3, "-e", `+${35 * DAY}`] } });
    own.folder.write("nsec.test", renewed.zones["nsec.test"].text);
    await own.service.reload();
    expect(typesIn((await own.ask("host.nsec.test", "A", DO)).authorities)).toContain("NSEC3");
    await own.logged(/expired on[^]*expires on/);
  });

  test("warns at load of the set that expires first, and gives its date as a metric", async () => {
    const text = files["nsec.test"].replace(
      /^(late\..*RRSIG\s+CAA \d+ \d+ \d+) \d+ \d+/m,
      "$1 20200201000000 20200101000000",
    );
    expect(await problemsIn(table("nsec.test"), { "nsec.test": text })).toContain(
      "the signature of late.nsec.test CAA expired on 2020-02-01T00:00:00Z",
    );
    const admin = `127.0.0.1:${await freePort()}`;
    const toml = `offline_mode = true\n[admin]\nlisten_address = '${admin}'\n${table("nsec.test")}`;
    await using _resolver = await startResolver(toml, [], { files: { "nsec.test": text } });
    expect(await (await fetch(`http://${admin}/metrics`)).text()).toContain(
      `resolver_zone_signature_expiry_timestamp_seconds{zone="nsec.test"} ${Date.UTC(2020, 1) / 1000}\n`,
    );
  });
});
