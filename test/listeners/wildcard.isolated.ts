/** `wildcard.test.ts` runs this in an empty network namespace. Two links lead to a neighbour in another. */
import { afterAll, describe, expect, test } from "bun:test";
import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { networkInterfaces } from "node:os";
import { bindSocket } from "../../src/listeners/bind.ts";
import { libc } from "../../src/system/libc.ts";
import { Family, SocketType, encodeSockaddr } from "../../src/system/sockaddr.ts";
import { testCertificates } from "../support/certificates.ts";
import { ask, decode, query } from "../support/dns.ts";
import { sendDoh } from "../support/doh-client.ts";
import { BINARY, eventually, run, scratchFolder } from "../support/harness.ts";
import { mockUpstream, texts } from "../support/mock-upstream.ts";
import { configFor, resolverWith, startBinary } from "../support/resolver.ts";

if (Object.keys(networkInterfaces()).length > 0) throw new Error("this changes the network; run wildcard.test.ts");

const neighbour = Bun.spawn(["unshare", "-n", "sleep", "120"]);
afterAll(() => neighbour.kill());
await eventually(() =>
  expect(readlinkSync(`/proc/${neighbour.pid}/ns/net`)).not.toBe(readlinkSync("/proc/self/ns/net")),
);
const THERE = `nsenter -n -t ${neighbour.pid}`;

async function shell(script) {
  const { status, stdout, stderr } = await run(["bash", "-ec", script]);
  expect(status, `${script}\n${stdout}${stderr}`).toBe(0);
  return stdout;
}

// Both links have the same link-local addresses, so only the scope tells them apart.
await shell(`ip link set lo up
  for n in 1 2; do
    ip link add here$n type veth peer name there$n netns ${neighbour.pid}
    ip link set here$n addrgenmode none up; ${THERE} ip link set there$n addrgenmode none up
    ip addr add fe80::1/64 dev here$n nodad; ${THERE} ip addr add fe80::2/64 dev there$n nodad
    ip addr add fd00:$n::1/64 dev here$n nodad; ${THERE} ip addr add fd00:$n::2/64 dev there$n nodad
    ip addr add 10.0.$n.1/24 dev here$n; ${THERE} ip addr add 10.0.$n.2/24 dev there$n
  done
  ip addr add 10.0.1.53/24 dev here1; ip addr add fd00:1::53/64 dev here1 nodad preferred_lft 0
  ip route add local 10.9.0.0/16 dev lo; ${THERE} ip route add 10.9.0.0/16 via 10.0.1.1
  ip route add local fd00:9::/64 dev lo; ${THERE} ip route add fd00:9::/64 via fd00:2::1 dev there2
  ip addr add fd00:7::1/128 dev lo; ${THERE} ip route add fd00:7::1 via fd00:2::1 dev there2
  ip addr add 127.0.0.53/8 dev lo`);

const ADDRESS = "192.0.2.1\n";
const ANY = "listen_addresses = ['[::]:53']";
const dig = (words) => shell(`${THERE} dig +short +tries=1 +time=4 ${words}`);
const descriptors = (pid) => readdirSync(`/proc/${pid}/fd`).length;

function overDoq(host, { folder }) {
  const trust = `+tls-ca=${folder.path("ca.pem")} +tls-hostname=dns.test`;
  const kdig = `${THERE} kdig +short +time=1 +retry=0 ${trust} +quic @${host} a.test`;
  return eventually(async () => expect(await shell(kdig)).toBe(ADDRESS));
}

describe.each(["udp_batching = true", "udp_batching = false"])("%s", (batching) => {
  test.each([
    ["a second IPv4 address", "@10.0.1.53"],
    ["a second IPv6 address", "@fd00:1::53"],
    ["an IPv4 address that is local by a route", "@10.9.8.7"],
    ["an IPv6 address that is local by a route", "@fd00:9::7"],
    ["a link-local address on the first link", "@fe80::1%there1"],
    ["a link-local address on the second link", "@fe80::1%there2"],
    ["a global address, by a link-local client on the first link", "-b fe80::2%there1 @fd00:1::1"],
    ["a global address, by a link-local client on the second link", "-b fe80::2%there2 @fd00:2::1"],
    ["an address of another interface, by a link-local client", "-b fe80::2%there2 @fd00:7::1"],
    ["an address that is local by a route, by a link-local client", "-b fe80::2%there2 @fd00:9::7"],
  ])("a miss and a hit are answered at %s", async (_, words) => {
    await using resolver = await resolverWith(undefined, `${ANY}\n${batching}`);
    const kdig = `${THERE} kdig +short +retry=0 +time=4 ${words} a.test`;
    expect(await shell(`${kdig}; ${kdig}`)).toBe(ADDRESS + ADDRESS);
    expect(resolver.upstream.requests).toHaveLength(1);
  });

  test("in a burst to many addresses, each reply comes from its query's", async () => {
    await using _ = await resolverWith(undefined, `${ANY}\n${batching}`);
    const sources = new Map();
    const data = (_socket, reply, _port, host) => void sources.set(decode(reply).id, host);
    const client = await Bun.udpSocket({ hostname: "127.0.0.1", socket: { data } });
    const asked = new Map();
    for (let round = 0; round < 5; round++) {
      for (let n = 0; n < 100; n++) {
        const message = query(`${n % 2 ? round : "again"}.${n}.test`);
        asked.set(message.readUInt16BE(0), `127.1.${round}.${n + 1}`);
        client.send(message, 53, `127.1.${round}.${n + 1}`);
      }
      await eventually(() => expect(sources).toEqual(asked));
    }
    client.close();
    // The worker's busy loop ends on a kernel timer, and gives no sign.
    await Bun.sleep(50);
    expect((await ask(53, "idle.test", "A", { host: "127.0.0.2", from: "127.0.0.1" })).rcode).toBe("NOERROR");
  });
});

