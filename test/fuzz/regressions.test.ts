import { expect, test } from "bun:test";
import packet from "dns-packet";
import { readReply } from "../../src/upstreams/pool/reply.ts";
import { locateRecords } from "../../src/wire/records.ts";
import { snapshots } from "./messages.ts";

test.each([0, 1, 2, 3])("a reply is refused if an owner points at byte %d of a TTL", (byte) => {
  const question = { name: "example.com", type: "A" };
  const answers = [question.name, "a"].map((name) => ({ name, type: "A", ttl: 0, data: "192.0.2.1" }));
  const sound = packet.encode({ type: "response", questions: [question], answers });
  expect(readReply(Buffer.from(sound), undefined).message.toHex()).toBe(sound.toHex());
  const [first, second] = locateRecords(sound);
  const pointer = Buffer.of(0xc0, first.ttlAt + byte);
  const reply = Buffer.concat([sound.subarray(0, second.start), pointer, sound.subarray(second.start + 3)]);
  expect(locateRecords(reply)).toHaveLength(2);
  expect(() => readReply(reply, undefined)).toThrow("a name points outside");
});

const RECORD = { name: "example.com", type: "A", data: "192.0.2.1" };
const OPT = { name: ".", type: "OPT" };

test.each([
  ["no record", []],
  ["a record", [RECORD]],
  ["an OPT record", [OPT]],
  ["a record and an OPT record", [RECORD, OPT]],
  ["an OPT record and a record", [OPT, RECORD]],
])("bytes after a reply with %s are cut", (_, additionals) => {
  const sound = packet.encode({ type: "response", questions: [RECORD], additionals });
  const read = (...parts) => readReply(Buffer.concat(parts), undefined).message.toHex();
  expect(read(sound, Buffer.from("junk"))).toBe(read(sound));
});

test("a snapshot with a right checksum and any one byte wrong is refused, or serves well-framed replies", async () => {
  const { seeds, run, refusal } = await snapshots();
  for (let at = 0; at < seeds[0].length; at++) {
    const file = Buffer.from(seeds[0]);
    file[at] ^= 0x21;
    await run(file).catch((error) => expect([at, refusal(error)]).toEqual([at, true]));
  }
});
