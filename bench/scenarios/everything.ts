/** Cache hits with a large blocklist, client groups, a rate limit and metrics, beside peers that have none of them. */
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { cpuPanel } from "../harness/chart.ts";
import { type ServerGroup, saturateEach, SATURATION, startGroup } from "../harness/group.ts";
import { MANY_CLIENTS, JIT_SECONDS, paceManyClients } from "../harness/load.ts";
import { writeBlocklist } from "../harness/names.ts";
import { scratchFolder } from "../harness/processes.ts";
import { comparison } from "../harness/report.ts";
import type { Scenario, Settings } from "../harness/rounds.ts";
import { queriesSeenBy } from "../harness/running.ts";
import { eachBuild, floor, PEERS, type Ports, resolver, type Server } from "../harness/servers.ts";

const LISTED_NAMES = 1_000_000;
export const CACHED_NAMES = 10_000;
const UNREACHED_QPS = 1_000_000;
/** The number of the list's last name, which no measured load asks. */
const BLOCKED_NAME = 999_999;

/** An entry bears the no-match mark of the group that asked last, and each query's group is as good as random. */
const UNMARKED_PERCENT = 100 * (1 - 1 / MANY_CLIENTS.networks.length);

export const EVERYTHING = `With everything on, the resolver has ${LISTED_NAMES.toLocaleString("en-US")} blocked names, client groups, a rate limit that counts the
load but never fires, and \`[admin]\`. The peers only cache. Every server is asked by ${MANY_CLIENTS.clients.toLocaleString("en-US")} clients in ${MANY_CLIENTS.networks.length} groups,
which share all names. So ${UNMARKED_PERCENT}% of hits find another group's no-match mark, and are checked against the rules.`;

/** Writes the list, and gives the configuration that uses it. Only the groups of those clients have the list. */
export function everythingOn(): (ports: Ports) => string {
  const list = join(scratchFolder(), "blocklist.txt");
  writeBlocklist(list, LISTED_NAMES - 1);
  appendFileSync(list, `h0${BLOCKED_NAME}.bench.example.com\n`);
  return ({ dohPort: sparePort, link }) => {
    const groups = MANY_CLIENTS.networks.map(
      (network) => `[clients.g${network}]\nmatch = ['${link?.clients ?? "127.0"}.${network}.0/24']\nlists = ['bench']`,
    );
    return `
      blocked_query_response = 'null'
      [lists.bench]
      files = ['${list}']
      [clients.default]
      lists = []
      [clients.guests]
      match = ['192.168.0.0/16', 'fd01::/64']
      lists = []
      ${groups.join("\n")}
      [rate_limit]
      qps = ${UNREACHED_QPS}
      [admin]
      listen_address = '127.0.0.1:${sparePort}'`;
  };
}

/** A list that did not load, or a group that did not match, would cost nothing. */
export async function confirmRules(
  { members, upstream }: ServerGroup,
  servers: Server[],
  { cores }: Settings,
): Promise<void> {
  for (const { name, running } of members) {
    if (!servers.some((server) => server.name === name)) continue;
    const before = await queriesSeenBy(upstream);
    const { good } = await paceManyClients(running, { core: cores.load, seconds: 0.1, names: 1 }, 1000, BLOCKED_NAME);
    if (good === 0 || (await queriesSeenBy(upstream)) > before)
      throw new Error(`${name} did not block a listed name for every group`);
  }
}

export const everything: Scenario = async (settings) => {
  const subjects = eachBuild(resolver("resolver", everythingOn()), settings);
  await using group = await startGroup([...subjects, ...PEERS, floor], CACHED_NAMES, settings, JIT_SECONDS, "many");
  await confirmRules(group, subjects, settings);

  const series = await saturateEach(group, CACHED_NAMES, settings, "many");
  const markdown = [
    "## Cache hits with everything on",
    EVERYTHING,
    comparison(`At saturation, on ${CACHED_NAMES.toLocaleString("en-US")} names`, series, SATURATION),
  ].join("\n\n");
  return { markdown, series, chart: cpuPanel("Cache hits, with everything on", series) };
};
