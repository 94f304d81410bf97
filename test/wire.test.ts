import { expect, test } from "bun:test";
import packet from "dns-packet";
import * as fc from "fast-check";
import { formatAddress, parseAddress, parseEndpoint, parseNetwork } from "../src/wire/address.ts";
import { MalformedMessage } from "../src/wire/bytes.ts";
import { frame, FrameReader } from "../src/wire/framing.ts";
import { decodeMessage, encodeMessage } from "../src/wire/message.ts";
import { foldByte, foldWord, nameFromText, nameToText, sameName } from "../src/wire/name.ts";
import { a, soa } from "./support/mock-upstream.ts";

const check = (...args) => fc.assert(fc.property(...args), { seed: 1, numRuns: 500 });

const name = fc
  .array(fc.constantFrom("a", "bb", "example", "com"), { minLength: 1, maxLength: 4 })
  .map((l) => l.join("."));
const record = fc
  .tuple(name, name)
  .chain(([owner, target]) =>
    fc.constantFrom(
      a(owner),
      soa(owner),
      { name: owner, type: "CNAME", data: target },
      { name: owner, type: "MX", data: { preference: 5, exchange: target } },
      { name: owner, type: "SRV", data: { port: 53, target } },
    ),
  );
const message = fc.tuple(name, fc.array(record), fc.array(record)).map(([asked, answers, additionals]) => {
  return packet.encode({ questions: [{ name: asked, type: "A" }], answers, additionals });
});

test("compressing a message keeps its meaning, by our reading and by dns-packet's", async () => {
  await check(message, (bytes) => {
    const compressed = Buffer.from(encodeMessage(decodeMessage(bytes)));
    expect(compressed.length).toBeLessThanOrEqual(bytes.length);
    expect(packet.decode(compressed)).toEqual(packet.decode(bytes));
    expect(decodeMessage(compressed)).toEqual(decodeMessage(bytes));
  });
});

test("a damaged message decodes or is called malformed", async () => {
  await check(message, fc.array(fc.tuple(fc.nat(), fc.constantFrom(0, 1, 12, 0x40, 0xc0, 0xff))), (bytes, damage) => {
    const damaged = encodeMessage(decodeMessage(bytes));
    for (const [at, byte] of damage) damaged[at % damaged.length] = byte;
    try {
      encodeMessage(decodeMessage(damaged));
    } catch (error) {
      expect(error).toBeInstanceOf(MalformedMessage);
    }
  });
});

test("any name is printable as text, and reads back the same", async () => {
  await check(fc.array(fc.uint8Array({ minLength: 1, maxLength: 40 }), { maxLength: 5 }), (labels) => {
    const wire = Uint8Array.from([...labels.flatMap((label) => [label.length, ...label]), 0]);
    expect(nameToText(wire)).toMatch(/^[!-~]+$/);
    expect(sameName(nameFromText(nameToText(wire)), wire)).toBe(true);
  });
});

test.each(["", "a..b", "a b", "é.test", "a\\", "\\256", "x".repeat(64), "abc.".repeat(64)])("%j is no name", (text) => {
  expect(() => nameFromText(text)).toThrow("is not a domain name");
});

test("folding a word is folding each of its bytes", async () => {
  await check(fc.uint8Array({ minLength: 4, maxLength: 4 }), (bytes) => {
    const asWord = (four) => Buffer.from(four).readInt32LE();
    expect(foldWord(asWord(bytes))).toBe(asWord(bytes.map(foldByte)));
  });
});

test("frames survive being cut anywhere", async () => {
  await check(fc.array(fc.uint8Array()), fc.integer({ min: 1, max: 30 }), (messages, step) => {
    const stream = Buffer.concat(messages.map(frame));
    const reader = new FrameReader();
    const taken = [];
    for (let at = 0; at < stream.length; at += step) {
      reader.push(stream.subarray(at, at + step));
      for (let next = reader.take(); next; next = reader.take()) taken.push(Uint8Array.from(next));
    }
    expect(taken).toEqual(messages);
  });
});

test("addresses read back the same", async () => {
  await check(fc.oneof(fc.ipV4(), fc.ipV6()), (text) => {
    expect(parseAddress(formatAddress(parseAddress(text)))).toEqual(parseAddress(text));
  });
  expect(["2001:DB8:0::1", "::ffff:192.0.2.1", "fe80::1%lo"].map((text) => formatAddress(parseAddress(text)))).toEqual([
    "2001:db8::1",
    "192.0.2.1",
    "fe80::1",
  ]);
});

test("bad networks and endpoints are refused", () => {
  for (const text of ["", "10.0.0.0/33", "::/129", "10.0.0/8", "10.0.0.0/"]) expect(parseNetwork(text)).toBeUndefined();
  for (const text of ["", "::1:53", "[a]:53", "a:0", "a:65536", "a"]) expect(parseEndpoint(text)).toBeUndefined();
});

test("a name reads the same whether or not one of its letters is escaped", async () => {
  const outcome = (text) => {
    try {
      return nameFromText(text);
    } catch (error) {
      return error.message.split("domain name: ")[1];
    }
  };
  const piece = fc.constantFrom(".", ".", "a", "Z", "-", " ", "é", "x".repeat(30), `${"y".repeat(61)}.`);
  const same = fc.property(fc.array(piece, { maxLength: 14, size: "max" }), (pieces) => {
    expect(outcome(`b${pieces.join("")}`)).toEqual(outcome(`\\098${pieces.join("")}`));
  });
  await fc.assert(same, { seed: 1, numRuns: 1000 });
});
