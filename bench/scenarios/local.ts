/** What local records cost beside Unbound's `local-data`, and what rules add to a cache hit. */
import { decode } from "dns-packet";
import { type Fleet, saturate, SATURATION, type Saturation, startFleet } from "../harness/fleet.ts";
import { firstAnswer } from "../harness/probe.ts";
import { comparison } from "../harness/report.ts";
import type { Scenario, Series, Settings } from "../harness/rounds.ts";
import { resolver, type Server, unbound } from "../harness/servers.ts";

const NAMES = 10_000;
const ORIGIN = "bench.example.com";

/** The names that the load asks for, and the one that shows a server to be up. */
const HOSTS = ["probe", ...Array.from({ length: NAMES }, (_, index) => `h${String(index).padStart(7, "0")}`)];
const RECORDS = HOSTS.map((host) => `${host}.${ORIGIN}. 3600 IN A 192.0.2.1`);

const AUTHORITIES: Server[] = [
  resolver("resolver", `[[zone]]\norigin = '${ORIGIN}'\nrecords = '''\n${RECORDS.join("\n")}\n'''`),
  unbound(
    "Unbound",
    [`local-zone: "${ORIGIN}." static`, ...RECORDS.map((record) => `local-data: "${record}"`)].join("\n"),
  ),
];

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

/** A zone that did not load would be measured as cache hits. */
async function confirmLocal({ members }: Fleet): Promise<void> {
  for (const { name, running } of members) {
    const reply = await firstAnswer(running.port, "A", () => true, `${HOSTS[NAMES]}.${ORIGIN}`);
    if (!reply || !decode(reply).flag_aa) throw new Error(`${name} did not answer with authority`);
  }
}

async function measure(
  servers: Server[],
  settings: Settings,
  confirm?: (fleet: Fleet) => Promise<void>,
): Promise<Series<Saturation>[]> {
  await using fleet = await startFleet(servers, NAMES, settings);
  await confirm?.(fleet);
  return await saturate(fleet, NAMES, settings);
}

export const local: Scenario = async (settings) => {
  const records = await measure(AUTHORITIES, settings, confirmLocal);
  const rules = await measure(RULED, settings);
  const markdown = [
    "## Local records and rules",
    comparison(`${NAMES.toLocaleString("en-US")} local records at saturation`, records, SATURATION),
    comparison("Cache hits behind ten rules that do not match", rules, SATURATION),
  ].join("\n\n");
  return { markdown, series: [...records, ...rules] };
};
