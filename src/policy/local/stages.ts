import type { Stage } from "../../query/stage.ts";
import type { PolicyContext } from "../context.ts";
import { type KnownDevices, LeaseNames } from "../devices/known.ts";
import { answeringChaos } from "./chaos.ts";
import { Cloaking } from "./cloaking.ts";
import type { ExactTable } from "./exact-builder.ts";
import { ExactNames } from "./exact.ts";
import { ReservedNames } from "./reserved-names.ts";
import type { LocalNames } from "./load.ts";

export function localStages(
  { config, restart }: PolicyContext,
  names: LocalNames,
  nat64Names: Stage,
  devices: KnownDevices | undefined,
): Stage[] {
  return [
    exact("captive_portals", names.portals),
    exact("hosts", names.hosts),
    exact("cloaking", names.cloakReverse),
    names.cloaks.length > 0 && ((next) => new Cloaking(names.cloaks, config.cloak_ttl, restart, next)),
    // After the operator's own names, since a device chooses what it is called.
    devices !== undefined && config.devices?.domain !== undefined && ((next) => new LeaseNames(devices, next)),
    (next) => answeringChaos(config.instance_name, next),
    // Before the guards, since the NAT64 prefix may be a private one.
    nat64Names,
    // Last, so that the operator's own names under `lan` or `home.arpa` are answered.
    (next) => new ReservedNames(config, next),
  ];
}

function exact(stage: string, names: ExactTable | undefined): Stage {
  return names !== undefined && ((next) => new ExactNames(stage, names, next));
}
