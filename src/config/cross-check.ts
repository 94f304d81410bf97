/** What the schema cannot see in one value alone. */
import { formatEndpoint } from "../wire/address.ts";
import type { Problems } from "./problems.ts";
import type { Config } from "./schema.ts";

export function crossCheck(config: Config, problems: Problems): void {
  const listeners = config.listen_addresses.map(formatEndpoint);
  const repeated = listeners.find((address, index) => listeners.indexOf(address) !== index);
  if (repeated !== undefined) problems.error("listen_addresses", `${repeated} is listed twice; remove one`);
  if (listeners.length === 0) problems.error("listen_addresses", "is empty; add an address such as '127.0.0.1:53'");

  if (config.allowed_clients.length === 0) problems.warn("allowed_clients", "is empty, so every client is refused");
  if (config.odoh_servers) problems.warn("odoh_servers", "Oblivious DoH is not supported; its servers are left out");
  if (config.monitoring_ui?.enabled) problems.warn("monitoring_ui.enabled", "there is no web interface");
}
