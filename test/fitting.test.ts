/** TC is the last resort. The mock compresses no names. */
import { expect, test } from "bun:test";
import { times } from "./support/dns.ts";
import { a, encodeReply, soa } from "./support/mock-upstream.ts";
import { resolverWith } from "./support/resolver.ts";

const NAME = `${"n".repeat(42)}.example.com`;
const record = (type, data, name = NAME) => ({ name, type, ttl: 300, data });
const servers = times(12, (n) => record("NS", `${String(n).padEnd(40, "s")}.example.net`, "example.com"));
const alias = record("CNAME", "t.example.com");
const proof = record("NSEC", { nextDomain: "z.example.com", rrtypes: ["A"] }, "a.example.com");
const SMALL = { edns: { udpPayloadSize: 512 }, dnssecOk: true };

test.each([
  ["name servers go", { answers: [a(NAME)], authorities: servers, additionals: [a("ns.test")] }, [false, 1, 0]],
  ["name servers that fit stay", { answers: [a(NAME)], authorities: servers.slice(6) }, [false, 1, 6]],
  ["a wildcard's proof does not go", { answers: [a(NAME)], authorities: [...servers, proof] }, [true, 0, 0]],
  ["a denial does not go", { answers: [alias], authorities: [...servers, soa("example.com")] }, [true, 0, 0]],
])("when space is short, %s", async (_, sections, expected) => {
  await using resolver = await resolverWith(() => sections);
  for (const _round of ["miss", "hit"]) {
    const { flag_tc, answers, authorities } = await resolver.ask(NAME, "A", SMALL);
    expect([flag_tc, answers.length, authorities.length]).toEqual(expected);
  }
});

test("names in record data are compressed too, and TTLs still count down", async () => {
  const answers = times(10, (preference) => record("MX", { preference, exchange: `m${preference}.${NAME}` }));
  await using resolver = await resolverWith(() => ({ answers }));
  expect((await resolver.ask(NAME, "MX", { edns: false })).answers).toMatchObject(answers);
  resolver.clock.advance(100);
  const hit = await resolver.ask(NAME, "MX", { edns: false });
  expect(hit.answers.map(({ ttl }) => ttl <= 200)).toEqual(times(10, () => true));
});

test("a pointer in a NAPTR record keeps its meaning when the names before it move", async () => {
  const pointerTo = (at) => Buffer.of(0, 1, 0, 1, 0, 0, 0, 0xc0 | (at >> 8), at & 255);
  await using resolver = await resolverWith((request) => {
    const reply = (at) =>
      encodeReply(request, {
        answers: [...times(8, (n) => a(NAME, `192.0.2.${n}`)), a("far.test"), record("UNKNOWN_35", pointerTo(at))],
      });
    return reply(reply(0).indexOf("\x03far"));
  });
  expect((await resolver.ask(NAME, "NAPTR")).data.at(-1).replacement).toBe("far.test");
});
