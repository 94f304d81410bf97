/** Names and their records, as they are gathered from a file. */
import { domainFrom } from "../../config/lines.ts";
import { parseAddress, reverseName } from "../../wire/address.ts";
import { type Name, nameFromText, nameToText } from "../../wire/name.ts";
import { addressData, type TypedData } from "../../wire/rdata.ts";
import { RecordType } from "../../wire/types.ts";

const MAX_RECORDS = 256;

export interface Entry {
  records: TypedData[];
  /** The file and line that first gave it. */
  at: string;
}

export interface NamedEntry extends Entry {
  name: Name;
}

export class Table {
  readonly #entries = new Map<string, NamedEntry>();

  get entries(): NamedEntry[] {
    return [...this.#entries.values()];
  }

  add(name: Name, record: TypedData, at: string): void {
    const key = nameToText(name);
    const entry = this.#entries.get(key) ?? { name, records: [], at };
    this.#entries.set(key, entry);
    addRecord(entry, record);
  }

  /** Maps an address back to a name. The first name wins, and `0.0.0.0` and `::` are nobody's address. */
  addReverse(address: TypedData, name: Name, at: string): void {
    if (address.data.every((byte) => byte === 0)) return;
    const reverse = reverseName(address.data);
    if (!this.#entries.has(reverse)) this.add(nameFromText(reverse), { type: RecordType.PTR, data: name }, at);
  }
}

export function addRecord({ records }: Entry, record: TypedData): void {
  if (records.some(({ type, data }) => type === record.type && Buffer.compare(data, record.data) === 0)) return;
  if (records.length === MAX_RECORDS) throw new Error(`a name may have at most ${MAX_RECORDS} addresses`);
  records.push(record);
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
