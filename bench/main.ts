/** Runs the chosen scenarios. The report goes to standard output, and progress to standard error. */
import { resolve } from "node:path";
import { parseArgs } from "node:util";
import { barChart, type Panel } from "./harness/chart.ts";
import { claimCores, describeMachine } from "./harness/machine.ts";
import { markdownTable } from "./harness/report.ts";
import type { Scenario, Series, Settings } from "./harness/rounds.ts";
import { cached } from "./scenarios/cached.ts";
import { DNSSEC } from "./scenarios/dnssec.ts";
import { everything } from "./scenarios/everything.ts";
import { flood, vethFlood } from "./scenarios/flood.ts";
import { lists } from "./scenarios/lists.ts";
import { local } from "./scenarios/local.ts";
import { missMemory } from "./scenarios/memory.ts";
import { encryptedMiss, manyUpstreams, plainMiss, tlsMiss } from "./scenarios/misses.ts";
import { mix } from "./scenarios/mix.ts";
import { recent } from "./scenarios/recent.ts";
import { records, smallZones } from "./scenarios/records.ts";
import { refresh } from "./scenarios/refresh.ts";
import { reloads } from "./scenarios/reloads.ts";
import { scale } from "./scenarios/scale.ts";
import { streams } from "./scenarios/streams.ts";
import { tail } from "./scenarios/tail.ts";
import { uncached } from "./scenarios/uncached.ts";
import { updates } from "./scenarios/updates.ts";
import { veth } from "./scenarios/veth.ts";

const MISSES: Record<string, Scenario> = {
  "miss-plain": plainMiss,
  "miss-dnscrypt": encryptedMiss("DNSCrypt"),
  "miss-doh": encryptedMiss("DoH"),
  "miss-dot": tlsMiss,
  "miss-500": manyUpstreams,
  "memory-dnscrypt": missMemory("DNSCrypt"),
  "memory-doh": missMemory("DoH"),
};
const USUAL: Record<string, Scenario> = {
  cached,
  everything,
  uncached,
  ...MISSES,
  ...DNSSEC,
  mix,
  scale,
  tail,
  lists: lists(1_000_000),
  local,
  records,
  "small-zones": smallZones,
  updates,
  recent,
  streams,
  flood,
  reloads,
  refresh,
};
/** `scripts/bench` knows these names too, and makes a network namespace for them. */
const OVER_VETH: Record<string, Scenario> = { veth, "veth-flood": vethFlood };
const SCENARIOS: Record<string, Scenario> = { ...USUAL, "lists-10m": lists(10_000_000), ...OVER_VETH };

const CHARTED = ["everything", "miss-plain"];

const COMPARE_BUILDS = [
  "cached",
  "everything",
  "uncached",
  ...Object.keys(MISSES),
  ...Object.keys(DNSSEC).filter((name) => name !== "dnssec-cold"),
  "mix",
  "local",
  "flood",
  ...Object.keys(OVER_VETH),
];

const JSON_VERSION = 1;
const MAX_ROUNDS = 100;
const MAX_SECONDS = 30;

const OPTIONS = {
  rounds: { type: "string", default: "5" },
  seconds: { type: "string", default: "0.7" },
  json: { type: "string" },
  chart: { type: "string" },
  binary: { type: "string", multiple: true },
  help: { type: "boolean" },
} as const;

const USAGE = `Usage: scripts/bench [scenario…] [--rounds N] [--seconds S] [--json FILE] [--chart FILE] [--binary NAME=PATH]…

  scenario            ${Object.keys(SCENARIOS).join(", ")} (default: ${Object.keys(USUAL).join(", ")})
                      ${Object.keys(OVER_VETH).join(" and ")} need root, and Linux 6.11 or later
  --rounds N          how often each server is measured (default: ${OPTIONS.rounds.default})
  --seconds S         the length of each measured load (default: ${OPTIONS.seconds.default})
  --json FILE         also write every sample to FILE
  --chart FILE        with ${CHARTED.join(" and ")}: draw the CPU for a hit and for a miss in FILE, as SVG
  --binary NAME=PATH  with ${COMPARE_BUILDS.join(", ")}: also measure this build of the resolver (repeatable)`;

const LEGEND = `Figures are medians over the rounds; bad, lost and missed queries are totals. A ratio is taken within each
round, against that round's best peer for that column, and shown as median (lowest–highest).`;

function parseBinary(option: string): Settings["binaries"][number] {
  const [, name, file] = /^([^=]+)=(.+)$/.exec(option) ?? [];
  if (file === undefined) throw new Error(`--binary takes NAME=PATH, not '${option}'`);
  const path = Bun.which(resolve(file));
  if (path === null) throw new Error(`--binary ${name}: '${file}' is not an executable file`);
  return { name, path };
}

async function main(): Promise<void> {
  const { values, positionals } = parseArgs({ options: OPTIONS, allowPositionals: true });
  if (values.help) return console.log(USAGE);

  const names = positionals.length > 0 ? positionals : Object.keys(USUAL);
  const unknown = names.find((name) => !Object.hasOwn(SCENARIOS, name));
  if (unknown !== undefined) throw new Error(`there is no scenario '${unknown}'\n\n${USAGE}`);
  const rounds = Number(values.rounds);
  if (!(Number.isInteger(rounds) && rounds >= 1 && rounds <= MAX_ROUNDS)) {
    throw new Error(`--rounds takes a whole number from 1 to ${MAX_ROUNDS}, not '${values.rounds}'`);
  }
  const seconds = Number(values.seconds);
  if (!(seconds > 0 && seconds <= MAX_SECONDS)) {
    throw new Error(`--seconds takes a number above 0 and up to ${MAX_SECONDS}, not '${values.seconds}'`);
  }
  if (values.chart !== undefined && !names.some((name) => CHARTED.includes(name)))
    throw new Error(`--chart needs one or both of the scenarios ${CHARTED.join(", ")}`);
  const binaries = (values.binary ?? []).map(parseBinary);
  if (binaries.length > 0 && !names.some((name) => COMPARE_BUILDS.includes(name))) {
    throw new Error(`--binary needs one of the scenarios ${COMPARE_BUILDS.join(", ")}`);
  }

  const machine = await describeMachine();
  const settings = { rounds, seconds, binaries, cores: await claimCores() };
  const facts = { ...machine, Rounds: `${rounds} × ${seconds} s` };
  console.log(`${markdownTable(Object.keys(facts), [Object.values(facts)])}\n\n${LEGEND}`);

  const scenarios: Record<string, Series<unknown>[]> = {};
  const panels: Panel[] = [];
  for (const name of names) {
    console.warn(`Measuring ${name}…`);
    const { markdown, series, chart } = await SCENARIOS[name](settings);
    console.log(`\n${markdown}`);
    scenarios[name] = series;
    if (chart !== undefined && values.chart !== undefined) {
      panels.push(chart);
      await Bun.write(values.chart, barChart(panels));
    }
  }
  if (values.json !== undefined) {
    const results = { version: JSON_VERSION, machine, settings, scenarios };
    await Bun.write(values.json, `${JSON.stringify(results, null, 2)}\n`);
  }
}

await main().catch((error: Error) => {
  console.error(`bench: ${error.message}`);
  process.exit(1);
});
