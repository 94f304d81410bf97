/** Veth pairs from this network namespace, where the resolver runs, to namespaces that hold its clients. */
import { dlopen } from "bun:ffi";
import { expect } from "bun:test";
import { closeSync, openSync, readFileSync, readlinkSync } from "node:fs";
import { networkInterfaces } from "node:os";
import { checked, libc } from "../../src/system/libc.ts";
import { eventually, run } from "../support/harness.ts";

if (Object.keys(networkInterfaces()).length > 0) throw new Error("this changes the network; run xdp.test.ts");

const { setns, recv } = dlopen("libc.so.6", {
  setns: { args: ["i32", "i32"], returns: "i32" },
  recv: { args: ["i32", "ptr", "usize", "i32"], returns: "i32" },
}).symbols;
const HOME = openSync("/proc/self/ns/net", "r");

export async function shell(script) {
  const { status, stdout, stderr } = await run(["bash", "-ec", script]);
  expect(status, `${script}\n${stdout}${stderr}`).toBe(0);
  return stdout;
}

await shell("ip link set lo up");

export function kernelCount(protocol, name) {
  const lines = readFileSync("/proc/net/snmp", "utf8").match(new RegExp(`^${protocol}: .*`, "gm"));
  const [names, values] = lines.map((line) => line.split(" "));
  const IPv6 = new RegExp(`^${protocol}6${name}\\s+(\\d+)`, "m").exec(readFileSync("/proc/net/snmp6", "utf8"));
  return Number(values[names.indexOf(name)]) + Number(IPv6[1]);
}

/** How many datagrams the kernel's UDP has handed to sockets here, and taken from them. */
export const socketCounts = () => ({
  received: kernelCount("Udp", "InDatagrams"),
  sent: kernelCount("Udp", "OutDatagrams"),
});

/** The same, during `action`. */
export async function bySocket(action) {
  const before = socketCounts();
  await action();
  const after = socketCounts();
  return { received: after.received - before.received, sent: after.sent - before.sent };
}

/** Every frame that the kernel sees on an interface of the current namespace. That is after XDP has had its turn. */
export function packetSocket(name) {
  const [AF_PACKET, SOCK_RAW, SOCK_NONBLOCK, SOCK_CLOEXEC, ETH_P_ALL] = [17, 3, 0x800, 0x80000, 3];
  const [SOL_SOCKET, SO_RCVBUFFORCE] = [1, 33];
  const fd = checked(libc.socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const address = Buffer.alloc(20);
  address.writeUInt16LE(AF_PACKET, 0);
  address.writeUInt16BE(ETH_P_ALL, 2);
  address.writeUInt32LE(libc.if_nametoindex(Buffer.from(`${name}\0`)), 4);
  checked(libc.setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, Int32Array.of(1 << 23), 4));
  checked(libc.bind(fd, address, address.length));
  const buffer = Buffer.alloc(1 << 16);
  const frames = [];
  return {
    send: (frame) => checked(libc.sendto(fd, frame, frame.length, 0, null, 0)),
    frames() {
      for (let length; (length = recv(fd, buffer, buffer.length, 0)) > 0;)
        frames.push(Buffer.from(buffer.subarray(0, length)));
      return frames;
    },
    [Symbol.dispose]: () => void libc.close(fd),
  };
}

/** `veth<number>` has the addresses that end in 1. The client's end, `eth0`, has those that end in 2, 11 and 12. */
export async function makeLink(number, { queues = 1, mtu = 1500 } = {}) {
  const holder = Bun.spawn(["unshare", "-n", "sleep", "300"]);
  const namespace = `/proc/${holder.pid}/ns/net`;
  await eventually(() => expect(readlinkSync(namespace)).not.toBe(readlinkSync("/proc/self/ns/net")));
  const away = openSync(namespace, "r");
  const there = `nsenter -n -t ${holder.pid}`;
  const [name, subnet, prefix] = [`veth${number}`, `10.0.${number}`, `fd00:${number + 1}:`];
  const [serverMac, clientMac] = [1, 2].map((end) => `02:00:00:00:0${number}:0${end}`);
  const shape = `mtu ${mtu} numrxqueues ${queues} numtxqueues ${queues}`;
  // A veth leaves checksums unfinished unless told otherwise. From a wire they arrive whole.
  await shell(`ip link add ${name} address ${serverMac} ${shape} type veth peer name eth0 address ${clientMac} ${shape} netns ${holder.pid}
    echo 1 > /proc/sys/net/ipv6/conf/${name}/keep_addr_on_down
    ip link set ${name} addrgenmode none up; ${there} ip link set eth0 addrgenmode none up
    ip addr add ${subnet}.1/24 brd + dev ${name}
    for host in 2 11 12; do ${there} ip addr add ${subnet}.$host/24 dev eth0; done
    for net in ${prefix} fe80:; do ip addr add $net:1/64 dev ${name} nodad; ${there} ip addr add $net:2/64 dev eth0 nodad; done
    ${there} ethtool -K eth0 tx off`);
  const isUp = async (command) => expect(await shell(command)).toContain("state UP");
  await eventually(() => Promise.all([isUp(`ip link show ${name}`), isUp(`${there} ip link show eth0`)]));

  /** Sockets that `make` opens before it returns belong to the client. */
  function within(make) {
    checked(setns(away, 0));
    try {
      return make();
    } finally {
      checked(setns(HOME, 0));
    }
  }
  return {
    name,
    subnet,
    server6: `${prefix}:1`,
    client6: `${prefix}:2`,
    serverMac,
    clientMac,
    there,
    within,
    IPv4: { host: `${subnet}.1`, within },
    IPv6: { host: `${prefix}:1`, within },
    hasProgram: async () => (await shell(`ip link show ${name}`)).includes("prog/xdp"),
    async [Symbol.asyncDispose]() {
      await shell(`ip link del ${name}`);
      closeSync(away);
      holder.kill();
    },
  };
}
