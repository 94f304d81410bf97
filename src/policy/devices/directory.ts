import { parseDevice } from "../../config/devices.ts";
import { type Address, formatAddress, parseAddress } from "../../wire/address.ts";
import type { Lease } from "./leases.ts";

interface Device {
  mac: string | undefined;
  name: string | undefined;
}

/** MAC addresses, by the canonical text of an IP address. */
export type Macs = ReadonlyMap<string, string>;

/** Who is at each address. A MAC address joins a lease's name to the addresses that the device chose for itself. */
export class DeviceDirectory {
  /** More than one where the sources disagree, the likeliest first. */
  readonly #devices = new Map<string, Device[]>();

  /** `departed` are the neighbours that the kernel has forgotten. */
  constructor(leases: Lease[] = [], neighbours: Macs = new Map(), departed: Macs = new Map()) {
    const names = new Map<string, string>();
    for (const { address, mac = neighbours.get(address), name } of leases.toSorted(
      (a, b) => a.expires - b.expires || 0,
    ))
      if (mac !== undefined && name !== undefined) names.set(mac, name);
    for (const [address, mac] of departed) this.#devices.set(address, [{ mac, name: names.get(mac) }]);
    for (const { address, mac = neighbours.get(address), name } of leases)
      this.#devices.set(address, [{ mac, name: name ?? names.get(mac ?? "") }]);
    for (const [address, mac] of neighbours) {
      const leased = this.#devices.get(address) ?? [];
      // A Wi-Fi repeater puts its own MAC address on its clients' frames, so the lease still counts.
      if (leased[0]?.mac !== mac) this.#devices.set(address, [{ mac, name: names.get(mac) }, ...leased]);
    }
  }

  /** The lease name of the device at an address, or else its MAC address. */
  labelOf(address: Address | string): string | undefined {
    const device = this.#devices.get(typeof address === "string" ? address : formatAddress(address))?.[0];
    return device?.name ?? device?.mac;
  }

  /** Each known address with its label. */
  labels(): Map<string, string | undefined> {
    return new Map(this.#devices.keys().map((address) => [address, this.labelOf(address)]));
  }

  /** Every address of the device with this lease name or MAC address. */
  addressesOf(device: string): Address[] {
    const wanted = parseDevice(device) ?? "";
    return [...this.identities()].flatMap(([address, identities]) => (identities.includes(wanted) ? [address] : []));
  }

  /** Each address, with the MAC addresses and names that stand for it, the most reliable first. */
  *identities(): Generator<[Address, string[]]> {
    for (const [text, devices] of this.#devices) {
      const address = parseAddress(text);
      const identities = devices.flatMap(({ mac, name }) => [mac, name]).filter((identity) => identity !== undefined);
      if (address !== undefined) yield [address, identities];
    }
  }
}
