/** A listener reuses one `Query`. These walk all its fields, so they also hold for one that is added later. */
import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { Packet } from "../src/query/packet.ts";
import { Query } from "../src/query/query.ts";
import { CD, query, RD } from "./support/dns.ts";

/** What the listener or another maker of the query sets, and no packet does. */
const MAKERS_FIELDS = [
  "protocol",
  "packet",
  "client",
  "clientId",
  "now",
  "lent",
  "duringFlood",
  "keptAt",
  "depth",
  "trace",
];
const packetFields = (asked) => Object.keys(asked).filter((field) => ![...MAKERS_FIELDS, "key"].includes(field));

function view(asked) {
  const { key, labels } = asked;
  return {
    ...Object.fromEntries(packetFields(asked).map((field) => [field, asked[field]])),
    key: [...key.words.subarray(0, key.length)],
    name: [...labels.bytes.subarray(0, labels.length)],
  };
}

function parsed(wire, asked = new Query("udp", new Packet(512))) {
  asked.packet.fill(wire);
  asked.parse();
  return asked;
}

const sound = query("next.example", "MX");
const packets = fc.oneof(
  fc.nat(sound.length).map((length) => sound.subarray(0, length)),
  fc.tuple(fc.nat(sound.length - 1), fc.nat(255)).map(([at, byte]) => Buffer.from(sound).fill(byte, at, at + 1)),
  fc.uint8Array({ maxLength: 40 }),
);

test("nothing of one packet is left when the next has been read, whatever that holds", async () => {
  const property = fc.property(packets, (wire) => {
    const reused = parsed(query("a.private.example", "TXT", { flags: RD | CD, dnssecOk: true }));
    view(reused);
    const kept = reused.keep();
    for (const field of packetFields(reused)) reused[field] = "left over";
    expect(view(parsed(wire, reused))).toEqual(view(parsed(wire)));
    expect(reused.keep()).not.toBe(kept);
  });
  await fc.assert(property, { seed: 1, numRuns: 1000 });
});

test.each([
  ["kept", (asked) => asked.keep()],
  ["asked on its behalf", (asked) => asked.about(Uint8Array.of(0), 1)],
])("a query that is %s has every field that its maker set, but none of the listener's", (_, derive) => {
  const asked = parsed(sound);
  asked.client.fill(7);
  const own = ["packet", "client", "keptAt", "depth", "lent", "duringFlood"];
  const carried = MAKERS_FIELDS.filter((field) => !own.includes(field));
  for (const field of [...carried, "lent", "duringFlood"]) asked[field] = `the value of ${field}`;
  const derived = derive(asked);
  for (const field of [...carried, "client"]) expect(derived[field]).toEqual(asked[field]);
  expect([derived.lent, derived.duringFlood]).toEqual([undefined, false]);
});

test("a kept query has every field of its packet", () => {
  const asked = parsed(sound);
  for (const field of packetFields(asked)) asked[field] = `the value of ${field}`;
  expect(view(asked.keep())).toEqual(view(asked));
});
