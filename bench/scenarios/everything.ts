/** Cache hits with a large blocklist, client groups, a rate limit and metrics, beside peers that have none of them. */
import { join } from "node:path";
import { barChart } from "../harness/chart.ts";
import { saturate, SATURATION, startFleet } from "../harness/fleet.ts";
import { JIT_SECONDS } from "../harness/load.ts";
import { writeBlocklist } from "../harness/names.ts";
import { confirmBlocked } from "../harness/probe.ts";
import { scratchFolder } from "../harness/processes.ts";
import { comparison } from "../harness/report.ts";
import type { Scenario } from "../harness/rounds.ts";
import { eachBuild, floor, PEERS, type Ports, resolver } from "../harness/servers.ts";

const LISTED_NAMES = 1_000_000;
const CACHED_NAMES = 10_000;
const UNREACHED_QPS = 1_000_000;

/** Only the load's group has the list, so a blocked name also shows that the group was matched. */
function features(list: string, { dohPort: sparePort }: Ports): string {
  return `
    blocked_query_response = 'null'
    [lists.bench]
    files = ['${list}']
    [clients.default]
    lists = []
    [clients.guests]
    match = ['10.1.0.0/16', 'fd01::/64']
    lists = []
    [clients.load]
    match = ['127.0.0.0/24']
    lists = ['bench']
    [rate_limit]
    qps = ${UNREACHED_QPS}
    [admin]
    listen_address = '127.0.0.1:${sparePort}'`;
}

export const everything: Scenario = async (settings) => {
  const list = join(scratchFolder(), "blocklist.txt");
  const lastName = writeBlocklist(list, LISTED_NAMES);
  const subjects = eachBuild(
    resolver("resolver", (ports) => features(list, ports)),
    settings,
  );
  await using fleet = await startFleet([...subjects, ...PEERS, floor], CACHED_NAMES, settings, JIT_SECONDS);
  for (const { role, running } of fleet.members) if (role === "subject") await confirmBlocked(running.port, lastName);

  const series = await saturate(fleet, CACHED_NAMES, settings);
  const markdown = [
    "## Cache hits with everything on",
    `The resolver has ${LISTED_NAMES.toLocaleString("en-US")} blocked names, client groups, a rate limit that counts the load but never
fires, and \`[admin]\`. The peers only cache.`,
    comparison(`At saturation, on ${CACHED_NAMES.toLocaleString("en-US")} names`, series, SATURATION),
  ].join("\n\n");
  return {
    markdown,
    series,
    chart: barChart("CPU µs per cached query (lower is better)", series, ({ cpuMicros }) => cpuMicros),
  };
};
