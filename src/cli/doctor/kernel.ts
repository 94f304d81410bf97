/** The kernel settings that bear on DNS. docs/guides/tuning.md says how much is known about each. */
import type { Host } from "../../system/host.ts";
import { type CheckResult, type Finding, ok, unreadable } from "./finding.ts";

/** What a UDP listener asks for. The kernel silently grants no more than its maximum. */
const WANTED_BUFFER_BYTES = 4 << 20;
const CONNTRACK_NEARLY_FULL = 0.8;
const CORE = "proc/sys/net/core";

const CHECKS: Record<string, (host: Host) => CheckResult> = {
  "socket buffers": socketBuffers,
  "UDP drops": udpDrops,
  conntrack,
  "busy polling": busyPolling,
  "queue discipline": queueDiscipline,
  "CPU governor": governor,
  "huge pages": hugePages,
};

export function checkKernel(host: Host): Finding[] {
  return Object.entries(CHECKS).map(([check, run]) => ({ check, ...run(host) }));
}

function socketBuffers(host: Host): CheckResult {
  const limits = ["rmem_max", "wmem_max"].map((name) => ({ name, bytes: host.number(`${CORE}/${name}`) ?? NaN }));
  const missing = limits.find(({ bytes }) => Number.isNaN(bytes));
  if (missing !== undefined) return unreadable(`${CORE}/${missing.name}`);
  const detail = limits.map(({ name, bytes }) => `${name} is ${bytes}`).join(", ");
  const small = limits.filter(({ bytes }) => bytes < WANTED_BUFFER_BYTES);
  if (small.length === 0) return ok(detail);
  const fix = `sysctl -w ${small.map(({ name }) => `net.core.${name}=${WANTED_BUFFER_BYTES}`).join(" ")}`;
  return { status: "warning", detail: `${detail}; a listener asks for ${WANTED_BUFFER_BYTES}`, fix };
}

function udpDrops(host: Host): CheckResult {
  const [names, values] = host.table("proc/net/snmp")?.filter(([protocol]) => protocol === "Udp:") ?? [];
  if (values === undefined) return unreadable("proc/net/snmp");
  const ipv6 = host.table("proc/net/snmp6") ?? [];
  const count = (name: string): number =>
    Number(values[names.indexOf(name)] ?? 0) + Number(ipv6.find(([key]) => key === `Udp6${name}`)?.[1] ?? 0);
  const [incoming, outgoing] = [count("RcvbufErrors"), count("SndbufErrors")];
  if (incoming + outgoing === 0) return ok("none since boot");
  return {
    status: "warning",
    detail: `full buffers have dropped ${incoming} incoming and ${outgoing} outgoing datagrams since boot, over all programs`,
    fix: "if the count grows, raise net.core.rmem_max and wmem_max, then `workers`; `ss -uanmp` shows whose they are",
  };
}

function conntrack(host: Host): CheckResult {
  const count = host.number("proc/sys/net/netfilter/nf_conntrack_count");
  const max = host.number("proc/sys/net/netfilter/nf_conntrack_max");
  if (count === undefined || max === undefined) return ok("not loaded");
  const usage = `${count} of ${max} entries are in use`;
  const fix =
    "unless port 53 is behind NAT or a stateful rule: iptables -t raw -A PREROUTING -p udp --dport 53 -j NOTRACK; " +
    "iptables -t raw -A OUTPUT -p udp --sport 53 -j NOTRACK";
  if (count >= max * CONNTRACK_NEARLY_FULL) {
    const detail = `${usage}, and a full table drops packets`;
    return { status: "problem", detail, fix: `sysctl -w net.netfilter.nf_conntrack_max=${max * 2}; and ${fix}` };
  }
  if (count === 0) return ok(usage);
  const entries = host.text("proc/net/nf_conntrack");
  if (entries === undefined) return { status: "unknown", detail: `${usage}; cannot read which are for DNS`, fix };
  const forDns = entries.match(/^.* dport=53 /gm)?.length ?? 0;
  return forDns === 0 ? ok(`${usage}, none for DNS`) : { status: "hint", detail: `${usage}, ${forDns} for DNS`, fix };
}

function busyPolling(host: Host): CheckResult {
  const microseconds = host.number(`${CORE}/busy_poll`);
  if (microseconds === undefined) return unreadable(`${CORE}/busy_poll`);
  if (microseconds > 0) return ok(`${microseconds} µs`);
  const fix = "sysctl -w net.core.busy_poll=50 net.core.busy_read=50";
  return { status: "hint", detail: "off; it may trade CPU time for lower latency", fix };
}

function queueDiscipline(host: Host): CheckResult {
  const name = host.text(`${CORE}/default_qdisc`);
  if (name === undefined) return unreadable(`${CORE}/default_qdisc`);
  if (name === "pfifo_fast" || name === "noqueue") return ok(`the default is ${name}`);
  const detail = `the default is ${name}; a host that only serves DNS may do with a simpler one`;
  return { status: "hint", detail, fix: "sysctl -w net.core.default_qdisc=pfifo_fast" };
}

function governor(host: Host): CheckResult {
  const folder = "sys/devices/system/cpu/cpufreq";
  const names = new Set(host.list(folder).flatMap((policy) => host.text(`${folder}/${policy}/scaling_governor`) ?? []));
  if (names.size === 0) return { status: "unknown", detail: "none is exposed, as in most virtual machines" };
  const detail = [...names].toSorted().join(", ");
  if (detail === "performance") return ok(detail);
  return { status: "hint", detail, fix: `echo performance | tee /${folder}/policy*/scaling_governor` };
}

function hugePages(host: Host): CheckResult {
  const path = "sys/kernel/mm/transparent_hugepage/enabled";
  const mode = host.text(path)?.match(/\[(\w+)\]/)?.[1];
  if (mode === undefined) return unreadable(path);
  if (mode !== "always") return ok(mode);
  return { status: "hint", detail: "always, which may cost memory and pauses", fix: `echo madvise > /${path}` };
}
