import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { nameFromText } from "../../src/wire/name.ts";
import { dataFromText, dataToText, isValidData } from "../../src/wire/presentation.ts";
import { LAYOUTS } from "../../src/wire/text/layouts.ts";
import { RecordType } from "../../src/wire/types.ts";

const ORIGIN = nameFromText("home.test");
const parse = (line) => dataFromText(RecordType[line.split(" ")[0]], line.replace(/^\S+/, ""), ORIGIN);

const SAMPLES = [
  ["A 192.0.2.1", "c0000201"],
  ["A \\# 4 C0 000201", "c0000201"],
  ["AAAA ::ffff:192.0.2.1", "00000000000000000000ffffc0000201"],
  ["MX 0 .", "000000"],
  ["CNAME a\\.", "02612e04686f6d65047465737400"],
  ["NS a\\\\.", "02615c00"],
  ["SOA . . 1 1m 1H 1d1s 1w", "0000000000010000003c00000e100001518100093a80"],
  ['TXT "" é "\\"\\000;"', "0002c3a90322003b"],
  ['CAA 128 issue "x"', "8005697373756578"],
  ["SRV 1 2 3 a.", "000100020003016100"],
  ['NAPTR 1 2 "u" "" "" .', "000100020175000000"],
  ["DS 1 2 9 ab CD", "00010209abcd"],
  ["DNSKEY 257 3 13 q80=", "0101030dabcd"],
  ["HTTPS 1 . port=53 alpn=h2 mandatory=port,alpn", "000100000000040001000300010003026832000300020035"],
  [String.raw`SVCB 1 . alpn="f\\\\oo\\,bar,h2"`, "0001000001000c08665c6f6f2c626172026832"],
  ['SVCB 1 . key667="a\\210" ech=q80= ipv4hint=192.0.2.1', "00010000040004c000020100050002abcd029b000261d2"],
];

test.each(SAMPLES)("%s has the right bytes", (line, hex) => expect(parse(line).toHex()).toBe(hex));

test("a long TXT string is split", () => {
  expect(dataToText(RecordType.TXT, parse(`TXT ${"a".repeat(256)}`))).toBe(`"${"a".repeat(255)}" "a"`);
});

test.each([
  ["A 192.0.2.256", "expected an IPv4 address"],
  ["A 192.0.2.1 #printer", "'#printer' is left over"],
  ["A \\# 3 000000", "not valid A data"],
  ["A \\# 4 00", "says 4 bytes, but 1 follow"],
  ["AAAA fe80::1%eth0", "expected an IPv6 address"],
  ["MX mail", "write MX PREFERENCE HOST"],
  ["SRV 0 0 65536 a", "bad port"],
  ["TXT", "missing"],
  ['TXT "a', "quote is not closed"],
  ["TXT \\256", "an escape from"],
  ["TXT \\25", "an escape from"],
  [`HINFO ${"a".repeat(256)} b`, "over 255 bytes"],
  ["CNAME bücher", "xn--"],
  ["SSHFP 1 2 abcd", "takes 64 hex digits"],
  ["HTTPS 1 . port=1 port=2", "twice"],
  ["HTTPS 1 . alpn=h2,,h3", "one comma"],
  ["HTTPS 1 . mandatory=port", "not given"],
  ["HTTPS 1 . mandatory=mandatory", "names itself"],
  ["HTTPS 1 . no-default-alpn", "needs alpn"],
  ["HTTPS 1 . key3=a", "not valid HTTPS data"],
  ["OPT \\# 0", "not a type of data"],
])("refuses bad data %#", (line, cause) => expect(() => parse(line)).toThrow(cause));

test("any bytes print as ASCII, and read back exactly when they are valid", async () => {
  const mutated = fc.tuple(fc.constantFrom(...SAMPLES), fc.nat(), fc.nat(255)).map(([[line, hex], at, byte]) => {
    const data = Uint8Array.fromHex(hex);
    return [RecordType[line.split(" ")[0]], data.with(at % data.length, byte)];
  });
  const random = fc.tuple(fc.constantFrom(...LAYOUTS.keys(), 65_280), fc.uint8Array({ maxLength: 24 }));
  const folded = (data) => data.map((byte) => (byte >= 0x41 && byte <= 0x5a ? byte | 0x20 : byte)).toHex();
  const property = fc.property(fc.oneof(mutated, random), ([type, data]) => {
    const text = dataToText(type, data);
    expect(text).toMatch(/^[ -~]*$/);
    if (!isValidData(type, data)) return void expect(() => dataFromText(type, text, ORIGIN)).toThrow("not valid");
    const back = dataFromText(type, text, ORIGIN);
    expect([folded(back), dataToText(type, back)]).toEqual([folded(data), text]);
  });
  await fc.assert(property, { seed: 1035, numRuns: 4000 });
});
