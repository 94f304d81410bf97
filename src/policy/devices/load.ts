/** What can be wrong with `[devices]` and the groups' `devices`. */
import { parseMac } from "../../config/devices.ts";
import type { Problems } from "../../config/problems.ts";
import type { Config } from "../../config/schema.ts";
import { isWithin } from "../../wire/ancestry.ts";
import { nameToText } from "../../wire/name.ts";
import { LeaseFile } from "./lease-file.ts";

export function checkDevices({ devices, clients, zone }: Config, problems: Problems): void {
  const files = devices?.lease_files ?? [];
  const owners = new Map<string, string>();
  for (const [group, client] of Object.entries(clients)) {
    const key = `clients.${group}.devices`;
    for (const device of client.devices) {
      const owner = owners.getOrInsert(device, group);
      if (owner !== group) problems.error(key, `'${device}' is in [clients.${owner}] too; keep it in one group`);
      if (files.length === 0 && parseMac(device) === undefined)
        problems.warn(key, `'${device}' is a lease name, and matches nothing without lease_files under [devices]`);
    }
  }
  // The DHCP server may start later, so a file that is missing stops nothing.
  for (const file of files.map((path) => new LeaseFile(path))) {
    file.refresh(Date.now() / 1000);
    if (file.fault !== undefined) problems.warn("devices.lease_files", file.fault);
  }
  const domain = devices?.domain;
  if (domain === undefined) return;
  if (files.length === 0) problems.warn("devices.domain", "has no effect without lease_files");
  const covering = zone.find(({ origin }) => isWithin(domain, origin));
  if (covering !== undefined)
    problems.error("devices.domain", `the zone ${nameToText(covering.origin)} answers for it; choose another domain`);
}
