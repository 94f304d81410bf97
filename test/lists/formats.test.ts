import { afterAll, expect, test } from "bun:test";
import * as fc from "fast-check";
import { gzipSync } from "node:zlib";
import { formatHint } from "../../src/policy/lists/formats/guess.ts";
import { unpacked } from "../../src/policy/lists/gzip.ts";
import { locateRule } from "../../src/policy/lists/locate.ts";
import { parseAddress } from "../../src/wire/address.ts";
import { times } from "../support/dns.ts";
import { scratchFolder } from "../support/harness.ts";
import { problemsIn } from "../support/resolver.ts";
import { list, load, SCHEDULES } from "./support.ts";

const folder = scratchFolder();
afterAll(() => folder[Symbol.dispose]());
const listOf = (...contents) => list([], { files: contents.map((each) => folder.write(crypto.randomUUID(), each)) });
const NAMES = ["a.test", "x.a.test", "xa.test", "a.test.x"];
const [ALONE, DOMAIN, BELOW] = [["a.test"], ["a.test", "x.a.test"], ["x.a.test"]];

test.each([
  ['server:\n  local-zone: "a.test." always_nxdomain', DOMAIN],
  ["local-zone: a.test static # why", DOMAIN],
  ['local-zone: "a.test" redirect\nlocal-data: "a.test A 0.0.0.0"', DOMAIN],
  ['local-data: "a.test. 60 IN AAAA ::"', ALONE],
  ['local-zone: "test" always_transparent\nlocal-zone: "a.test" refuse', DOMAIN],
  ['local-zone: "a.test" refuse\nlocal-zone: "x.a.test" always_transparent', ALONE],
  ['// ads\nzone "a.test" { type master; notify no; file "null.zone.file"; };', DOMAIN],
  ['zone "A.test" IN {type primary; file "/etc/bind/db.empty";};', DOMAIN],
  ["address /a.test/#", DOMAIN],
  ["address /a.test/#4", DOMAIN],
  ["address /-.a.test/0.0.0.0", ALONE],
  ["address /*.a.test/#", BELOW],
  ["address /a.test/#\naddress /x.a.test/-", ALONE],
  ["domain:a.test", DOMAIN],
  ["full:a.test", ALONE],
  ["regexp:.+\\.a\\.test$", BELOW],
  ["(^|\\.)a\\.test$", DOMAIN],
  ["(\\.|^)a\\.(?#a remark)test$;querytype=A,TXT", DOMAIN],
  ["/^(?:.+\\.)?a[.]test$/", DOMAIN],
  ["^A\\.test$", ALONE],
  ["a.test CNAME .", ALONE],
  ["*.A.test 300 in cname . ; why", BELOW],
  ["$TTL 1h\n@ SOA ns. me. (\n 1 ; serial\n 3h\n 1h 1w 1h )\n  NS ns.\na.test CNAME *.", ALONE],
  ["$ORIGIN rpz.example.\na.test.rpz.example. CNAME .", ALONE],
  ["rpz.example. SOA ns. me. 1 1 1 1 1\na.test CNAME .", ALONE],
  ["$ORIGIN .\nrpz IN SOA ns. me. 1 1 1 1 1\n$ORIGIN test.rpz.\na CNAME .\n$ORIGIN a.test.rpz.\n* CNAME .", DOMAIN],
])("%j goes in the name table", (text, hits) => {
  const specs = [listOf(`\ufeff${text.replaceAll("\n", "\r\n")}`)];
  const { blocked, report, compiled, match } = load(specs);
  expect([report.skips, compiled.expressions, blocked(NAMES)]).toEqual([[], [], hits]);
  expect(text).toContain(locateRule(specs, SCHEDULES, match(hits[0])).text);
});

test.each([
  [
    "^ad([sxv]?[0-9]*|system)[_.-]([^.[:space:]]+\\.){1,}|[_.-]ad([sxv]?[0-9]*|system)[_.-]",
    "ads.b.test",
    "adder.b.test",
  ],
  ["^(.+[_.-])?telemetry[_.-]", "a-telemetry.test", "atelemetry.test"],
  ["a\\.test$", "xa.test", "a.test.x"],
  [".*;querytype=!AAAA", "a.test", undefined],
  ["abc;querytype=AAAA", undefined, "abc.test"],
  ["keyword:track", "xtracky.test", "trac.test"],
  [".track.", "a.track.test", "a.track"],
  ["! Title\n.a.b.", "x.a.b.test", "x.a.b"],
  ["! Title\n-ads.test", "x-ads.test", "ads.test"],
  [".a.b.", "x.a.b", "x.a.b.test"],
])("%j", (text, hit, miss) => {
  const { blocked, report } = load([list([text])]);
  expect([report.skips, blocked([hit, miss].filter(Boolean))]).toEqual([[], [hit].filter(Boolean)]);
});

test("a regex in the name table matches what the regex would", () => {
  const starts = String.raw`^ (^|\.) (?:\.|^) (.*\.|^) ^(.+\.)? ^(.*\.)* ^(.*\.|) ^([^.]+\.)* \. ^.+\. (.+\.)? ^x|\. x\. ^.*`;
  const names = [...NAMES, "y.x.a.test", "test", "a-test", "x.test"];
  for (const source of starts.split(" ").flatMap((start) => [`${start}a\\.test$`, `${start}a.test$`])) {
    const expected = names.filter((name) => new RegExp(source).test(name));
    expect([source, load([list([`/${source}/`])]).blocked(names)]).toEqual([source, expected]);
  }
});

