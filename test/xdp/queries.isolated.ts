/** `xdp.test.ts` runs this. Ordinary clients ask, and the kernel's counters tell which way their datagrams went. */
import { afterAll, describe, expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { udpCases } from "../listeners/udp-cases.ts";
import { ask, burst, decode, query, times } from "../support/dns.ts";
import { eventually, freePort } from "../support/harness.ts";
import { gated, texts } from "../support/mock-upstream.ts";
import { bySocket, kernelCount, makeLink, shell, socketCounts } from "./link.ts";
import { ANSWER, inProcess, NO_SOCKET, untilCounted } from "./server.ts";

const link = await makeLink(0);
afterAll(() => link[Symbol.asyncDispose]());
const ANY = "listen_addresses = ['0.0.0.0:$PORT', '[::]:$PORT']";

describe("as over a socket", () => {
  /** The frames that have come, and the datagrams that reached a socket though they came whole. */
  function counts() {
    const frames = Number(/veth0:\s*\d+\s+(\d+)/.exec(readFileSync("/proc/net/dev", "utf8"))[1]);
    return { frames, strays: socketCounts().received - kernelCount("Ip", "ReasmOKs") };
  }
  async function resolverWith(script = undefined, toml = "") {
    const server = await inProcess(link, toml, { script });
    const before = counts();
    return {
      ...server,
      async [Symbol.asyncDispose]() {
        const after = counts();
        await server[Symbol.asyncDispose]();
        // One checksum in 65,535 looks unfinished by chance.
        expect(after.strays - before.strays).toBeLessThanOrEqual((after.frames - before.frames) / 50);
      },
    };
  }
  udpCases({ ...link, resolverWith });
});

test.each([
  ["its own addresses", `listen_addresses = ['10.0.0.1:$PORT', '[fd00:1::1]:$PORT', '[fe80::1%veth0]:$PORT']`],
  ["wildcards", ANY],
])("on %s, kdig has a miss answered by the socket, and a hit by the ring", async (_, listen) => {
  await using server = await inProcess(link, listen);
  for (const [n, words] of ["@10.0.0.1", "@fd00:1::1", "@fe80::1%eth0", "-b fe80::2%eth0 @fd00:1::1"].entries()) {
    const kdig = `${link.there} kdig +short +retry=0 +time=8 -p ${server.port} ${words} ${n}.test`;
    const answered = async () => expect(await shell(kdig)).toBe("192.0.2.1\n");
    expect(await bySocket(answered), words).toEqual({ received: 0, sent: 1 });
    expect(await bySocket(answered), words).toEqual(NO_SOCKET);
  }
  expect(server.upstream.requests).toHaveLength(4);
});

test("a wildcard follows the host's addresses, and each reply comes from the one asked", async () => {
  await using server = await inProcess(link, ANY);
  await shell("ip addr add 10.0.0.53/24 dev veth0; ip addr add fd00:1::53/64 dev veth0 nodad preferred_lft 0");
  for (const host of ["10.0.0.53", "fd00:1::53"]) {
    await server.untilOnXdp({ host });
    expect((await server.ask(`${host.length}.test`, "A", { host })).data).toEqual(ANSWER);
  }
  // The client still knows our MAC address for it, so its frames keep coming.
  await shell("ip addr del 10.0.0.53/24 dev veth0; ip addr del fd00:1::53/64 dev veth0");
  await eventually(async () => {
    await expect(server.ask("localhost", "A", { host: "10.0.0.53", wait: 200 })).rejects.toThrow();
  });
  await server.untilOnXdp();
});

test("TCP, and clients on the host itself, are served as before", async () => {
  await using server = await inProcess(link, ANY);
  expect(await shell(`${link.there} kdig +short +tcp -p ${server.port} @10.0.0.1 a.test`)).toBe("192.0.2.1\n");
  for (const host of ["127.0.0.1", "10.0.0.1"])
    expect((await ask(server.port, "a.test", "A", { host })).data).toEqual(ANSWER);
});

test("a query whose checksum was left to the hardware is answered by the socket", async () => {
  await using other = await makeLink(1);
  await using server = await inProcess(other);
  await shell(`${other.there} ethtool -K eth0 tx on`);
  for (const family of [other.IPv4, other.IPv6])
    expect(await bySocket(() => server.askAround(family))).toEqual({ received: 24, sent: 24 });
});

test.each([
  ["driver", { queues: 4 }, 2, /XDP on veth1: driver mode, copying, 4 queues/],
  ["driver", { queues: 2 }, 3, /XDP on veth1: driver mode, copying, 2 queues/],
  ["generic", { mtu: 65_000 }, 1, /XDP on veth1: generic mode, copying, 1 queue\b/],
  ["generic", { mtu: 65_000, queues: 3 }, 2, /XDP on veth1: generic mode, copying, 3 queues/],
])("in %s mode with %j and %d workers, every queue is served", async (_, shape, workers, line) => {
  await using other = await makeLink(1, shape);
  await using server = await inProcess(other, `workers = ${workers}`);
  await server.logged(line);
  let names = 0;
  for (const family of [other.IPv4, other.IPv6]) {
    await untilCounted(() => Promise.all(times(24, () => server.ask(`${names++}.test`, "A", family))), {
      received: 0,
      sent: 24,
    });
    await server.untilOnXdp(family);
  }
});

test("two interfaces are served at once, and a third is left to the sockets", async () => {
  await using second = await makeLink(1, { queues: 2 });
  await using third = await makeLink(2);
  await using server = await inProcess(link, `${ANY}\nworkers = 2\n[xdp]\ninterfaces = ['veth0', 'veth1']`);
  for (const family of [link.IPv4, link.IPv6, second.IPv4, second.IPv6]) await server.untilOnXdp(family);
  // Both links have the same link-local addresses, so only the scope tells them apart.
  for (const { there, name } of [link, second])
    expect(await shell(`${there} kdig +short +retry=0 +time=8 -p ${server.port} @fe80::1%eth0 ${name}.test`)).toBe(
      "192.0.2.1\n",
    );
  expect((await bySocket(() => server.askAround(third.IPv4))).received).toBe(24);
  expect(await third.hasProgram()).toBe(false);
});

test("without [xdp] nothing is attached", async () => {
  await using server = await inProcess(link, "# [xdp]");
  expect(await link.hasProgram()).toBe(false);
  expect(await bySocket(() => server.askAround())).toEqual({ received: 24, sent: 24 });
  expect(server.logs.join("\n")).not.toContain("XDP");
});

test("late replies reach their own clients, after their frames have been used again", async () => {
  const script = gated();
  await using server = await inProcess(link, "timeout = 30000", { script });
  const late = Promise.all(
    times(20, (n) => server.ask(`${n}.test`, "A", { ...(n % 2 ? link.IPv4 : link.IPv6), wait: 30_000 })),
  );
  await eventually(() => expect(server.upstream.requests).toHaveLength(20));
  await server.reuseEveryFrame();
  script.open();
  expect((await late).map(({ answers }) => answers[0].name)).toEqual(times(20, (n) => `${n}.test`));
});

describe("the MTU", () => {
  /** The name's first label is the size of its reply. */
  function script({ name }) {
    const OVERHEAD = 12 + (name.length + 6) + 11;
    const records = texts(name, 10, 100);
    const spare = parseInt(name) - OVERHEAD - 10 * 113;
    records.forEach((record, n) => (record.data += "x".repeat(Math.floor((spare + n) / 10))));
    return { answers: records };
  }
  const sized = (server, size, family) => async () => {
    const reply = await server.ask(`${size}.test`, "TXT", { ...family, edns: { udpPayloadSize: 4096 } });
    expect(reply.bytes).toHaveLength(size);
  };

  test.each([1500, 1400])("of %d bounds what leaves by the ring, to the byte", async (mtu) => {
    await using other = await makeLink(1, { mtu });
    await using server = await inProcess(other, "max_udp_size = 4096", { script });
    for (const family of [other.IPv4, other.IPv6]) {
      const most = mtu - (family === other.IPv4 ? 28 : 48);
      for (const [size, sent] of [
        [most - 1, 0],
        [most, 0],
        [most + 1, 1],
        [2600, 1],
      ]) {
        await sized(server, size, family)();
        expect(await bySocket(sized(server, size, family))).toEqual({ received: 0, sent });
      }
    }
  });

  test("is followed when it shrinks", async () => {
    await using other = await makeLink(1);
    await using server = await inProcess(other, "max_udp_size = 4096", { script });
    await sized(server, 1400, other.IPv4)();
    await shell("ip link set veth1 mtu 1300");
    await eventually(async () => {
      const asked = () => server.ask("1400.test", "TXT", { edns: { udpPayloadSize: 4096 }, wait: 300 });
      expect(await bySocket(asked)).toEqual({ received: 0, sent: 1 });
    });
  });

  test("of the other end may drop replies, which holds up none behind them", async () => {
    await using other = await makeLink(1);
    await using server = await inProcess(other, "max_udp_size = 4096", { script });
    await sized(server, 1400, other.IPv4)();
    await shell(`${other.there} ip link set eth0 mtu 1280`);
    const tooLarge = times(60, () => query("1400.test", "TXT", { edns: { udpPayloadSize: 4096 } }));
    for (let round = 0; round < 5; round++)
      expect(await burst(server.port, [...tooLarge, query("localhost")], 1, other.IPv4)).toHaveLength(1);
  });

  test("may exceed a frame: large queries and replies still get through", async () => {
    await using other = await makeLink(1, { mtu: 3400 });
    await using server = await inProcess(other, "max_udp_size = 4096", { script });
    for (const size of [1700, 2000, 2100, 2600, 2600]) await sized(server, size, other.IPv4)();
    for (const size of [1500, 1700, 1800, 2000, 3000]) {
      const padded = { edns: { options: [{ code: 12, data: Buffer.alloc(size) }] } };
      expect((await server.ask("localhost", "A", padded)).data).toEqual(["127.0.0.1"]);
    }
  });
});

describe("policy", () => {
  test("the rate limit is by sender, and a valid cookie has its own allowance", async () => {
    await using server = await inProcess(link, "[rate_limit]\nqps = 1\nburst = 5\nslip = 1");
    const withCookie = (data) => ({ edns: { options: [{ code: 10, data }] } });
    async function expectBurst(how) {
      const start = performance.now();
      const replies = await Promise.all(times(30, () => server.ask("localhost", "A", how)));
      const most = 5 + Math.ceil((performance.now() - start) / 1000);
      expect(replies.filter((reply) => reply.answers.length > 0).length).toBeWithin(5, most + 1);
    }
    const counts = await bySocket(async () => {
      const cookie = (await server.ask("localhost", "A", withCookie(Buffer.alloc(8, 1)))).opt.options[0].data;
      server.clock.advance(100);
      for (const how of [{}, withCookie(cookie), { from: "10.0.0.11" }, link.IPv6]) await expectBurst(how);
    });
    expect(counts.received).toBeLessThan(3);
  });

  test("answers, log lines and metrics are those of a socket", async () => {
    const admin = await freePort();
    const toml = `denied_clients = ['10.0.0.12']
      [lists.games]\nrules = ['games.test']
      [clients.children]\nmatch = ['10.0.0.11', 'fd00:1::2']\nlists = ['games']
      [clients.adults]\nmatch = ['10.0.0.2']\nlists = []
      [query_log]\nfile = 'q'
      [admin]\nlisten_address = '127.0.0.1:${admin}'`;
    async function observe(table) {
      await using server = await inProcess(link, `${toml}\n${table}`);
      const replies = [];
      const { received } = await bySocket(async () => {
        for (const how of [{}, { from: "10.0.0.11" }, { from: "10.0.0.12" }, link.IPv6])
          for (const name of ["Games.test", "a.test", "localhost"]) {
            const { rcode, flags, data, error, questions } = await server.ask(name, "A", how);
            replies.push({ rcode, flags, data, error, questions });
          }
      });
      await server.ask("last.test");
      const lines = await eventually(() => {
        const text = readFileSync(server.folder.path("q"), "utf8");
        expect(text).toContain("last.test");
        return text.replaceAll(/^\[.*?\]|\d+ms/gm, "").split("\n");
      });
      const metrics = (await (await fetch(`http://127.0.0.1:${admin}/metrics`)).text()).match(/^resolver_queries.*/gm);
      return { received, replies, lines, metrics };
    }
    const [plain, direct] = [await observe("# [xdp]"), await observe("")];
    expect(plain.received).toBe(12);
    expect(direct).toEqual({ ...plain, received: 0 });
    expect(direct.replies[0].data).toEqual(ANSWER);
    expect(direct.replies[3].data).not.toEqual(ANSWER);
    expect(direct.metrics).toContain('resolver_queries_by_protocol_total{protocol="udp"} 13');
  });

  test("a proxy's header names the client", async () => {
    await using server = await inProcess(link, "proxy_protocol_from = ['10.0.0.2']\nallowed_clients = ['10.7.7.7']");
    const header = Buffer.from("0d0a0d0a000d0a515549540a2112000c0a0707070a00000112340035", "hex");
    const messages = [Buffer.concat([header, query("localhost")]), query("localhost")];
    await untilCounted(async () => {
      const replies = await burst(server.port, messages, 2, link.IPv4);
      expect(replies.map((reply) => decode(reply).rcode)).toEqual(["NOERROR", "REFUSED"]);
    }, NO_SOCKET);
  });
});
