import { describe, expect, test } from "bun:test";
import * as fc from "fast-check";
import { firstNameAt, foldNamesInData, NAMES_IN_DATA } from "../../src/wire/data-names.ts";
import { nameFromText } from "../../src/wire/name.ts";
import { dataFromText, dataToText, isServableData, isValidData } from "../../src/wire/presentation.ts";
import { LAYOUTS } from "../../src/wire/text/layouts.ts";
import { isDataType, RecordType, typeFromText, typeToText } from "../../src/wire/types.ts";
import { identityOf } from "../../src/zones/updates/records.ts";
import { lacks, run, scratchFolder } from "../support/harness.ts";

const ORIGIN = nameFromText("home.test");
const KEY = "AQID BAUGBwg=";
const HASH = "2t7b4g4vsa5smi47k61mv5bv1a22bojr";
const digits = (bytes) => "aB".repeat(bytes);

/** Types, then data for each of them. Every name starts with `Name`. */
const FORMS = [
  ["A", "192.0.2.1"],
  ["AAAA", "2001:db8::1"],
  ["NS CNAME PTR MD MF MB MG MR DNAME NSAP-PTR", "Name"],
  ["SOA", "Name Name2. 1 2h 3 4 5"],
  ["MX KX RT AFSDB LP", "65 Name"],
  ["TXT SPF NINFO AVC RESINFO WALLET", 'a=b "c d"'],
  ["SRV", "65 66 67 Name"],
  ["SVCB HTTPS", "1 Name alpn=h2"],
  ["NAPTR", '65 66 "U" "E2U+sip" "" Name'],
  ["URI", '1 2 "https://example/"'],
  ["HINFO", "a b"],
  ["RP MINFO TALINK", "Name Name2."],
  [
    "LOC",
    "52 N 4 E 0",
    "42 21 54.5 S 71 06 18.123 W -24.3m 30m",
    "90 N 180 W 42849672.95m 90000000m 0.01 0",
    "0 1 S 0 0 0.001 E -100000m 1.5 19.99m 0.5m",
    "\\# 2 0102",
  ],
  ["CAA", '0 issue "ca.example"'],
  ["TLSA SMIMEA", `3 1 1 ${digits(16)} ${digits(16)}`],
  ["SSHFP", `4 2 ${digits(32)}`],
  ["CERT", `PGP 0 0 ${KEY}`, `65534 65535 RSASHA256 ${KEY}`, `ipkix 1 ed25519 ${KEY}`],
  ["IPSECKEY", `10 0 2 . ${KEY}`, `10 1 2 192.0.2.1 ${KEY}`, `10 2 2 2001:db8::1 ${KEY}`, `10 3 2 Name ${KEY}`],
  ["HIP", `2 ${digits(16)} AQIDBA==`, `2 ${digits(16)} AQIDBA== Name Name2.`],
  ["DHCID OPENPGPKEY HHIT BRID", KEY],
  ["DS CDS TA DLV", `1 13 2 ${digits(32)}`, `1 RSASHA1 SHA-1 ${digits(20)}`],
  ["CDS", "0 0 0 00"],
  ["DNSKEY CDNSKEY KEY RKEY", `0 3 ECDSAP256SHA256 ${KEY}`, `0 DNSSEC NSEC3RSASHA1 ${KEY}`],
  ["KEY", "49152 3 5"],
  ["RRSIG SIG", `A ED448 3 60 20400229235959 20260101000000 1 Name ${KEY}`],
  ["RRSIG", `TYPE999 8 3 60 1900000000 1800000000 1 Name ${KEY}`],
  ["NSEC", "Name CAA a RRSIG NSEC TYPE65535 NSAP-PTR"],
  ["NSEC3", `1 1 12 aabbCCdd ${HASH.toUpperCase()} MX RRSIG`, `1 0 0 - ${HASH}`, "2 0 0 - 04 A"],
  ["NSEC3PARAM", "1 0 0 -", "1 0 5 ab"],
  ["CSYNC", "66 3 A NS AAAA", "0 0"],
  ["ZONEMD", `1 1 1 ${digits(48)}`, `1 1 2 ${digits(64)}`, `1 240 240 ${digits(12)}`],
  ["DSYNC", "CDS NOTIFY 5359 Name", "CSYNC 200 1 Name"],
  ["APL", "1:192.168.32.0/21 !1:192.168.38.0/28 2:ff00::/8 1:0.0.0.0/0", "", "\\# 5 0003080101"],
  ["EUI48", "00-00-5E-00-53-2a"],
  ["EUI64", "00-00-5e-ef-10-00-00-2a"],
  ["NID L64", "10 14:4fff:ff20:EE64"],
  ["L32", "10 10.1.2.0"],
  ["AMTRELAY", "10 0 0 .", "10 1 1 192.0.2.1", "10 0 2 2001:db8::1", "10 1 3 Name", "\\# 3 0a0401"],
  ["WKS", "192.0.2.1 6 25 0 65535", "192.0.2.1 17"],
  ["X25", "311061700956"],
  ["ISDN", "150862028003217", '"150862028003217" 004'],
  ["NSAP", "0x47.0005.80.005a00"],
  ["NXT", "Name A MX NXT 127"],
  ["PX", "65 Name Name2."],
  ["GPOS", "-32.6882 116.8652 10.0"],
  ["EID NIMLOC", "12 89AB"],
  ["ATMA", "+61.2.0000.0000", "39.246f.00"],
  ["A6", "0 2001:db8::1", "65 ::ffff:1:2:3 Name", "128 Name"],
  ["SINK", "1 0 0", `8 0 2 ${KEY}`],
  ["DOA", `0 1 2 "text/plain" ${KEY}`, '1234567890 1 2 "" -'],
];

