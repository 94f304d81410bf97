/** What a process holds, and whether that keeps growing. */
import { readdirSync, readFileSync } from "node:fs";

const [FIRST, MIDDLE, LAST] = [0, 1, 2];

/** How far the last third of the samples may stand above an earlier third. */
const BOUNDS = [
  { key: "megabytes", since: MIDDLE, slack: (early) => early * 0.05, fault: "did not level off" },
  { key: "megabytes", since: FIRST, slack: (early) => early * 0.1, fault: "grew" },
  { key: "descriptors", since: FIRST, slack: () => 16, fault: "grew" },
];

export function usageOf(pid) {
  const status = readFileSync(`/proc/${pid}/status`, "utf8");
  const kilobytes = (field) => Number(new RegExp(`${field}:\\s*(\\d+)`).exec(status)?.[1] ?? 0);
  return {
    megabytes: Number(((kilobytes("RssAnon") + kilobytes("VmSwap")) / 1024).toFixed(1)),
    descriptors: readdirSync(`/proc/${pid}/fd`).length,
  };
}

/** The median, since memory rises and falls with garbage collection. */
export const typical = (samples, key) =>
  samples.map((sample) => sample[key]).sort((x, y) => x - y)[samples.length >> 1];

export function growthIn(samples) {
  const third = (index) => samples.slice((index * samples.length) / 3, ((index + 1) * samples.length) / 3);
  return BOUNDS.flatMap(({ key, since, slack, fault }) => {
    const [early, late] = [typical(third(since), key), typical(third(LAST), key)];
    return late > early + slack(early) ? `${key} ${fault}: from ${early} to ${late}` : [];
  });
}
