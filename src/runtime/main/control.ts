/** What the admin API can read and do. */
import type { Control, ServiceStatus } from "../../admin/control.ts";
import { droppedConsoleLines } from "../../observe/console.ts";
import { blockTotals } from "../../observe/list-blocks.ts";
import type { Components } from "./components.ts";

export function controlOf(parts: Components): Control {
  const status = (): ServiceStatus => ({
    ...parts.pool.status,
    ...parts.reloader.tally,
    lastReloadWorked: parts.reloader.lastWorked,
    droppedLogLines: parts.logs.dropped + droppedConsoleLines(),
    redisUp: parts.fleet?.up,
    serving: parts.serving,
  });
  return {
    policy: () => parts.plan,
    health: () => parts.shared.health,
    status,
    devices: () => parts.devices.directory,
    tops: () => parts.pool.tops(),
    recent: () => parts.shared.recent,
    reload: () => parts.reloader.reload(),
    downloads: () => parts.refresher.downloads,
    listDates: () => parts.plan.listDates,
    blocks: () => blockTotals(parts.shared.blocks),
    certificates: () => parts.plan.certificates,
    explain: async (question, asker) => {
      const { explain, fromCache } = await import("./explain.ts");
      return explain(parts.setup(), question, asker, fromCache(parts.store, parts.clock));
    },
    flushValidation: (domain) => parts.flushValidation(domain),
    flushFleet: (domain) => parts.fleet?.flush(domain),
    pauses: parts.decisions.pauses,
    overrides: parts.decisions.overrides,
    areDecisionsSaved: () => parts.decisions.isSaved,
    counters: parts.counters,
    store: parts.store,
    clock: parts.clock,
    log: parts.log,
  };
}
