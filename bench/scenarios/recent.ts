/** What keeping the recent queries adds to a cache hit. */
import { saturateEach, SATURATION, startGroup } from "../harness/group.ts";
import { JIT_SECONDS } from "../harness/load.ts";
import { comparison } from "../harness/report.ts";
import type { Scenario } from "../harness/rounds.ts";
import { resolver, type Server } from "../harness/servers.ts";

const NAMES = 10_000;

function keeping(queries: number): Server {
  return resolver(
    `recent = ${queries}`,
    ({ dohPort: sparePort }) => `[admin]\nlisten_address = '127.0.0.1:${sparePort}'\nrecent = ${queries}`,
  );
}

export const recent: Scenario = async (settings) => {
  await using group = await startGroup(
    [keeping(10_000), { ...keeping(0), role: "peer" }],
    NAMES,
    settings,
    JIT_SECONDS,
  );
  const series = await saturateEach(group, NAMES, settings);
  return { markdown: `## Recent queries\n\n${comparison("Cache hits at saturation", series, SATURATION)}`, series };
};
