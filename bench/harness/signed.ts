/** A signed DNS tree for validators to forward to: BIND's tools sign it, and one NSD answers for all of its zones. */
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { firstAnswer } from "./probe.ts";
import { outputOf, pinned, scratchFolder } from "./processes.ts";
import { freePort } from "./running.ts";

export const P256 = ["-a", "ECDSAP256SHA256"];
export const RSA_2048 = ["-a", "RSASHA256", "-b", "2048"];

export interface Zone {
  /** With its final dot. */
  origin: string;
  /** Master-file lines, beside the SOA and NS records. */
  records?: string[];
  /** Arguments for dnssec-keygen. Without them, the zone is unsigned. */
  keys?: string[];
  /** With no salt and no extra iterations, as RFC 9276 advises. */
  nsec3?: boolean;
}

export interface Tree extends AsyncDisposable {
  port: number;
  /** A file with the root's DS record. */
  anchorFile: string;
  queriesSeen(): Promise<number>;
}

const APEX = ["$TTL 3600", "@ SOA ns.invalid. admin.invalid. 1 3600 600 86400 3600", "@ NS ns.invalid."];

const parentOf = (origin: string): string => origin.slice(origin.indexOf(".") + 1) || ".";
const fileOf = (folder: string, origin: string): string => join(folder, `${origin}zone`);

/** Writes the zone's file, and gives its DS record. */
async function writeZone(folder: string, zone: Zone, delegations: string[]): Promise<string> {
  const { origin, records = [], keys, nsec3 } = zone;
  const file = fileOf(folder, origin);
  writeFileSync(file, [...APEX, ...records, ...delegations, ""].join("\n"));
  if (keys === undefined) return "";
  for (const role of [["-f", "KSK"], []]) await outputOf(["dnssec-keygen", "-K", folder, ...keys, ...role, origin]);
  const options = ["-S", "-x", "-P", "-K", folder, "-d", folder, ...(nsec3 ? ["-3", "-", "-H", "0"] : [])];
  writeFileSync(file, await outputOf(["dnssec-signzone", ...options, "-o", origin, "-f", "-", file]));
  return readFileSync(join(folder, `dsset-${origin}`), "utf8");
}

/** Its replies hold only the answer or the denial, as a recursive resolver's do. */
function nsdConfig(folder: string, port: number, zones: Zone[]): string {
  return `
    server:
      ip-address: 127.0.0.1@${port}
      username: ""
      database: ""
      pidfile: ""
      xfrdfile: ""
      xfrdir: "${folder}"
      zonelistfile: "${folder}/zones.list"
      rrl-ratelimit: 0
      minimal-responses: yes
    remote-control:
      control-enable: yes
      control-interface: "${folder}/control"
    ${zones.map(({ origin }) => `zone:\n name: "${origin}"\n zonefile: "${fileOf(folder, origin)}"`).join("\n")}`;
}

/** Each zone comes before its parent, which is one label up. */
export async function startTree(zones: Zone[], core: number): Promise<Tree> {
  const folder = scratchFolder();
  const dsRecords = new Map<string, string>();
  for (const zone of zones) {
    const children = [...dsRecords].filter(([origin]) => parentOf(origin) === zone.origin);
    const delegations = children.map(([origin, ds]) => `${origin} NS ns.invalid.\n${ds}`);
    dsRecords.set(zone.origin, await writeZone(folder, zone, delegations));
  }
  const port = await freePort();
  const config = join(folder, "nsd.conf");
  writeFileSync(config, nsdConfig(folder, port, zones));
  const nsd = Bun.spawn(pinned(core, ["nsd", "-d", "-c", config]), { stderr: "pipe" });
  // It has children, which only an orderly end takes along.
  const stop = (): void => nsd.kill();
  process.once("exit", stop);
  if (!(await firstAnswer(port, "A", () => nsd.exitCode === null))) {
    stop();
    throw new Error(`NSD gave no answer. Its output:\n${await nsd.stderr.text()}`);
  }
  return {
    port,
    anchorFile: join(folder, "dsset-."),
    async queriesSeen() {
      const statistics = await outputOf(["nsd-control", "-c", config, "stats_noreset"]);
      return Number(/^num\.queries=(\d+)/m.exec(statistics)?.[1]);
    },
    async [Symbol.asyncDispose]() {
      process.off("exit", stop);
      stop();
      await nsd.exited;
    },
  };
}
