import { describe, expect, test } from "bun:test";
import { truncateSync } from "node:fs";
import * as fc from "fast-check";
import { loadConfig } from "../../src/config/load.ts";
import { Problems } from "../../src/config/problems.ts";
import { isValidData, recordToText } from "../../src/wire/presentation.ts";
import { loadZones } from "../../src/zones/load.ts";
import { RecordTable } from "../../src/zones/table/table.ts";
import { lacks, run, scratchFolder } from "../support/harness.ts";

function load(settings, files = {}) {
  using folder = scratchFolder({ ...files, "resolver.toml": `[[zone]]\norigin = 'Home.Test'\n${settings}` });
  const problems = new Problems(folder.path("resolver.toml"));
  const [{ tables }] = loadZones(loadConfig(problems), problems);
  const records = [...new RecordTable(tables).records()];
  const local = (lines) => [...lines].map((line) => line.replaceAll(`${folder.root}/`, ""));
  const { errors, warnings } = problems;
  const lines = records.map(recordToText);
  return { records, lines, errors: local(errors), warnings: local(warnings), files: local(problems.files.keys()) };
}

const fromFile = (text, files = {}) => load("file = 'z'", { z: text, ...files });

const ZONE = String.raw`$TTL 1h30m ; a comment with a " and a (
@ IN SOA ns host\.master ( 2026010101 ; serial
    1d 2H 4w 300 )
	NS ns
	MX 10 Mail.Example.
	CAA 0 issue "ca.example; a=b"
	HTTPS 1 . alpn="h2,h3" no-default-alpn port=8443 ipv6hint=2001:db8::1,::2 mandatory=port ech=q80= key999="a b"
NS 60 IN A 192.0.2.1
   IN 2m AAAA 2001:DB8::1
ns 60 a 192.0.2.1

*.apps cname @
a\.b\032\@ TXT "semi;colon" bare "q\"\\\009" "é"""
_dns SVCB 1 ns alpn=h2 dohpath=/q{?dns}
old DNAME example.
x TYPE65280 \# 3 ab cdef
x CLASS1 TYPE1 \# 4 C0000202
x HINFO "a b" c
x SSHFP 4 1 ( 0123456789abcdef0123
   456789abcdef01234567 )
x TLSA 3 1 0 abcd
x NAPTR 1 2 "u" "E2U+sip" "!^.*$!sip:a@example!" .
x URI 1 2 "https://example/"
x RP a b
sub NS ns.example.
sub DS 1 13 1 0123456789abcdef0123456789abcdef01234567
$ORIGIN _tcp
_sip SRV 0 0 5060 ns.home.test.
$ORIGIN home.test.
$GENERATE 1-5/2 h$ A 192.0.2.$
$GENERATE 9-11 m#{1,3,x} 60 IN MX "$ h#{-8}"
$GENERATE 26-27 #{0,7,n}.r PTR p\$$
`.replaceAll("#{", () => "${");

test("supplies an SOA, an NS and a TTL to inline text that is indented as a whole", () => {
  expect(load("records = '''\n    www A 192.0.2.1\n        TXT a\n  ; note\n  '''")).toMatchObject({
    errors: [],
    lines: [
      "home.test. 3600 SOA home.test. nobody.invalid. 1 3600 1200 604800 60",
      "home.test. 3600 NS home.test.",
      "www.home.test. 3600 A 192.0.2.1",
      'www.home.test. 3600 TXT "a"',
    ],
  });
});

test.each([
  ["", "a 5 TXT a\nb TXT b", 5],
  ["", "@ SOA . . 1 1 1 1 7\na 5 TXT a\nb TXT b", 7],
  ["ttl = 9", "a 5 TXT a\nb TXT b", 9],
  ["ttl = 9", "$ttl 0\nb TXT b", 0],
])("inherits a TTL %#", (settings, z, ttl) => {
  expect(load(`file = 'z'\n${settings}`, { z }).records.at(-1).ttl).toBe(ttl);
});

