/** The recent queries that a request asks for. */
import type { Config } from "../config/schema.ts";
import { queryFields } from "../observe/logs/fields.ts";
import { clientFormatter } from "../observe/logs/ipcrypt.ts";
import { type LogEntry, Text } from "../observe/logs/record.ts";
import { OUTCOMES } from "../observe/outcomes.ts";
import { selectRecent } from "../observe/recent/recent.ts";
import type { DeviceDirectory } from "../policy/devices/directory.ts";
import { NetworkSet } from "../clients/networks.ts";
import { IPV6_BYTES, type Network, parseAddress, parseNetwork } from "../wire/address.ts";
import type { RecentQueries, RecentQuery, RecentRequest } from "./api.ts";
import type { Control } from "./control.ts";
import { Refusal } from "./guard.ts";

const DEFAULT_LIMIT = 100;

export async function recentQueries(control: Control, request: RecentRequest): Promise<RecentQueries> {
  const memory = control.recent();
  if (memory === undefined)
    throw new Refusal(409, "no queries are kept; add a line recent = 10000 under [admin], and reload");
  const { ip_encryption: encryption } = control.policy().config;
  // A device's name would give away what encryption hides.
  const devices = encryption.algorithm === "none" ? control.devices() : undefined;
  const isFromClient = clientFilter(request.client, encryption, devices);
  const showClient = await clientFormatter(encryption);
  const { group, result, limit = DEFAULT_LIMIT, after } = request;
  const name = request.name?.toLowerCase().replace(/(?<=.)\.$/, "");

  const pick = (entry: LogEntry): RecentQuery | undefined => {
    if (result !== undefined && entry.source !== OUTCOMES[result]) return undefined;
    if (group !== undefined && entry.texts[Text.Group] !== group) return undefined;
    if (name !== undefined && !entry.name.includes(name) && !entry.texts[Text.Via]?.includes(name)) return undefined;
    const client = showClient(entry.client);
    if (!isFromClient(client)) return undefined;
    return { time: new Date(entry.unixMs).toISOString(), ...queryFields(entry, client, devices?.labelOf(client)) };
  };
  return selectRecent(memory, pick, limit, after);
}

/** It goes by the client as it is shown, or a filter would tell which address lies behind an encrypted one. */
function clientFilter(
  wanted: string | undefined,
  { algorithm }: Config["ip_encryption"],
  devices: DeviceDirectory | undefined,
): (client: string) => boolean {
  if (wanted === undefined) return () => true;
  if (algorithm === "ipcrypt-nd" || algorithm === "ipcrypt-ndx")
    throw new Refusal(400, `client: under ${algorithm} a client looks different each time, so none can be chosen`);
  const networks = new NetworkSet(networksOf(wanted, devices));
  return (client) => {
    const address = parseAddress(client);
    return address !== undefined && networks.has(address);
  };
}

function networksOf(client: string, devices: DeviceDirectory | undefined): Network[] {
  const network = parseNetwork(client);
  if (network !== undefined) return [network];
  if (devices === undefined) throw new Refusal(400, "client: under [ip_encryption], give the address as it is shown");
  const addresses = devices.addressesOf(client);
  if (addresses.length > 0) return addresses.map((address) => ({ address, bits: IPV6_BYTES * 8 }));
  throw new Refusal(400, `client: ${JSON.stringify(client)} is no address, network or known device`);
}
