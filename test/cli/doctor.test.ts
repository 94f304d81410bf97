import { expect, test } from "bun:test";
import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { checkClock } from "../../src/cli/doctor/clock.ts";
import { Host } from "../../src/system/host.ts";
import { freePort, ROOT, run, scratchFolder } from "../support/harness.ts";
import { mockUpstream, REFUSED } from "../support/mock-upstream.ts";
import { configFor } from "../support/resolver.ts";

const CORE = "proc/sys/net/core";
const GOVERNOR = "sys/devices/system/cpu/cpufreq/policy1/scaling_governor";
const HUGE_PAGES = "sys/kernel/mm/transparent_hugepage/enabled";
const CLOCK_SOURCE = "sys/devices/system/clocksource/clocksource0/current_clocksource";
const HEADING = "  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode\n";
const socket = (local, state) => `${HEADING}  1: ${local} 00000000:0000 ${state} 0:0 00:0 0   101   0 777 2 0 0\n`;
const snmp = (drops) =>
  `Udp: InDatagrams RcvbufErrors SndbufErrors\nUdp: 900 ${drops} 0\nUdpLite: InDatagrams\nUdpLite: 0\n`;
const tracking = (count) => ({
  "proc/sys/net/netfilter/nf_conntrack_count": `${count}\n`,
  "proc/sys/net/netfilter/nf_conntrack_max": "1000\n",
});
const flow = (port) =>
  `ipv4 2 udp 17 9 src=10.0.0.2 dst=10.0.0.1 sport=4000 dport=${port} src=10.0.0.1 sport=${port} dport=4000 use=2\n`;

const TUNED = {
  "proc/net/udp": HEADING,
  "proc/net/snmp": snmp(0),
  [`${CORE}/rmem_max`]: "4194304\n",
  [`${CORE}/wmem_max`]: "8388608\n",
  [`${CORE}/busy_poll`]: "50\n",
  [`${CORE}/default_qdisc`]: "pfifo_fast\n",
  [GOVERNOR]: "performance\n",
  [HUGE_PAGES]: "always [madvise] never\n",
  [CLOCK_SOURCE]: "tsc\n",
};

/** Process 42, if `files` has it, holds the socket. */
async function doctor(files, toml = "offline_mode = true", upstreams = [], flags = ["--json"]) {
  using folder = scratchFolder({ ...files, "resolver.toml": configFor(53, toml, upstreams) });
  if ("proc/42/comm" in files) {
    mkdirSync(folder.path("proc/42/fd"));
    symlinkSync("socket:[777]", folder.path("proc/42/fd/3"));
  }
  const command = [process.execPath, join(ROOT, "src/main.ts"), "doctor", "--root", folder.root, ...flags];
  const result = await run(command, { cwd: folder.root });
  const findings = result.stdout.startsWith("{") ? JSON.parse(result.stdout).findings : [];
  return { ...result, findings, of: (name) => findings.find(({ check }) => check === name) };
}

test("a tuned host needs no fix", async () => {
  const { status, findings } = await doctor(TUNED);
  expect(findings).toHaveLength(12);
  expect(findings.filter((each) => each.status !== "ok" && each.check !== "clock")).toEqual([]);
  expect(status).toBe(0);
});

test.each([
  ["socket buffers", "warning", /^sysctl -w net.core.rmem_max=4194304$/m, { [`${CORE}/rmem_max`]: "212992" }],
  ["UDP drops", "warning", /12 incoming/, { "proc/net/snmp": snmp(5), "proc/net/snmp6": "Udp6RcvbufErrors \t7\n" }],
  ["conntrack", "hint", /1 for DNS\n.*NOTRACK/, { ...tracking(2), "proc/net/nf_conntrack": flow(53) + flow(5353) }],
  ["conntrack", "problem", /nf_conntrack_max=2000/, tracking(990)],
  ["conntrack", "unknown", /cannot read which/, tracking(2)],
  ["busy polling", "hint", /busy_poll=50/, { [`${CORE}/busy_poll`]: "0" }],
  ["queue discipline", "hint", /fq_codel.*\n.*pfifo_fast/, { [`${CORE}/default_qdisc`]: "fq_codel" }],
  ["CPU governor", "hint", /performance, powersave\necho/, { [GOVERNOR.replace("1", "0")]: "powersave" }],
  ["huge pages", "hint", /echo madvise/, { [HUGE_PAGES]: "[always] madvise never" }],
  ["clock source", "hint", /hpet.*\n.*tsc/, { [CLOCK_SOURCE]: "hpet" }],
  ["port 53", "warning", /cannot see\n.*root/, { "proc/net/udp": socket("0100007F:0035", "07") }],
])("%s: %s, %s", async (check, status, pattern, files) => {
  const report = await doctor({ ...TUNED, ...files });
  expect(report.of(check).status).toBe(status);
  expect(`${report.of(check).detail}\n${report.of(check).fix}`).toMatch(pattern);
  expect(report.status).toBe(status === "problem" ? 1 : 0);
});

