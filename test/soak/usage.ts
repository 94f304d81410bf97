/** What a process holds, and whether that keeps growing. */
import { readdirSync, readFileSync } from "node:fs";

/** How far the last third of the samples may stand above the first. */
const SLACK = { megabytes: (early) => early * 0.1, descriptors: () => 16 };

export function usageOf(pid) {
  const status = readFileSync(`/proc/${pid}/status`, "utf8");
  const kilobytes = (field) => Number(new RegExp(`${field}:\\s*(\\d+)`).exec(status)?.[1] ?? 0);
  return {
    megabytes: Math.round((kilobytes("RssAnon") + kilobytes("VmSwap")) / 1024),
    descriptors: readdirSync(`/proc/${pid}/fd`).length,
  };
}

/** The median, since memory rises and falls with garbage collection. */
export const typical = (samples, key) =>
  samples.map((sample) => sample[key]).sort((x, y) => x - y)[samples.length >> 1];

export function growthIn(samples) {
  const third = Math.ceil(samples.length / 3);
  return Object.entries(SLACK).flatMap(([key, slack]) => {
    const [early, late] = [typical(samples.slice(0, third), key), typical(samples.slice(-third), key)];
    return late > early + slack(early) ? `${key} grew from ${early} to ${late} after warm-up` : [];
  });
}