test("a BOM and CRLF change nothing", () => {
  expect(fromFile(`\ufeff${ZONE.replaceAll("\n", "\r\n")}`)).toMatchObject({ errors: [], lines: fromFile(ZONE).lines });
});

test("an included file is watched, and its origin, owner and TTL end with it", () => {
  const files = { "d/a b": "$TTL 5\n$INCLUDE c", "d/c": "@ TXT 2" };
  const zone = fromFile('a TXT 1\n$INCLUDE "d/a b" sub\n A 192.0.2.1', files);
  expect(zone.lines.slice(3)).toEqual(["a.home.test. 3600 A 192.0.2.1", 'sub.home.test. 5 TXT "2"']);
  expect(zone.files).toEqual(["resolver.toml", "z", "d/a b", "d/c"]);
});

test.each([
  ["other.test. SOA . . 1 1 1 1 1", "correct the zone's origin"],
  ["www 86400 AWS ALIAS A lb.example. Z35SXDOTRQ7X7K false", "rest of the line with: CNAME lb.example. ("],
  ["www 86400 AWS ALIAS AAAA @ $self false", "with: CNAME @ ("],
  ["www 60 AZURE ALIAS A /subscriptions/1", "with: CNAME TARGET ("],
  ["@ IN ALIAS lb.example.", "At the origin, or at a name with other records, write the target's A and AAAA"],
  ["ok CNAME a", "both CNAME and TXT (z: line 1)"],
  ["@ CNAME a", "cannot be at the origin"],
  ["a SOA . . 1 1 1 1 1", "belongs at the origin"],
  ["$GENERATE 1-2 a CNAME b$", "already has its one CNAME"],
  ["  www A 192.0.2.1", "do not indent"],
  ["A 192.0.2.1", "read as the owner"],
  ["# note", "starts with ';'"],
  ["a CH TXT a", "class IN"],
  ["a 4000w TXT a", "at most 2147483647"],
  ["a TXT ( a\nb", "never closed"],
  ["a TXT a )", "closes nothing"],
  ["$INCLUDE z", "includes itself"],
  ["$INCLUDE absent", "no such file"],
  ["$INCLUDE .", "not a regular file"],
  ["$TTL", "write $TTL TIME"],
  ["$GENERATE 0-65536 a$ TXT a", "at most 65536"],
  [`$GENERATE 1-999 a TXT $${"a".repeat(200)}`, "over 64000 bytes"],
])("names the line and the cause %#", (text, cause) => {
  const { errors } = fromFile(`ok TXT a\n${text}`);
  expect(errors).toEqual([expect.stringContaining(cause)]);
  expect(errors[0]).toStartWith("z: line 2: ");
});

test("a Windows export loads without its records outside the zone", () => {
  const zone = fromFile(
    "@ NS dc.nothome.test.\ndc.nothome.test. A 192.0.2.1\n TXT a\npc [AGE:3636304] 1200 A 192.0.2.2",
  );
  expect(zone.errors).toEqual([]);
  expect(zone.lines.toSpliced(1, 1)).toEqual(["home.test. 3600 NS dc.nothome.test.", "pc.home.test. 1200 A 192.0.2.2"]);
  expect(zone.warnings).toEqual(
    [2, 3].map((line) => expect.stringMatching(`line ${line}: dc.nothome.test. .*skipped`)),
  );
});

test("a file with nothing but records outside the zone is refused", () => {
  expect(fromFile("$ORIGIN other.test.\na TXT a").errors).toEqual([
    expect.stringMatching(/line 2: every record is out/),
  ]);
});

