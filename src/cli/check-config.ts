import { ConfigError } from "../config/problems.ts";
import { listenAddressesOf, nameOf } from "../runtime/common/listen-addresses.ts";
import { loadPlan, type Plan } from "../runtime/main/plan/plan.ts";
import { printError } from "./print.ts";

const MAX_SERVERS_SHOWN = 6;

export async function checkConfig(configFile: string): Promise<void> {
  const plan = await loadPlan(configFile);
  for (const warning of plan.warnings) printError(`warning: ${warning}`);
  if (plan.certificates.outOfDate.length > 0) throw new ConfigError(plan.certificates.outOfDate);
  console.log("%s is valid", plan.file);
  for (const [label, value] of summarise(plan)) console.log("  %s %s", label.padEnd(10), value);
}

function summarise({ config, routing, lists }: Plan): [string, string][] {
  const servers = [...routing.servers.values()];
  const names = servers.slice(0, MAX_SERVERS_SHOWN).map(({ name, target }) => `${name} (${target.protocol})`);
  if (servers.length > names.length) names.push(`and ${servers.length - names.length} more`);
  return [
    ["listen", listenAddressesOf(config).map(nameOf).join(", ")],
    ["workers", String(config.workers)],
    ["upstreams", names.join(", ") || "none"],
    ["strategy", `${config.lb_strategy}, ${config.timeout} ms a query`],
    ["lists", lists?.reports.map(({ name, loaded }) => `${name} (${loaded} rules)`).join(", ") ?? "none"],
    ["cache", config.cache ? `${config.cache_size} entries` : "off"],
  ];
}
