/** What local records cost beside Unbound's `local-data` and `auth-zone`, and what rules add to a cache hit. */
import { type ServerGroup, saturateEach, SATURATION, type Saturation, startGroup } from "../harness/group.ts";
import { awaitHost } from "../harness/probe.ts";
import { authorities, hostAt, ORIGIN } from "../harness/records.ts";
import { comparison } from "../harness/report.ts";
import type { Scenario, Series, Settings } from "../harness/rounds.ts";
import { eachBuild, resolver, type Server } from "../harness/servers.ts";

const NAMES = 10_000;

/** None matches the load, so each query is held against them all. */
const CONDITIONS = [
  "remoteip == '192.0.2.9' and host startsWith 'tv.'",
  "remoteip in ['192.0.2.20', '192.0.2.21', '192.0.2.22']",
  "host in ['telemetry.example.net.', 'metrics.example.net.', 'beacon.example.org.']",
  "host endsWith '.games.example.org.'",
  "host endsWith '.corp.example.' and not (remoteip == '192.0.2.30')",
  "host contains 'doubleclick'",
  "remoteip == '192.0.2.40' and (host contains 'video' or host contains 'stream')",
  "host startsWith 'wpad.' or host startsWith 'isatap.'",
  "host == 'printer.example.net.' and remoteip != '192.0.2.50'",
  "host matches '^ads?[0-9]*[.]'",
];

const RULED: Server[] = [
  resolver("ten rules", CONDITIONS.map((each) => `[[rule]]\ncondition = "${each}"\naction = 'drop'`).join("\n")),
  { ...resolver("no rules"), role: "peer" },
];

/** Records that did not load would be measured as cache hits. */
async function confirmLocal({ members }: ServerGroup): Promise<void> {
  const { label, address } = hostAt(NAMES - 1);
  for (const { running } of members) await awaitHost(running.port, `${label}.${ORIGIN}`, address);
}

async function measure(
  servers: Server[],
  settings: Settings,
  confirm?: (group: ServerGroup) => Promise<void>,
): Promise<Series<Saturation>[]> {
  await using group = await startGroup(servers, NAMES, settings);
  await confirm?.(group);
  return await saturateEach(group, NAMES, settings);
}

export const local: Scenario = async (settings) => {
  const { subjects, peers } = authorities(NAMES);
  const builds = subjects.flatMap((server) => eachBuild(server, settings));
  const records = await measure([...builds, ...peers], settings, confirmLocal);
  const rules = await measure(RULED, settings);
  const markdown = [
    "## Local records and rules",
    comparison(`${NAMES.toLocaleString("en-US")} local records at saturation`, records, SATURATION),
    comparison("Cache hits behind ten rules that do not match", rules, SATURATION),
  ].join("\n\n");
  return { markdown, series: [...records, ...rules] };
};
