/**
 * A veth pair between a server and its load, over which packets arrive one by one, as from a network card. The server's
 * end is in this program's network namespace, which `scripts/bench` made. The load's end has a namespace of its own.
 */
import { readdirSync, readFileSync } from "node:fs";
import { networkInterfaces } from "node:os";
import type { Cores } from "./machine.ts";
import { outputOf, track } from "./processes.ts";

export interface Link extends AsyncDisposable {
  /** The server's end, and its address. */
  device: string;
  address: string;
  /** The first two bytes of every client's address. */
  clients: string;
  /** The kernel thread that does the server's receive work. */
  receiver: number;
  /** Makes a load tool's command run at the load's end. */
  atLoadEnd(command: string[]): string[];
}

/** tools/load.h has this name too, and derives the same addresses from a link's number. */
const LOAD_END = "bench-load";
const MAX_LINKS = 255;
let links = 0;

/** Only a fresh sysfs shows the devices of the namespace. */
const writeSysfs = (file: string, value: string): string =>
  `unshare --mount sh -ec 'mount -t sysfs sysfs /sys; echo ${value} > /sys/class/net/${file}'`;

/** In groups of 32 bits. See cpuset(7). */
const maskOf = (core: number): string => (2 ** (core % 32)).toString(16) + ",00000000".repeat(core >> 5);

function receiverOf(device: string): number {
  for (const pid of readdirSync("/proc").map(Number).filter(Number.isInteger)) {
    try {
      if (readFileSync(`/proc/${pid}/comm`, "utf8").startsWith(`napi/${device}-`)) return pid;
    } catch {
      // That process has ended.
    }
  }
  throw new Error(`no napi thread is to be seen for ${device}; a container needs the host's process ids (--pid=host)`);
}

export async function makeLink(cores: Cores): Promise<Link> {
  if (links === 0 && Object.keys(networkInterfaces()).some((name) => name !== "lo"))
    throw new Error("veth needs a network namespace of its own; run it through scripts/bench, as root");
  const number = ++links;
  if (number > MAX_LINKS) throw new Error(`one run can have ${MAX_LINKS} servers on veth`);
  // Thread names are seen across namespaces, so the device's must differ from those of other runs.
  const device = `b${process.pid.toString(36)}_${number.toString(36)}`;
  const [address, gateway, clients] = [`10.0.${number}.1`, `10.0.${number}.2`, `10.${number}`];

  // The namespace, and with it the pair, lasts until this input closes.
  const namespace = track(Bun.spawn(["unshare", "--net", "sh", "-c", "echo; exec cat"], { stdin: "pipe" }));
  if ((await namespace.stdout.getReader().read()).done) throw new Error("veth needs root, to make network namespaces");
  const enter = ["nsenter", "--target", String(namespace.pid), "--net"];

  const queues = "numrxqueues 1 numtxqueues 1";
  const serverEnd = `
    ip link add ${device} ${queues} type veth peer name ${LOAD_END} ${queues} netns ${namespace.pid}
    ip address add ${address}/30 dev ${device}
    ip link set ${device} up
    ip route add ${clients}.0.0/16 via ${gateway}
    ethtool -K ${device} gro on
    ${writeSysfs(`${device}/threaded`, "1")}`;
  // With segmentation offload, a socket would get a whole burst for the price of one packet. With checksum offload,
  // frames would arrive unfinished, as from no wire. Without RPS, the server would do the load's receive work.
  const loadEnd = `
    ip link set lo up
    ip address add ${gateway}/30 dev ${LOAD_END}
    ip link set ${LOAD_END} up
    ip route add local ${clients}.0.0/16 dev ${LOAD_END}
    ethtool -K ${LOAD_END} tx-udp-segmentation off tso off gso off tx off
    ${writeSysfs(`${LOAD_END}/queues/rx-0/rps_cpus`, maskOf(cores.load))}`;
  await outputOf(["sh", "-ec", serverEnd]);
  await outputOf([...enter, "sh", "-ec", loadEnd]);
  const receiver = receiverOf(device);
  await outputOf(["taskset", "--cpu-list", "--pid", String(cores.server), String(receiver)]);

  return {
    device,
    address,
    clients,
    receiver,
    atLoadEnd: (command) => [...enter, "env", `BENCH_LINK=${number}`, `BENCH_RECEIVER=${receiver}`, ...command],
    async [Symbol.asyncDispose]() {
      namespace.kill("SIGKILL");
      await namespace.exited;
    },
  };
}

/** How many frames the server's end has handed to an XDP socket, and how many it has handed to anyone. */
export async function framesAt({ device }: Link): Promise<{ byXdp: number; delivered: number }> {
  const statistics = await outputOf(["ethtool", "--statistics", device]);
  const count = (name: string): number => Number(new RegExp(`rx_queue_0_${name}: (\\d+)`).exec(statistics)?.[1]);
  return { byXdp: count("xdp_redirect"), delivered: count("xdp_packets") - count("drops") };
}
