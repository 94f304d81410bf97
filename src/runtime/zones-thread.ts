/** Compiles the zones once, and is then ended. */
import { Problems } from "../config/problems.ts";
import { loadZones } from "../zones/load.ts";
import type { CompiledZones, ZonesOrder } from "./zones.ts";

declare const self: Worker;

self.onmessage = ({ data }: MessageEvent<ZonesOrder>): void => {
  const problems = new Problems(data.configFile);
  const zones = loadZones(data, problems);
  const { errors, warnings, files } = problems;
  Bun.gc(true);
  self.postMessage({ zones, errors, warnings, files } satisfies CompiledZones);
};
