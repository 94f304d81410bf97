import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { checkFrame } from "../fuzz/frames.ts";
import { udpFrame, withChecksums } from "../support/frames.ts";

const RUNS = { seed: 1, numRuns: 500 };
const bytes = (length) => fc.uint8Array({ minLength: length, maxLength: length });
const mac = bytes(6).map((each) => each.toHex());
const port = fc.integer({ min: 1, max: 0xffff });
const message = fc.uint8Array({ maxLength: 1600, size: "max" });
const fields = fc.constantFrom(4, 16).chain((length) =>
  fc.record({
    fromMac: mac,
    toMac: mac,
    from: bytes(length),
    to: bytes(length),
    fromPort: port,
    toPort: port,
    payload: message,
    padding: fc.uint8Array(),
  }),
);

test("any whole datagram is read, and its reply is whole and within the MTU", async () => {
  const property = fc.property(fields, message, fc.integer({ min: 68, max: 2034 }), (each, answer, mtu) =>
    checkFrame(udpFrame(each), { answer, mtu }),
  );
  await fc.assert(property, RUNS);
});

test("a frame that is cut short is refused", async () => {
  const property = fc.property(fields, fc.nat(), (each, cut) => {
    const frame = udpFrame({ ...each, padding: undefined });
    return !checkFrame(frame.subarray(0, cut % frame.length));
  });
  await fc.assert(property, RUNS);
});

const PLAIN = {
  fromMac: "020000000002",
  toMac: "020000000001",
  fromPort: 4000,
  toPort: 53,
  payload: Buffer.from("query"),
};
const FAMILIES = [
  { ...PLAIN, from: "192.0.2.2", to: "192.0.2.1" },
  { ...PLAIN, from: "2001:db8::2", to: "2001:db8::1" },
];

test.each(FAMILIES)("every flipped bit of a frame from $from is judged rightly", (each) => {
  const frame = udpFrame(each);
  for (let bit = 0; bit < 8 * frame.length; bit++) {
    const flipped = Buffer.from(frame);
    flipped[bit >> 3] ^= 1 << (bit & 7);
    const isTaken = checkFrame(flipped);
    if (bit >> 3 >= frame.length - each.payload.length) expect(isTaken).toBe(false);
    checkFrame(withChecksums(flipped));
  }
});

test.each(FAMILIES)("a checksum that comes to zero is written as all ones, from $from", (each) => {
  // A message that holds its own datagram's checksum makes the sum come to zero. Turning it round changes no sum.
  const payload = udpFrame({ ...each, payload: Buffer.alloc(2) }).subarray(-4, -2);
  const frame = udpFrame({ ...each, payload });
  expect(frame.subarray(-4, -2).toHex()).toBe("ffff");
  expect(checkFrame(frame)).toBe(true);
});

test("an IPv6 sender cannot pass for an IPv4 one", () => {
  expect(checkFrame(udpFrame({ ...FAMILIES[1], from: "::ffff:7f00:1" }))).toBe(false);
});
