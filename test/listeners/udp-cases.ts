/** What holds for UDP however its datagrams arrive. It is run over sockets, and over XDP. */
import { describe, expect, test } from "bun:test";
import * as fc from "fast-check";
import { burst, decode, query, sendUdp, times } from "../support/dns.ts";
import { eventually } from "../support/harness.ts";
import { a, gated, texts } from "../support/mock-upstream.ts";

/** The resolver is at `subnet`.1 and `server6`. Clients are at `subnet`.11, `subnet`.12 and `client6`. */
export function udpCases({ resolverWith, subnet, server6, client6, within = (make) => make(), overTcpToo = false }) {
  const IPv4 = { host: `${subnet}.1`, within };
  const IPv6 = { host: server6, within };

  describe.each(["udp_batching = true", "udp_batching = false"])("%s", (toml) => {
    test("hits, misses and dropped packets in one burst each get their own reply", async () => {
      await using resolver = await resolverWith(
        ({ name }) => ({ answers: [a(name, `192.0.2.${parseInt(name)}`)] }),
        toml,
      );
      for (let n = 0; n < 100; n += 2) await resolver.ask(`${n}.test`);
      const messages = times(100, (n) => query(`${n}.test`));
      const withRunts = messages.flatMap((message, n) => (n % 7 ? [message] : [Buffer.of(1), message]));
      const replies = (await burst(resolver.port, withRunts, 100, IPv4)).map(decode).sort((x, y) => x.id - y.id);
      expect(replies.map(({ id, data }) => [id, data[0]])).toEqual(
        messages.map((m, n) => [m.readUInt16BE(0), `192.0.2.${n}`]),
      );
    });

    test("garbage and vanished clients cost nobody a reply", async () => {
      await using resolver = await resolverWith(undefined, toml);
      const mutated = fc.tuple(fc.nat(39), fc.nat(255), fc.nat(40)).map(([at, byte, length]) => {
        return query("example.com")
          .fill(byte, at, at + 1)
          .subarray(0, length);
      });
      const garbage = await fc.sample(fc.oneof(fc.uint8Array({ maxLength: 600 }), mutated), { seed: 1, numRuns: 1000 });
      for (let round = 0; round < 20; round++) {
        const vanishing = await within(() => Bun.udpSocket({ hostname: `${subnet}.11`, socket: { error() {} } }));
        for (const bytes of [...garbage.splice(0, 50), query(`gone${round}.test`), Buffer.alloc(9000)]) {
          vanishing.send(bytes, resolver.port, IPv4.host);
        }
        vanishing.close();
        expect(
          await burst(
            resolver.port,
            times(10, () => query("example.com")),
            10,
            IPv4,
          ),
        ).toHaveLength(10);
      }
      expect(resolver.logs.join("\n")).not.toMatch(/died|a query failed/);
    });

    test("IPv6 is served, and access is judged by the sender", async () => {
      const listen = `listen_addresses = ['${IPv4.host}:$PORT', '[${IPv6.host}]:$PORT']`;
      const allowed = `allowed_clients = ['${client6}', '${subnet}.8/30']`;
      await using resolver = await resolverWith(undefined, `${toml}\n${listen}\n${allowed}`);
      for (const tcp of overTcpToo ? [false, true] : [false]) {
        const ask = (options) => resolver.ask("example.com", "A", { tcp, ...options });
        expect((await ask(IPv6)).data).toEqual(["192.0.2.1"]);
        expect((await ask({ from: `${subnet}.11` })).data).toEqual(["192.0.2.1"]);
        expect(await ask({ from: `${subnet}.12` })).toMatchObject({ rcode: "REFUSED", answers: [], flag_ra: false });
      }
      const refusals = await burst(
        resolver.port,
        times(100, () => query("example.com")),
        100,
        IPv4,
      );
      expect(refusals.map((reply) => decode(reply).rcode)).toEqual(times(100, () => "REFUSED"));
      const answers = await burst(
        resolver.port,
        times(100, (n) => query(`${n % 50}.test`)),
        100,
        IPv6,
      );
      expect(answers.flatMap((reply) => decode(reply).data)).toHaveLength(100);
    });
  });

  test("a reply is never answered", async () => {
    await using resolver = await resolverWith();
    const reply = query("example.com").fill(0x81, 2, 3);
    const [first] = await burst(resolver.port, [reply, query("example.com", "AXFR")], 1, IPv4);
    expect(decode(first).rcode).toBe("REFUSED");
    expect(resolver.upstream.requests).toBeEmpty();
  });

  test("max_udp_size raises the limit", async () => {
    await using resolver = await resolverWith(({ name }) => ({ answers: texts(name, 12, 200) }), "max_udp_size = 4096");
    const reply = decode(
      await sendUdp(resolver.port, query("big.test", "TXT", { edns: { udpPayloadSize: 4096 } }), IPv4),
    );
    expect(reply.answers).toHaveLength(12);
  });

  test("past its share of max_clients, a client's misses fail at once while hits still flow", async () => {
    await using resolver = await resolverWith(undefined, "max_clients = 7");
    await resolver.ask("cached.test");
    const script = (resolver.upstream.script = gated());
    const waiting = Promise.all(times(5, (n) => resolver.ask(`slow${n}.test`)));
    await eventually(() => expect(resolver.upstream.requests).toHaveLength(6));
    expect(await resolver.ask("extra.test")).toMatchObject({
      rcode: "SERVFAIL",
      error: { text: expect.stringContaining("too many") },
    });
    expect((await resolver.ask("cached.test")).rcode).toBe("NOERROR");
    script.open();
    await waiting;
    expect((await resolver.ask("extra.test")).rcode).toBe("NOERROR");
  });
}