const SAMPLES = FORMS.flatMap(([types, ...texts]) =>
  types.split(" ").flatMap((type) => texts.map((text) => [type, text])),
);
const parse = (type, text) => dataFromText(typeFromText(type), text, ORIGIN);

test("every layout has a sample, and only types without a text form lack a layout", () => {
  expect(new Set(SAMPLES.map(([type]) => typeFromText(type)))).toEqual(new Set(LAYOUTS.keys()));
  const bare = Object.values(RecordType).filter(
    (type) => Number.isInteger(type) && isDataType(type) && !LAYOUTS.has(type),
  );
  expect(bare.map(typeToText).join(" ")).toBe("NULL UINFO UID GID UNSPEC CLA IPN");
});

test("names are found where they lie, in the types that RFC 4034 §6.2 signs in lower case", () => {
  expect(
    [...NAMES_IN_DATA.keys()]
      .toSorted((a, b) => a - b)
      .map(typeToText)
      .join(" "),
  ).toBe("NS MD MF CNAME SOA MB MG MR PTR MINFO MX RP AFSDB RT SIG PX NXT SRV NAPTR KX DNAME");
  for (const [type, text] of SAMPLES) {
    const data = parse(type, text);
    const names = NAMES_IN_DATA.get(typeFromText(type));
    const folded = names ? parse(type, text.replaceAll("Name", "name")) : data;
    expect([type, foldNamesInData({ type: typeFromText(type), data })]).toEqual([type, folded]);
    if (names) expect(firstNameAt(data, 0, data.length, names)).toBe(Buffer.from(data).indexOf("\x04Name"));
  }
});

test("what was stored before a type had a layout keeps its identity, and can be served", () => {
  for (const [name, text] of SAMPLES.filter(([type]) => /^(NAPTR|PX|SIG|NXT|LP|NSEC)$/.test(type))) {
    const [type, data] = [typeFromText(name), parse(name, text)];
    expect(identityOf({ name: ORIGIN, type, data })).toEndWith(` ${data.toBase64()}`);
  }
  const junk = Uint8Array.of(0, 1);
  expect([RecordType.LOC, RecordType.A, RecordType.SOA].map((type) => isServableData(type, junk))).toEqual([
    true,
    false,
    false,
  ]);
});

test("WKS knows services by name", () => {
  expect(dataToText(RecordType.WKS, parse("WKS", "192.0.2.1 TCP smtp Telnet"))).toBe("192.0.2.1 6 23 25");
});