test("a Cloudflare export loads, though its SOA's owner has no final dot", () => {
  const soa = "SOA a.ns.example. dns.example. 2051234567 10000 2400 604800 3600";
  const zone = fromFile(`;; SOA Record\nhome.test\t3600\tIN\t${soa}\nhome.test.\t1\tIN\tA\t192.0.2.1 ; cf_tags=a:b`);
  expect(zone).toMatchObject({ errors: [], warnings: [expect.stringMatching(/line 2: .*add its final dot/)] });
  expect(zone.lines.slice(0, 2)).toEqual([`home.test. 3600 ${soa}`, "home.test. 1 A 192.0.2.1"]);
});

test("reports every error at once, up to a limit", () => {
  const { errors } = load("file = 'z'\nrecords = 'a A 1'\n[[zone]]\norigin = 'home.test.'", {
    z: "b CNAME c\nb TXT a",
  });
  expect(errors).toEqual([
    expect.stringMatching(/^z: line 2: .* both TXT and CNAME/),
    expect.stringMatching(/^resolver.toml: zone\[1\].records: line 1: bad address/),
    expect.stringMatching(/zone\[2\].origin: home.test is already/),
  ]);
  expect(fromFile("a A 1\n".repeat(500)).errors).toHaveLength(100);
});

test("refuses a huge file without reading it", () => {
  using folder = scratchFolder({ huge: "" });
  truncateSync(folder.path("huge"), 129 * 2 ** 20);
  expect(load(`file = '${folder.path("huge")}'`).errors).toEqual([expect.stringContaining("over 128 MiB")]);
});

test("evens TTLs, and warns of likely slips", () => {
  const zone = fromFile("a 9 TXT 1\na 5 TXT 2\nb CNAME a.home.test\nc DNAME example.\nx.c TXT 3");
  expect(zone.lines.slice(2, 4)).toEqual(['a.home.test. 5 TXT "1"', 'a.home.test. 5 TXT "2"']);
  expect(zone.warnings.join("\n")).toMatch(
    /line 2: .*TTLs of 9 and 5.*\n.*line 3: .*origin twice.*\n.*line 5: .*hidden/,
  );
});

test("damaged text gives only valid records and printable errors with a line", async () => {
  const edit = fc.tuple(fc.nat(ZONE.length), fc.nat(4), fc.constantFrom(...'"\\();$@.=, \n\x1b9é'.split("")));
  const property = fc.property(fc.array(edit, { maxLength: 12 }), (edits) => {
    const text = edits.reduce((text, [at, cut, put]) => text.slice(0, at) + put + text.slice(at + cut), ZONE);
    const { records, errors } = fromFile(text);
    expect(records.every(({ type, data }) => isValidData(type, data))).toBe(true);
    for (const error of errors) expect(error).toMatch(/^z: line \d+: (?!.*(undefined|not a function))[ -~]+$/);
  });
  await fc.assert(property, { seed: 1035, numRuns: 150 });
});

describe.skipIf(lacks("named-compilezone"))("BIND", () => {
  async function compiled(text) {
    using folder = scratchFolder({ z: text });
    const options = ["-q", "-i", "none", "-k", "ignore", "-o", "-"];
    const { stdout, status } = await run(["named-compilezone", ...options, "home.test", folder.path("z")]);
    expect(status).toBe(0);
    return stdout;
  }

  test("reads a zone as we do, and each reads what the other writes", async () => {
    const ours = fromFile(ZONE);
    const theirs = await compiled(ZONE);
    const normal = (text) =>
      text
        .toLowerCase()
        .replace(/[ \t]+/g, " ")
        .split("\n")
        .toSorted();
    const asBytes = ours.records.map(
      ({ type, data }, index) =>
        `${ours.lines[index].split(" ", 2).join(" ")} TYPE${type} \\# ${data.length} ${data.toHex()}`,
    );
    expect([...ours.errors, ...ours.warnings]).toEqual([]);
    expect(normal(await compiled(`${asBytes.join("\n")}\n`))).toEqual(normal(theirs));
    expect(normal(await compiled(`${ours.lines.join("\n")}\n`))).toEqual(normal(theirs));
    expect(fromFile(theirs).lines.toSorted()).toEqual(ours.lines.toSorted());
  });
});
