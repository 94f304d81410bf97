/** What the schema cannot see in one value alone. */
import type { Problems } from "./problems.ts";
import type { Config } from "./schema.ts";

export function crossCheck(config: Config, problems: Problems): void {
  if (config.allowed_clients.length === 0) problems.warn("allowed_clients", "is empty, so every client is refused");
  if (config.odoh_servers) problems.warn("odoh_servers", "Oblivious DoH is not supported; its servers are left out");
  if (config.monitoring_ui?.enabled) problems.warn("monitoring_ui.enabled", "there is no web interface");
}