test("a path's MTU fragments no reply", async () => {
  await using _ = await resolverWith(({ name }) => ({ answers: texts(name, 6, 195) }), `${ANY}\nmax_udp_size = 1400`);
  await shell("ip route add 10.0.1.2 dev here1 mtu 600; ip route add fd00:2::2 dev here2 mtu 1280");
  for (const server of ["10.0.1.1", "10.9.8.7", "fd00:2::1", "fd00:9::7"])
    expect(await dig(`+bufsize=1400 +ignore @${server} big.test TXT | wc -l`)).toBe("6\n");
  const [names, values] = readFileSync("/proc/net/snmp", "utf8")
    .split("\n", 2)
    .map((line) => line.split(" "));
  expect(values[names.indexOf("FragCreates")]).toBe("0");
  expect(readFileSync("/proc/net/snmp6", "utf8")).toMatch(/Ip6FragCreates\s+0\n/);
});

test("a replaced worker serves the same addresses", async () => {
  const { ca, cert, key } = testCertificates();
  const toml = `${ANY}\n[local_doq]\nlisten_addresses = ['[::]:853']\ncert_file = 'pair.pem'`;
  await using resolver = await resolverWith(undefined, toml, { files: { "pair.pem": cert + key, "ca.pem": ca } });
  await resolver.service.parts.pool.workers[0].kill();
  expect(await dig("@10.9.8.7 a.test")).toBe(ADDRESS);
  await overDoq("10.0.1.53", resolver);
});

function dualStackSocket() {
  const fd = libc.socket(Family.IPv6, SocketType.Udp, 0);
  libc.bind(fd, encodeSockaddr("::", new Uint8Array(16), 53), 28);
  return fd;
}

test.each([
  ["IPv4", () => bindSocket("udp", { host: "0.0.0.0", port: 53 }, { shared: false }), ["@10.0.1.53"]],
  ["dual-stack", dualStackSocket, ["@10.0.1.53", "@fd00:1::53", "@fe80::1%there2", "-b fd00:2::2 @fe80::1%there2"]],
])("an inherited %s wildcard replies from the address asked, even before the start", async (_, bind, servers) => {
  using upstream = await mockUpstream();
  using folder = scratchFolder({ "resolver.toml": configFor(53, "listen_addresses = []", [upstream]) });
  const fd = bind();
  const early = ask(53, "early.test", "A", { host: "127.0.0.2", from: "127.0.0.1" });
  await using resolver = Bun.spawn(["sh", "-c", `LISTEN_PID=$$ LISTEN_FDS=1 exec "$0"`, BINARY], {
    cwd: folder.root,
    stdio: ["ignore", "ignore", "ignore", fd],
  });
  libc.close(fd);
  expect((await early).data).toEqual(["192.0.2.1"]);
  for (const words of servers) expect(await shell(`${THERE} kdig +short +retry=0 ${words} a.test`)).toBe(ADDRESS);
  const before = descriptors(resolver.pid);
  for (let n = 0; n < 200; n++) await ask(53, "early.test");
  expect(descriptors(resolver.pid)).toBeLessThan(before + 5);
});

test("QUIC replies from the address that was asked, old or new, and after a takeover", async () => {
  const { ca, cert, key } = testCertificates();
  const listener = (table, port) => `[${table}]\nlisten_addresses = ['[::]:${port}']\ncert_file = 'pair.pem'\n`;
  const toml = `${ANY}\nworkers = 2\n${listener("local_doq", 853)}${listener("local_doh", 443)}http3 = true`;
  // An address that is still being checked for duplicates cannot be bound, and must not stop the start.
  await shell("ip addr add fd00:1::54/64 dev here1 preferred_lft 0");
  using upstream = await mockUpstream();
  await using resolver = await startBinary(toml, [upstream], { files: { "pair.pem": cert + key, "ca.pem": ca } });
  // The client's packets to these addresses come from 127.0.0.1, which is where a wildcard socket would reply from.
  const overHttp3 = (host) =>
    eventually(async () => {
      const reply = await sendDoh(443, query("a.test"), {
        host,
        protocol: "http3",
        serverName: "dns.test",
        wait: 2000,
      });
      expect(decode(reply).data).toEqual(["192.0.2.1"]);
    });
  await overHttp3("127.0.0.53");
  for (const host of ["10.0.1.1", "10.0.1.53", "fd00:1::53", "fd00:1::54", "fe80::1%there1"])
    await overDoq(host, resolver);
  await shell("ip addr add 10.0.1.55/24 dev here1; ip addr add 127.0.0.55/8 dev lo");
  await overDoq("10.0.1.55", resolver);
  await overHttp3("127.0.0.55");

  resolver.child.kill("SIGUSR2");
  await resolver.child.exited;
  const successor = Number(await shell("pgrep -n -x resolver"));
  try {
    await overDoq("10.0.1.53", resolver);
    await overHttp3("127.0.0.53");
    expect(await dig("@10.9.8.7 a.test")).toBe(ADDRESS);
  } finally {
    process.kill(successor);
  }
});
