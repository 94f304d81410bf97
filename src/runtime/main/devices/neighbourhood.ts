import { readNeighbours } from "../../../system/neighbours.ts";
import { addressFromBytes, formatAddress } from "../../../wire/address.ts";
import { type Links, NO_LINKS, readLinks } from "./links.ts";

/** The kernel forgets an idle neighbour within minutes, and `resolver log` looks further back. */
const DEPARTED_SECONDS = 3600;
const SILENT_SECONDS = 60;
const MAX_REMEMBERED = 4096;

/** Addresses that are each kept for a while. When full, the oldest is dropped. */
class ExpiringMap<Value> {
  readonly values = new Map<string, Value>();
  readonly #ends = new Map<string, number>();

  constructor(private readonly seconds: number) {}

  add(address: string, value: Value, now: number): void {
    this.delete(address);
    this.values.set(address, value);
    this.#ends.set(address, now + this.seconds);
  }

  delete(address: string): void {
    this.values.delete(address);
    this.#ends.delete(address);
  }

  /** Returns whether any were removed. */
  trim(now: number): boolean {
    const { size } = this.values;
    for (const [address, end] of this.#ends) {
      if (end > now && this.values.size <= MAX_REMEMBERED) break;
      this.delete(address);
    }
    return this.values.size < size;
  }
}

/** The kernel's neighbours, now and lately. */
export class Neighbourhood {
  links: Links = NO_LINKS;
  /** MAC addresses, by IP address. */
  present = new Map<string, string>();
  readonly departed = new ExpiringMap<string>(DEPARTED_SECONDS);
  /** Addresses that were solicited in vain. */
  readonly silent = new ExpiringMap<true>(SILENT_SECONDS);

  /** Returns whether anything has changed. */
  refresh(now: number): boolean {
    const links = readLinks();
    const present = new Map(
      readNeighbours().map(({ address, mac }) => [formatAddress(addressFromBytes(address)), mac]),
    );
    const changed = !Bun.deepEquals([links, present], [this.links, this.present]);
    for (const [address, mac] of this.present) if (!present.has(address)) this.departed.add(address, mac, now);
    for (const address of present.keys()) this.departed.delete(address);
    [this.links, this.present] = [links, present];
    return [changed, this.departed.trim(now), this.silent.trim(now)].includes(true);
  }
}
