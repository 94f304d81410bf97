import { describe, expect, test } from "bun:test";
import { decode, framed, query, times } from "../support/dns.ts";
import { eventually } from "../support/harness.ts";
import { encodeReply, gated, texts } from "../support/mock-upstream.ts";
import { proxyHeader, streamResolver } from "./streams.ts";

describe.each(["tcp", "tls"])("%s", (protocol) => {
  const start = (script = undefined, toml = "") => streamResolver(protocol, script, toml);

  test("cached queries overtake a slow one, across a split length prefix", async () => {
    await using resolver = await start();
    await resolver.ask("cached.test");
    const slow = (resolver.upstream.script = gated());
    using client = await resolver.connect();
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
    await using resolver = await start(script);
    using client = await resolver.connect();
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
    await using resolver = await start(({ name }) => ({ answers: texts(name, count, bytes) }));
    expect((await resolver.ask("t.test", "TXT")).flag_tc).toBe(true);
    const reply = await resolver.ask("t.test", "TXT", { tcp: true });
    expect(reply.flag_tc).toBe(false);
    expect(reply.data.map(String)).toEqual(texts("t.test", count, bytes).map((record) => record.data));
  });

  test("an answer of exactly 65,535 bytes arrives whole, on a miss and on a hit", async () => {
    const filler = { type: "NULL", ttl: 60, data: Buffer.alloc(65_535 - 24 - 12 - 11, 7) };
    // The mock compresses nothing, so the root's one byte is swapped for a pointer to the question.
    const withCompressedOwner = (reply) =>
      Buffer.concat([reply.subarray(0, 24), Buffer.of(0xc0, 12), reply.subarray(25)]);
    await using resolver = await start((request) =>
      withCompressedOwner(encodeReply(request, { answers: [{ name: ".", ...filler }] })),
    );
    for (let round = 0; round < 2; round++) {
      const reply = await resolver.ask("t.test", "NULL", { tcp: true });
      expect([reply.bytes.length, reply.data[0]]).toEqual([65_535, filler.data]);
    }
    expect(resolver.upstream.requests.filter((request) => request.tcp)).toHaveLength(1);
  });

  test("a client that reads late loses nothing, and one that never reads is dropped", async () => {
    await using resolver = await start(({ name }) => ({ answers: texts(name, 250, 240) }));
    await resolver.ask("t.test", "TXT", { tcp: true });
    using late = await resolver.connect();
    using never = await resolver.connect();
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
    await using resolver = await start(script, "tcp_idle_timeout = 5");
    using idle = await resolver.connect();
    using trickling = await resolver.connect();
    using waiting = await resolver.connect();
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
    await using resolver = await start(undefined, "max_clients = 2");
    using oldest = await resolver.connect();
    await oldest.ask("example.com");
    resolver.clock.advance(1);
    using newer = await resolver.connect();
    await newer.ask("example.com");
    expect((await resolver.ask("example.com", "A", { tcp: true })).rcode).toBe("NOERROR");
    await oldest.closed();
    expect((await newer.ask("example.com")).rcode).toBe("NOERROR");
  });

  test("the client that holds the most gives way, even if all its connections are owed replies", async () => {
    const script = gated();
    await using resolver = await start(script, "max_clients = 4");
    using modest = await resolver.connect({ from: "127.0.0.2" });
    const hoard = [];
    for (let n = 0; n < 3; n++) {
      hoard.push(await resolver.connect({ from: "127.0.0.3" }));
      hoard[n].send(query(`slow${n}.test`));
      await eventually(() => expect(resolver.upstream.requests).toHaveLength(n + 1));
    }
    using refused = await resolver.connect({ from: "127.0.0.3" });
    await refused.closed();
    using newcomer = await resolver.connect({ from: "127.0.0.4" });
    await eventually(() => expect(hoard.filter(({ socket }) => socket.closed)).toHaveLength(1));
    script.open();
    for (const client of [modest, newcomer]) expect((await client.ask("example.com")).rcode).toBe("NOERROR");
  });

  describe.each(["directly", "through a proxy"])("%s", (route) => {
    const toml = "max_clients = 3\nallowed_clients = ['127.0.0.0/24']\nproxy_protocol_from = ['127.0.0.1']";
    const as = (from) => (route === "directly" ? { from } : { header: proxyHeader(from) });
    const served = async (resolver, from, rcode = "NOERROR") => {
      const client = await resolver.connect(as(from));
      expect((await client.ask("example.com")).rcode).toBe(rcode);
      return client;
    };

    test("a flood of connections displaces only its own", async () => {
      await using resolver = await start(undefined, toml);
      using modest = await served(resolver, "127.0.0.2");
      for (let n = 0; n < 10; n++) await served(resolver, "127.0.0.3");
      expect((await modest.ask("example.com")).rcode).toBe("NOERROR");
    });

    test("outsiders use spare room, give way first and never displace an insider", async () => {
      await using resolver = await start(undefined, toml);
      const insiders = [await served(resolver, "127.0.0.2"), await served(resolver, "127.0.0.2")];
      using first = await served(resolver, "127.0.1.1", "REFUSED");
      using second = await served(resolver, "127.0.1.2", "REFUSED");
      await first.closed();
      insiders.push(await served(resolver, "127.0.0.2"));
      await second.closed();
      using third = await resolver.connect(as("127.0.1.3"));
      await third.closed();
      for (const client of insiders) expect((await client.ask("example.com")).rcode).toBe("NOERROR");
    });
  });

  test("an IPv6 /64 counts as one client", async () => {
    await using resolver = await start(undefined, "max_clients = 3\nproxy_protocol_from = ['127.0.0.1']");
    using modest = await resolver.connect({ header: proxyHeader("fd01:0:0:1::1") });
    await modest.ask("example.com");
    for (let n = 1; n < 9; n++)
      await (await resolver.connect({ header: proxyHeader(`fd01:0:0:2::${n}`) })).ask("example.com");
    expect((await modest.ask("example.com")).rcode).toBe("NOERROR");
  });
});
