/** Compiles the zones once, and is then ended. */
import { Problems } from "../../config/problems.ts";
import { loadZones } from "../../zones/load.ts";
import type { CompiledZones, ZonesJob } from "../main/plan/zones.ts";
import { runOneJob } from "./one-job.ts";

runOneJob((order: ZonesJob): CompiledZones => {
  const problems = new Problems(order.configFile);
  const zones = loadZones(order, problems);
  const { errors, warnings, files } = problems;
  return { zones, errors, warnings, files };
});
