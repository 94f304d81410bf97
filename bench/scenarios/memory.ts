/** How much memory a long stream of new names takes, with the default cache. */
import { startEncrypted } from "../harness/encrypted.ts";
import { ALL_NAMES, saturate, type Throughput } from "../harness/load.ts";
import { type Column, comparison } from "../harness/report.ts";
import { interleave, type Scenario } from "../harness/rounds.ts";
import { start, startUpstream } from "../harness/running.ts";
import { BATCHED, dnsdist, eachBuild, resolver } from "../harness/servers.ts";

const SECONDS = 20;
/** Enough to fill dnsdist's cache, after which it stores nothing more. */
const PEER_SECONDS = 3;

interface Sample extends Throughput {
  peakMegabytes: number;
}

const COLUMNS: Column<Sample>[] = [
  { title: "Peak resident MB", of: ({ peakMegabytes }) => peakMegabytes, decimals: 1, kind: "lower is better" },
  { title: "Answered", of: ({ good }) => good, kind: "fault" },
  { title: "Bad or lost", of: ({ bad, lost }) => bad + lost, kind: "fault" },
];

export function missMemory(protocol: "DNSCrypt" | "DoH"): Scenario {
  return async (settings) => {
    const { cores } = settings;
    await using upstream = await startUpstream(cores.load);
    await using encrypted = await startEncrypted(upstream, cores.load);
    const peer = dnsdist("dnsdist, plain", BATCHED);
    const subjects = eachBuild(resolver("resolver", `[static.encrypted]\n${encrypted.entries[protocol]}`), settings);
    const series = await interleave([...subjects, peer], 1, async (server): Promise<Sample> => {
      await using running = await start(server, cores.server, ...(server === peer ? [upstream.port] : []));
      const seconds = server === peer ? PEER_SECONDS : SECONDS;
      const throughput = await saturate(running, { core: cores.load, seconds, names: ALL_NAMES });
      return { ...throughput, peakMegabytes: running.memory().peak };
    });
    const markdown = [
      `## Memory under ${protocol} misses`,
      `One round, whatever the options say. dnsdist forwards in the clear for ${PEER_SECONDS} s, which fills its cache.`,
      comparison(`${SECONDS} s of new names at saturation`, series, COLUMNS),
    ].join("\n\n");
    return { markdown, series };
  };
}
