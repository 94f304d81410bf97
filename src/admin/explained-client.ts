import { parseDevice } from "../config/devices.ts";
import type { Group } from "../clients/groups.ts";
import type { DeviceDirectory } from "../policy/devices/directory.ts";
import { ADDRESS_WORDS, parseAddress, setIPv4 } from "../wire/address.ts";
import type { ExplainedClient } from "./control.ts";

const LOOPBACK = 0x7f000001;

export interface ClientSelector {
  /** An IP address, a lease name or a MAC address. */
  client?: string;
  clientId?: string;
  group?: string;
}

/** Whose query is to be explained, or else why there is no such client: a misspelling must not pass for `default`. */
export function explainedClient(
  words: ClientSelector,
  groups: Group[],
  directory: DeviceDirectory,
): ExplainedClient | string {
  const { client: given, group } = words;
  const clientId = words.clientId?.toLowerCase();
  const names = groups.map(({ name }) => name);
  if (group !== undefined && clientId !== undefined) return "give a group or a client ID, not both";
  if (group !== undefined && !names.includes(group))
    return `there is no group named ${JSON.stringify(group)}; the groups are ${names.join(", ")}`;
  if (clientId !== undefined && !groups.some(({ ids }) => ids.includes(clientId)))
    return `no group has the client ID ${JSON.stringify(clientId)}, so such a client goes by its address`;

  const loopback = setIPv4(new Int32Array(ADDRESS_WORDS), LOOPBACK);
  if (given === undefined) return { client: loopback, clientId, group };
  const client = parseAddress(given) ?? directory.addressesOf(given).at(0);
  if (client !== undefined) return { client, clientId, group };
  // A device that is switched off has no address, but a group may name it.
  const owner = groups.find(({ devices }) => devices.includes(parseDevice(given) ?? ""));
  if (owner === undefined) return `the client ${JSON.stringify(given)} is neither an IP address nor a known device`;
  return { client: loopback, clientId, group: group ?? owner.name };
}