test.each([
  ["0.0.0.0", "udp", "3500007F:0035", "07", "systemd-resolve", "problem", /127.0.0.53:53 by .*42.*\n.*DNSStubListener/],
  ["127.0.0.1", "udp", "3500007F:0035", "07", "systemd-resolve", "ok", /taken/],
  ["127.0.0.1", "tcp6", `${"0".repeat(32)}:0035`, "0A", "dnsmasq", "problem", /\[::\]:53 by dnsmasq.*\nstop dnsmasq/],
  ["127.0.0.1", "udp", "0100007F:0035", "07", "resolver", "ok", /by resolver/],
  ["127.0.0.1", "tcp", "0100007F:0035", "06", "dnsmasq", "ok", /free/],
])("port 53 on %s, with %s %s in state %s held by %s", async (wanted, table, local, state, name, status, pattern) => {
  const files = { ...TUNED, [`proc/net/${table}`]: socket(local, state), "proc/42/comm": `${name}\n` };
  const finding = (await doctor(files, `listen_addresses = ['${wanted}:53']\noffline_mode = true`)).of("port 53");
  expect(finding.status).toBe(status);
  expect(`${finding.detail}\n${finding.fix}`).toMatch(pattern);
});

test("the clock is judged by what the kernel says of it", () => {
  using folder = scratchFolder();
  const statuses = [0, 5, -1].map((state) => checkClock(new Host(folder.root), state)[0].status);
  expect(statuses).toEqual(["ok", "warning", "unknown"]);
});

test("each upstream is asked", async () => {
  using good = await mockUpstream();
  const refusing = await Bun.udpSocket({
    hostname: "127.0.0.1",
    socket: {
      data: (self, query, port, address) => void self.send(query.fill(0x81, 2, 3).fill(REFUSED, 3, 4), port, address),
    },
  });
  const others = [{ url: `udp://127.0.0.1:${refusing.port}` }, { url: `tcp://127.0.0.1:${await freePort()}` }];
  const report = await doctor(TUNED, "", [good, ...others]).finally(() => refusing.close());
  expect(report.of("upstream u1")).toMatchObject({
    detail: expect.stringContaining("3 of 3"),
    latencyMs: expect.any(Number),
  });
  expect(report.of("upstream u2")).toMatchObject({ status: "problem", detail: "replies REFUSED" });
  expect(report.of("upstream u3")).toMatchObject({ status: "problem", fix: expect.stringContaining("firewall") });
  expect(report.status).toBe(1);
});

test("a bad configuration and unreadable files do not stop the report, and names stay text", async () => {
  const files = { "proc/net/udp": socket("00000000:0035", "07"), "proc/42/comm": "evil\x1b[2J" };
  const { status, stdout } = await doctor(files, "offline_mode = true\ntimeuot = 1", [], []);
  expect(stdout).toMatch(/^problem +configuration .*timeuot/);
  expect(stdout).toMatch(/^unknown +huge pages +cannot read/m);
  expect(stdout).toMatch(/^ +fix: stop evil/m);
  expect(stdout).not.toContain("\x1b");
  expect(status).toBe(1);
});

test("a root without proc is refused", async () => {
  expect(await doctor({})).toMatchObject({ status: 2, stderr: expect.stringContaining("there is nothing in") });
});
