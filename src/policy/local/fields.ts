/** The names and addresses in a line of a file of local names. */
import { domainFrom } from "../../config/lines.ts";
import { parseAddress } from "../../wire/address.ts";
import type { Name } from "../../wire/name.ts";
import { addressData, type TypedData } from "../../wire/rdata.ts";

export const MAX_ADDRESSES = 256;

export function tooManyAddresses(): Error {
  return new Error(`a name may have at most ${MAX_ADDRESSES} addresses`);
}

export function addressRecord(text: string): TypedData {
  const address = parseAddress(text);
  if (address === undefined) throw new Error(`${JSON.stringify(text)} is not an IP address`);
  if (text.includes("%")) throw new Error(`${JSON.stringify(text)} names an interface, which DNS cannot carry`);
  return addressData(address);
}

/** The name of one host. A mistyped address is refused, rather than taken for a name. */
export function hostFrom(text: string): Name {
  if (/^\.|[*?=,:/[\]@#]|^[\d.]+$/.test(text)) throw new Error(`${JSON.stringify(text)} is not a host name`);
  return domainFrom(text);
}
