import { expect, test } from "bun:test";
import net from "node:net";
import { decode, framed, query, readFrames, times } from "../support/dns.ts";
import { eventually } from "../support/harness.ts";
import { gated, texts } from "../support/mock-upstream.ts";
import { resolverWith } from "../support/resolver.ts";

async function connect(port) {
  const socket = net.connect({ port, host: "127.0.0.1", noDelay: true }).on("error", () => {});
  const replies = [];
  readFrames(socket, (reply) => replies.push(reply));
  await new Promise((resolve) => socket.on("connect", resolve));
  return {
    socket,
    replies,
    send: (...messages) => socket.write(Buffer.concat(messages.map(framed))),
    received: (count) => eventually(() => expect(replies.length).toBe(count)),
    closed: () => eventually(() => expect(socket.closed).toBe(true)),
    [Symbol.dispose]: () => socket.destroy(),
  };
}

test("cached queries overtake a slow one, across a split length prefix", async () => {
  await using resolver = await resolverWith();
  await resolver.ask("cached.test");
  const slow = (resolver.upstream.script = gated());
  using client = await connect(resolver.port);
  const last = framed(query("cached.test"));
  client.send(query("slow.test"), ...times(299, () => query("cached.test")));
  client.socket.write(last.subarray(0, 1));
  await client.received(299);
  client.socket.write(last.subarray(1));
  await client.received(300);
  slow.open();
  await client.received(301);
  expect(decode(client.replies[300]).questions[0].name).toBe("slow.test");
});

test("more misses than may wait at once are all answered, after the client has stopped sending", async () => {
  const script = gated();
  await using resolver = await resolverWith(script);
  using client = await connect(resolver.port);
  client.send(...times(400, (n) => query(`${n}.test`)));
  client.socket.end();
  await eventually(() => expect(resolver.upstream.requests.length).toBe(128));
  script.open();
  await client.received(400);
  await client.closed();
});

test.each([
  [88, 60],
  [251, 240],
])("%d records of %d bytes arrive whole, also after a truncated UDP reply", async (count, bytes) => {
  await using resolver = await resolverWith(({ name }) => ({ answers: texts(name, count, bytes) }));
  expect((await resolver.ask("t.test", "TXT")).flag_tc).toBe(true);
  const reply = await resolver.ask("t.test", "TXT", { tcp: true });
  expect(reply.flag_tc).toBe(false);
  expect(reply.data.map(String)).toEqual(texts("t.test", count, bytes).map((record) => record.data));
});

test("an answer of exactly 65,535 bytes arrives whole, on a miss and on a hit", async () => {
  const filler = { type: "NULL", ttl: 60, data: Buffer.alloc(65_535 - 24 - 18 - 11, 7) };
  await using resolver = await resolverWith(({ name }) => ({ answers: [{ name, ...filler }] }));
  for (let round = 0; round < 2; round++) {
    const reply = await resolver.ask("t.test", "NULL", { tcp: true });
    expect([reply.bytes.length, reply.data[0]]).toEqual([65_535, filler.data]);
  }
  expect(resolver.upstream.requests.filter((request) => request.tcp)).toHaveLength(1);
});

test("a client that reads late loses nothing, and one that never reads is dropped", async () => {
  await using resolver = await resolverWith(({ name }) => ({ answers: texts(name, 250, 240) }));
  await resolver.ask("t.test", "TXT", { tcp: true });
  using late = await connect(resolver.port);
  using never = await connect(resolver.port);
  for (const client of [never, late]) {
    client.socket.pause();
    client.send(...times(400, () => query("t.test", "TXT")));
  }
  expect((await resolver.ask("t.test", "TXT", { tcp: true })).answers).toHaveLength(250);
  late.socket.resume();
  await late.received(400);
  resolver.clock.advance(11);
  await late.closed();
  never.socket.resume();
  await never.closed();
  expect(never.replies.length).toBeLessThan(400);
});

test("idle and trickling connections are closed, but not one that is owed a reply", async () => {
  const script = gated();
  await using resolver = await resolverWith(script, "tcp_idle_timeout = 5");
  using idle = await connect(resolver.port);
  using trickling = await connect(resolver.port);
  using waiting = await connect(resolver.port);
  waiting.send(query("slow.test"));
  await eventually(() => expect(resolver.upstream.requests).toHaveLength(1));
  resolver.clock.advance(4);
  trickling.socket.write(Buffer.of(0, 40, 1));
  await resolver.ask("example.com", "AXFR", { tcp: true });
  resolver.clock.advance(2);
  await Promise.all([idle.closed(), trickling.closed()]);
  script.open();
  await waiting.received(1);
});

test("at the connection limit an idle connection makes way", async () => {
  await using resolver = await resolverWith(undefined, "max_clients = 2");
  using oldest = await connect(resolver.port);
  using newer = await connect(resolver.port);
  expect((await resolver.ask("example.com", "A", { tcp: true })).rcode).toBe("NOERROR");
  await oldest.closed();
  newer.send(query("example.com"));
  await newer.received(1);
});