test("50,000 regexes for domains all load", () => {
  const { report, blocked } = load([list(times(50_000, (at) => `(\\.|^)host-${at}\\.test$`))]);
  expect([report.loaded, blocked(["x.host-49999.test", "xhost-1.test"])]).toEqual([50_000, ["x.host-49999.test"]]);
});

test.each([
  "192.0.2.0/29 ; SBL1",
  "192.0.2.0/29;SBL1",
  "192.0.2.7\t12",
  "192.0.2.7,scanner",
  "192.0.2.1 - 192.0.2.7",
  "192.0.2.0\t192.0.2.7\t29\t1200\tSOME NET",
  "29.0.2.0.192.rpz-ip CNAME .",
])("the address line %j", (text) => {
  const { selection } = load([list(["; a remark", text])]);
  expect(["192.0.2.7", "192.0.2.8"].map((each) => !!selection.matchAddress(parseAddress(each)))).toEqual([true, false]);
});

test("a range covers its addresses and no others", async () => {
  const spellings = [(at) => `10.0.${at >> 8}.${at & 255}`, (at) => `2001:db8::${at.toString(16)}`];
  const property = fc.property(fc.nat(600), fc.nat(300), fc.constantFrom(...spellings), (first, more, spell) => {
    const { selection } = load([list([`${spell(first)}-${spell(first + more)}`])]);
    const covered = times(1000, (at) => at).filter((at) => selection.matchAddress(parseAddress(spell(at))));
    expect(covered).toEqual(times(more + 1, (at) => first + at));
  });
  await fc.assert(property, { seed: 1, numRuns: 40 });
});

test.each([
  ["192.0.2.9-192.0.2.1", "ends before"],
  ["192.0.2.1-9", "broken range"],
  ["0.0.0.0 192.0.2.1", "neither"],
  [".*", "every name"],
  ["^a$;invert", ";invert"],
  ["ns.test.rpz-nsdname CNAME .", "rpz-nsdname"],
  ["a.test CNAME rpz-tcp-only.", "rpz-tcp-only"],
  ["$INCLUDE other", "not followed"],
  ['zone "a.test" { type forward; };', "forwards"],
  ['local-zone: "a.test" nodefault', "does not block"],
  ["address /a.test/192.0.2.1", "redirects"],
  ["||a.test^$client=", "no client"],
  ["||a.test^$dnsrewrite=NOTIMP", "not one of"],
  ["||a.test^$dnsrewrite=192.0.2.999", "neither"],
])("%s is skipped", (text, reason) => {
  expect(load([list([text])]).report).toMatchObject({
    loaded: 0,
    skips: [{ reason: expect.stringContaining(reason) }],
  });
});

test("a zone's origin ends with its file", () => {
  expect(load([listOf("$ORIGIN rpz.\n$ORIGIN x.rpz.\n", "a.test CNAME .")]).blocked(NAMES)).toEqual(ALONE);
});

test("gzip is read across pieces and members, and damage is an error", () => {
  const packed = gzipSync(times(40_000, (at) => `${Bun.hash(String(at))}.test\n`).join(""));
  const { report, blocked } = load([listOf(Buffer.concat([packed, gzipSync("a.test")]))]);
  expect([report.loaded, report.errors, blocked(NAMES)]).toEqual([40_001, [], DOMAIN]);
  const wrongSum = Buffer.from(packed).fill(0, packed.length - 8, packed.length - 4);
  for (const damaged of [packed.subarray(0, -3), packed.subarray(0, 70_000), wrongSum])
    expect(load([listOf(damaged)]).report.errors).toEqual([expect.stringContaining("damaged gzip")]);
});

test("gzip that unpacks past the limit is an error", () => {
  const member = gzipSync(Buffer.alloc(1 << 20, "#"));
  expect(() => {
    for (const piece of unpacked(times(513, () => member))) if (piece.length > 65_536) return;
  }).toThrow("over 512 MiB");
});

test.each([
  ["payload:\n  - '+.a.test'\n  - '+.b.test'", "Clash"],
  ["DOMAIN-SUFFIX,a.test,REJECT", "Surge"],
  ['{\n"domains": [\n"a.test",\n"b.test"\n]\n}', "JSON"],
  ["https://a.test/x.exe", "URLs"],
  ["a.test##.ad\n||a.test/x.js$script", "browsers"],
  ["192.0.2.1 a.test", "hosts file"],
  ["1,a.test,2020", "CSV"],
  ["Too many requests", "no known format"],
])("nothing loads from %j, which is named", (text, format) => {
  expect(formatHint(load([list([text])]).report.skips)).toContain(format);
});

test("a start names the format of a list that gives nothing", async () => {
  const toml = "[lists.ads]\nfiles = ['ads']";
  expect(await problemsIn(toml, { ads: "DOMAIN,a.test" })).toContain("looks like a Surge");
  expect(await problemsIn(toml, { ads: "PK\x03\x04\0" })).toContain("compressed with zip");
});
