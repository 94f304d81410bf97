/** `network.test.ts` runs this in an empty network namespace. Two hosts, each on a link, get leases from dnsmasq. */
import { afterAll, expect, test } from "bun:test";
import { readlinkSync } from "node:fs";
import { networkInterfaces } from "node:os";
import { eventually, run, scratchFolder } from "../support/harness.ts";
import { mockUpstream } from "../support/mock-upstream.ts";
import { startBinary } from "../support/resolver.ts";

if (Object.keys(networkInterfaces()).length > 0) throw new Error("this changes the network; run network.test.ts");

async function shell(script) {
  const { status, stdout, stderr } = await run(["bash", "-ec", script]);
  expect(status, `${script}\n${stdout}${stderr}`).toBe(0);
  return stdout;
}

const folder = scratchFolder({ configure: '#!/bin/sh\n[ "$1" != bound ] || ip addr replace "$ip/24" dev eth0\n' });
await shell(`ip link set lo up; chmod +x ${folder.path("configure")}`);

/** It knows our MAC address for good, so nothing that it sends announces a new address before its first query. */
async function hostOn(link) {
  const holder = Bun.spawn(["unshare", "-n", "sleep", "120"]);
  afterAll(() => holder.kill());
  await eventually(() =>
    expect(readlinkSync(`/proc/${holder.pid}/ns/net`)).not.toBe(readlinkSync("/proc/self/ns/net")),
  );
  const there = `nsenter -n -t ${holder.pid}`;
  const [ours, mac] = [`02:00:00:00:0${link}:01`, `02:00:00:00:0${link}:02`];
  await shell(`ip link add lan${link} address ${ours} type veth peer name eth0 address ${mac} netns ${holder.pid}
    ip link set lan${link} addrgenmode none up; ${there} ip link set eth0 addrgenmode none up
    ip addr add 10.0.${link}.1/24 dev lan${link}
    for address in fd00:${link}::1 fe80::1; do
      ip addr add $address/64 dev lan${link} nodad; ${there} ip neigh add $address lladdr ${ours} dev eth0
    done`);
  const dig = (words) => shell(`${there} dig -p 5300 +tries=1 +time=4 ${words}`);
  return {
    mac,
    there,
    dig,
    lease: (name) => shell(`${there} busybox udhcpc -fqn -i eth0 -x hostname:${name} -s ${folder.path("configure")}`),
    isBlocked: async (server = `10.0.${link}.1`) => (await dig(`@${server} games.example.com`)).includes("REFUSED"),
    async moveTo(address) {
      await shell(`${there} ip -6 addr flush dev eth0; ${there} ip addr add ${address}/64 dev eth0 nodad
        for ours in fd00:${link}::1 fe80::1; do ${there} ip neigh replace $ours lladdr ${ours} dev eth0; done`);
      expect(await shell(`ip neigh show ${address}`)).toBe("");
    },
  };
}

const [tablet, laptop] = [await hostOn(1), await hostOn(2)];
const dnsmasq = Bun.spawn(
  [
    ..."dnsmasq --no-daemon --conf-file=/dev/null --port=0 --no-ping".split(" "),
    ...[1, 2].map((link) => `--dhcp-range=10.0.${link}.50,10.0.${link}.50`),
    `--dhcp-leasefile=${folder.path("leases")}`,
  ],
  { stderr: "ignore" },
);
const upstream = await mockUpstream();
afterAll(() => {
  dnsmasq.kill();
  upstream.close();
  folder[Symbol.dispose]();
});

/** With no capability, as under the shipped unit. */
const start = (device, more = "") =>
  startBinary(
    `listen_addresses = ['[::]:5300']
    workers = 2
    blocked_query_response = 'refused'
    ${more}
    [lists.games]
    rules = ['games.example.com']
    [clients.default]
    lists = []
    [clients.kids]
    devices = ['${device}']`,
    [upstream],
    { wrap: (command) => ["setpriv", "--bounding-set=-all", "--inh-caps=-all", ...command] },
  );
const LEASES = `[devices]\nlease_files = ['${folder.path("leases")}']\ndomain = 'home.arpa'`;

test("a lease name holds from the first query on, over IPv4 and from each new IPv6 address", async () => {
  await using _ = await start("tablet", LEASES);
  await Promise.all([tablet.lease("Tablet"), laptop.lease("laptop")]);
  expect([await tablet.isBlocked(), await laptop.isBlocked()]).toEqual([true, false]);
  for (const host of ["a", "b", "c"]) {
    await Promise.all([tablet.moveTo(`fd00:1::${host}`), laptop.moveTo(`fd00:2::${host}`)]);
    expect([await tablet.isBlocked("fd00:1::1"), await laptop.isBlocked("fd00:2::1")]).toEqual([true, false]);
  }
  expect(await laptop.dig("@10.0.2.1 +short tablet.home.arpa")).toBe("10.0.1.50\n");
  expect(await laptop.dig("@10.0.2.1 +short -x 10.0.1.50")).toBe("tablet.home.arpa.\n");
});

test("a MAC address needs no lease file, and holds over TCP and from a link-local address", async () => {
  await using _ = await start(tablet.mac);
  await tablet.moveTo("fd00:1::d");
  expect(await tablet.isBlocked("fd00:1::1 +tcp")).toBe(true);
  await Promise.all([tablet.moveTo("fe80::a"), laptop.moveTo("fe80::b")]);
  expect([await tablet.isBlocked("fe80::1%eth0"), await laptop.isBlocked("fe80::1%eth0")]).toEqual([true, false]);
});

test("a device that does not tell its MAC address is served by its address", async () => {
  await using _ = await start(tablet.mac);
  await tablet.moveTo("fd00:1::e");
  await shell("ip link set lan1 arp off");
  await run(["bash", "-c", `${tablet.there} dig -p 5300 +tries=1 +time=1 @fd00:1::1 silent.example.com`]);
  await shell("ip link set lan1 arp on");
  await eventually(() => expect(upstream.requests.map(({ name }) => name)).toContain("silent.example.com"));
});

test("a device that changes its name leaves the group", async () => {
  await using _ = await start("tablet", LEASES);
  await tablet.moveTo("fd00:1::f");
  expect(await tablet.isBlocked("fd00:1::1")).toBe(true);
  await tablet.lease("other");
  await eventually(async () => expect(await tablet.isBlocked("fd00:1::1")).toBe(false));
  expect(await laptop.dig("@10.0.2.1 +short other.home.arpa")).toBe("10.0.1.50\n");
});
