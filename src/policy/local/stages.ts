import type { Stage } from "../../query/stage.ts";
import type { PolicyContext } from "../context.ts";
import { type KnownDevices, LeaseNames } from "../devices/known.ts";
import { refusingChaos } from "./chaos.ts";
import { Cloaking } from "./cloaking.ts";
import { ExactNames } from "./exact.ts";
import { Guards } from "./guards.ts";
import type { LocalNames } from "./load.ts";
import type { NamedEntry } from "./table.ts";

/** These addresses are only for getting through a portal, so clients should not keep them. */
const PORTAL_TTL = 1;

export function localStages(
  { config, restart }: PolicyContext,
  names: LocalNames,
  nat64Names: Stage,
  devices: KnownDevices | undefined,
): Stage[] {
  const leases = config.devices;
  return [
    exact("captive_portals", names.portals, PORTAL_TTL),
    exact("hosts", names.hosts, config.hosts_ttl),
    exact("cloaking", names.cloakReverse, config.cloak_ttl),
    names.cloaks.length > 0 && ((next) => new Cloaking(names.cloaks, config.cloak_ttl, restart, next)),
    // After the operator's own names, since a device chooses what it is called.
    devices !== undefined && leases?.domain !== undefined && ((next) => new LeaseNames(devices, leases.ttl, next)),
    (next) => refusingChaos(next),
    // Before the guards, since the NAT64 prefix may be a private one.
    nat64Names,
    // Last, so that the operator's own names under `lan` or `home.arpa` are answered.
    (next) => new Guards(config, next),
  ];
}

function exact(stage: string, entries: NamedEntry[], ttl: number): Stage {
  return entries.length > 0 && ((next) => new ExactNames(stage, entries, ttl, next));
}
