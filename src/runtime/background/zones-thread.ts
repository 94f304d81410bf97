/** Compiles the zones once, and is then ended. */
import { Problems } from "../../config/problems.ts";
import { loadZones } from "../../zones/load.ts";
import type { CompiledZones, ZonesOrder } from "../main/plan/zones.ts";
import { answerOneOrder } from "./one-order.ts";

answerOneOrder((order: ZonesOrder): CompiledZones => {
  const problems = new Problems(order.configFile);
  const zones = loadZones(order, problems);
  const { errors, warnings, files } = problems;
  return { zones, errors, warnings, files };
});
