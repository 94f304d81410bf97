/** Record data that the resolver makes itself. */
import { type Address, addressToBytes, IPV4_BYTES, isIPv4, reverseName } from "./address.ts";
import { copyOf, numberBytes } from "./bytes.ts";
import { type Name, nameFromText } from "./name.ts";
import { RecordType } from "./types.ts";

export interface TypedData {
  type: number;
  data: Uint8Array;
}

export const MAX_STRING_BYTES = 255; // RFC 1035 §3.3

/** An A or an AAAA record's. */
export function addressData(address: Address): TypedData {
  const bytes = addressToBytes(address);
  return isIPv4(address)
    ? { type: RecordType.A, data: bytes.slice(-IPV4_BYTES) }
    : { type: RecordType.AAAA, data: bytes };
}

/** Character strings, as TXT and HINFO hold them. A long one is split. */
export function stringsData(strings: (string | Uint8Array)[]): Uint8Array {
  const parts: Uint8Array[] = [];
  for (const string of strings) {
    const bytes = typeof string === "string" ? Buffer.from(string) : string;
    for (let at = 0; at === 0 || at < bytes.length; at += MAX_STRING_BYTES) {
      const part = copyOf(bytes, at, Math.min(at + MAX_STRING_BYTES, bytes.length));
      parts.push(Uint8Array.of(part.length), part);
    }
  }
  return Buffer.concat(parts);
}

/** The numbers are the serial, refresh, retry, expire and minimum. */
export function soaData(primary: Name, mailbox: Name, numbers: number[]): Uint8Array {
  return Buffer.concat([primary, mailbox, ...numbers.map((number) => numberBytes(number >>> 0, 4))]);
}

/** An SOA that belongs to no real zone, and only says how long a denial holds (RFC 6303 §3). */
export function denialData(ttl: number): Uint8Array {
  return soaData(nameFromText("resolver.invalid"), nameFromText("nobody.invalid"), [1, 3600, 1200, 604_800, ttl]);
}

/** The name of an address's PTR record. */
export function pointerName(address: Address): string {
  return reverseName(addressData(address).data);
}
