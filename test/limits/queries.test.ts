/** The limits on a query and its reply. docs/reference/limits.md lists them. */
import { expect, test } from "bun:test";
import { connect } from "../listeners/streams.ts";
import { decode, query, sendUdp, times } from "../support/dns.ts";
import { eventually } from "../support/harness.ts";
import { a, gated, mockUpstream, soa } from "../support/mock-upstream.ts";
import { resolverWith } from "../support/resolver.ts";

/** The header, question, record fields and OPT record of a reply about a name such as `a.test`. */
const REPLY_OVERHEAD = 12 + 12 + 12 + 11;

test.each([
  ["the client's size", 700, 700],
  ["max_udp_size", 1400, 4096],
])("a UDP reply may fill %s, %d bytes, and no more", async (_, limit, udpPayloadSize) => {
  const sizes = { "a.test": limit, "b.test": limit + 1 };
  const script = ({ name }) => ({
    answers: [{ name, type: "NULL", ttl: 60, data: Buffer.alloc(sizes[name] - REPLY_OVERHEAD) }],
  });
  await using resolver = await resolverWith(script, "max_udp_size = 1400");
  const ask = (name) => resolver.ask(name, "NULL", { edns: { udpPayloadSize } });
  for (const _round of ["miss", "hit"]) {
    const within = await ask("a.test");
    expect([within.flag_tc, within.bytes.length]).toEqual([false, limit]);
    expect(await ask("b.test")).toMatchObject({ flag_tc: true, answers: [] });
  }
});

/** The first additional record holds a chain of pointers back to the question, and the second is owned by its end. */
function queryWithPointers(count) {
  const start = query("localhost", "A", { edns: false }).fill(2, 11, 12);
  const pointer = (to) => Buffer.of(0xc0 | (to >> 8), to & 255);
  const fields = (length) => Buffer.of(0, 10, 0, 1, 0, 0, 0, 0, length >> 8, length & 255);
  const chainAt = start.length + 11;
  const pointers = times(count, (n) => pointer(n === 0 ? 12 : chainAt + 2 * (n - 1)));
  return Buffer.concat([start, Buffer.of(0), fields(2 * (count - 1)), ...pointers, fields(0)]);
}

test("a name may pass through 127 compression pointers, and no more", async () => {
  await using resolver = await resolverWith();
  expect(decode(await sendUdp(resolver.port, queryWithPointers(127))).rcode).toBe("NOERROR");
  expect(decode(await sendUdp(resolver.port, queryWithPointers(128))).rcode).toBe("FORMERR");
});

test("once max_clients queries wait, a newcomer gets hits, stale answers and SERVFAIL", async () => {
  await using resolver = await resolverWith(undefined, "max_clients = 3\ntimeout = 20000");
  await resolver.ask("stale.test");
  resolver.clock.advance(400);
  await resolver.ask("fresh.test");
  const script = (resolver.upstream.script = gated());
  const waiting = times(3, (n) => resolver.ask(`slow${n}.test`, "A", { from: `127.0.0.${2 + n}` }));
  await eventually(() => expect(times(3, (n) => resolver.upstream.count(`slow${n}.test`))).not.toContain(0));
  expect((await resolver.ask("new.test")).error.text).toBe("too many queries are waiting");
  expect(await resolver.ask("stale.test")).toMatchObject({ data: ["192.0.2.1"], error: { code: 3 } });
  expect(await resolver.ask("fresh.test")).toMatchObject({ data: ["192.0.2.1"], error: undefined });
  expect(resolver.upstream.count("stale.test")).toBe(1);
  script.open();
  for (const reply of await Promise.all(waiting)) expect(reply.rcode).toBe("NOERROR");
});

test("the query after a rate limit's burst is refused", async () => {
  await using resolver = await resolverWith(undefined, "[rate_limit]\nqps = 1\nburst = 5");
  using client = await connect(resolver.port);
  client.send(...times(6, () => query("localhost")));
  await client.received(6);
  expect(client.replies.map((reply) => decode(reply).rcode)).toEqual([...times(5, () => "NOERROR"), "REFUSED"]);
});

test("1,024 queries wait for NAT64 discovery, and the next does not", async () => {
  const discovery = gated(({ name }) => ({ answers: [{ name, type: "AAAA", ttl: 300, data: "64:ff9b::c000:aa" }] }));
  using server = await mockUpstream(discovery);
  // Each mention of the server makes the search last a second longer.
  const servers = JSON.stringify(times(10, () => `127.0.0.1:${server.port}`));
  await using resolver = await resolverWith(
    ({ name, questionType }) => (questionType === "A" ? { answers: [a(name)] } : { authorities: [soa("test")] }),
    `max_clients = 10000\n[dns64]\nresolver = ${servers}`,
  );
  using held = new DisposableStack();
  const clients = await Promise.all(times(25, async () => held.use(await connect(resolver.port))));
  const replies = () => clients.flatMap((client) => client.replies);
  for (const client of clients) client.send(...times(41, () => query("four.test", "AAAA")));
  await eventually(() => expect(replies()).toHaveLength(1));
  discovery.open();
  await eventually(() => expect(replies()).toHaveLength(1025));
  expect(replies().filter((reply) => decode(reply).data[0] === "64:ff9b::c000:201")).toHaveLength(1024);
});
