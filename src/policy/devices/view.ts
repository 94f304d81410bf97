/** What a worker knows of devices. The main thread works it out, so that a worker has only to look it up. */
import type { Config } from "../../config/schema.ts";
import { type Address, type Network, parseAddress } from "../../wire/address.ts";
import { nameFromText, nameToText } from "../../wire/name.ts";
import type { Group } from "../../clients/groups.ts";
import { ExactBuilder, type ExactTable } from "../local/exact-builder.ts";
import { addressRecord } from "../local/fields.ts";
import { ADDRESS_BITS, type Runs, runsOf } from "../../clients/networks.ts";
import type { DeviceDirectory } from "./directory.ts";
import type { Lease } from "./leases.ts";

/** No group names the device, if it is one. */
export const NO_GROUP = -1;
/** The address is on one of this host's links, and has yet to be traced to a device. */
export const UNIDENTIFIED = -2;

const MAX_ADDRESSES_PER_NAME = 16;
/** Any device can ask for any name, and these would draw the others' traffic to it. */
const RESERVED_NAMES = ["wpad", "isatap", "localhost"];

export interface DeviceView {
  /** For each address, a group's index, `NO_GROUP` or `UNIDENTIFIED`. Undefined if no group has `devices`. */
  groups: Runs | undefined;
  names: ExactTable | undefined;
}

export const NO_DEVICES: DeviceView = { groups: undefined, names: undefined };

/** `untraceable` are addresses on the `links` for which no query should wait. */
export function groupsByAddress(
  groups: Group[],
  directory: DeviceDirectory,
  links: Network[],
  untraceable: string[],
): Runs {
  const indexes = new Map(groups.flatMap(({ devices }, index) => devices.map((device) => [device, index])));
  const groupOf = (identities: string[]): number =>
    identities.map((identity) => indexes.get(identity)).find((index) => index !== undefined) ?? NO_GROUP;
  const host = (address: Address): Network => ({ address, bits: ADDRESS_BITS });
  const others = untraceable.map((text) => parseAddress(text)).filter((address) => address !== undefined);
  const entries = [
    ...links.map((network) => ({ network, value: UNIDENTIFIED })),
    ...others.map((address) => ({ network: host(address), value: NO_GROUP })),
    ...directory.identities().map(([address, identities]) => ({ network: host(address), value: groupOf(identities) })),
  ];
  return runsOf(entries, NO_GROUP);
}

/** A, AAAA and PTR records for the leases that have names. */
export function leaseNames({ devices }: Config, leases: Lease[]): ExactTable | undefined {
  if (devices?.domain === undefined) return undefined;
  const domain = nameToText(devices.domain);
  const table = new ExactBuilder(devices.ttl);
  for (const [host, named] of Map.groupBy(leases, ({ name }) => name)) {
    if (host === undefined || RESERVED_NAMES.includes(host)) continue;
    const name = nameFromText(domain === "." ? host : `${host}.${domain}`);
    for (const record of named.slice(-MAX_ADDRESSES_PER_NAME).map(({ address }) => addressRecord(address))) {
      table.add(name, record);
      table.addReverse(record, name);
    }
  }
  return table.build();
}