test.each([
  ["LOC", "90 1 N 4 E 0", "at most 90 degrees"],
  ["LOC", "52 0 60 N 4 E 0", "seconds from 0 to 59.999"],
  ["LOC", "52 E 4 N 0", "N or S"],
  ["LOC", "52 N 4 E 0 m", "metres from 0"],
  ["LOC", "52 N 4 E", "write LOC LATITUDE LONGITUDE ALTITUDE"],
  ["RRSIG", "A 13 2 60 20260230000000 1 1 . AQID", "a date"],
  ["DNSKEY", "257 3 RSA AQID", "one of RSAMD5"],
  ["NSEC", "a AAA", "a record type"],
  ["NSEC", "\\# 4 00000100", "not valid NSEC data"],
  ["NSEC3", "1 0 0 - 2w", "base32hex"],
  ["NXT", "a CAA", "up to 127"],
  ["APL", "192.0.2.0/24", "such as 1:192.0.2.0/24"],
  ["APL", "1:192.0.2.0/33", "0 to 32"],
  ["EUI48", "00:00:5e:00:53:2a", "6 groups"],
  ["IPSECKEY", "1 0 2 192.0.2.1 AQID", "type 0 has no address"],
  ["ZONEMD", "1 1 1 abcd", "96 hex digits"],
  ["NULL", "a", "generic form"],
])("refuses %s %s", (type, text, cause) => expect(() => parse(type, text)).toThrow(cause));

test("damaged bytes print as text that reads back, and damaged text gives a message", async () => {
  const lower = (data) => Buffer.from(data).toString("latin1").toLowerCase();
  const damage = fc.tuple(fc.constantFrom(...SAMPLES), fc.nat(), fc.nat(255), fc.nat(3));
  const property = fc.property(damage, ([[name, text], at, byte, cut]) => {
    const type = typeFromText(name);
    const sound = parse(name, text);
    const data = sound.map((old, index) => (index === at % sound.length ? byte : old)).subarray(0, -cut || undefined);
    if (isValidData(type, data)) expect(lower(parse(name, dataToText(type, data)))).toBe(lower(data));
    const place = at % (text.length + 1);
    try {
      parse(name, text.slice(0, place) + ' .-+:/!"09zm'[byte % 12] + text.slice(place + cut));
    } catch (error) {
      expect([error.constructor, error.cause?.constructor ?? Error]).toEqual([Error, Error]);
    }
  });
  await fc.assert(property, { seed: 1876, numRuns: 10_000 });
});

describe.skipIf(lacks("named-compilezone"))("BIND", () => {
  const HEAD = "$TTL 60\n@ SOA n. m. 1 2 3 4 5\n@ NS n.\n";
  // It refuses these two as obsolete, and the SOA is tried in master.test.ts.
  const samples = SAMPLES.filter(([type]) => !/^(MD|MF|SOA)$/.test(type));
  const ownerOf = (index) => `${String(index).padStart(HASH.length, "0")}.home.test.`;

  /** The data of each record, as BIND prints it. */
  async function compiled(records) {
    const lines = records.map(([type, text], index) => `${ownerOf(index)} ${type} ${text}\n`);
    using folder = scratchFolder({ z: HEAD + lines.join("") });
    const options = ["-i", "none", "-k", "ignore", "-n", "ignore", "-o", folder.path("out")];
    const { stdout, status } = await run(["named-compilezone", ...options, "home.test", folder.path("z")]);
    expect(status, stdout).toBe(0);
    const printed = (await Bun.file(folder.path("out")).text()).matchAll(/^(\d+)\S+\s+\d+ IN (\S+)[ \t]*(.*)/gm);
    return [...printed].toSorted((a, b) => a[1] - b[1]).map(([, , type, text]) => [type, text]);
  }

  test("makes the same bytes of every type, and each reads what the other prints", async () => {
    const theirs = await compiled(samples);
    const ours = samples.map(([type, text]) => [type, parse(type, text)]);
    expect(await compiled(ours.map(([type, data]) => [type, `\\# ${data.length} ${data.toHex()}`]))).toEqual(theirs);
    expect(theirs.map(([type, text]) => parse(type, text).toHex())).toEqual(ours.map(([, data]) => data.toHex()));
    const printed = await compiled(ours.map(([type, data]) => [type, dataToText(typeFromText(type), data)]));
    expect(printed).toEqual(theirs.map(([type, text]) => [type, text.replaceAll("Name", "name")]));
  });
});
