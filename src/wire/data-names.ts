/** Where names lie in record data, worked out once from the layouts. */
import { copyOf } from "./bytes.ts";
import { foldByte, skipPlainName } from "./name.ts";
import type { TypedData } from "./rdata.ts";
import { compressibleName, type TextField, name, string } from "./text/fields.ts";
import { LAYOUTS } from "./text/layouts.ts";

/** Names that follow one another. All are expanded on reading. */
export interface NamesInData {
  at: number;
  /** How many character strings lie between `at` and the names. */
  strings: number;
  count: number;
  compress: boolean;
  /** Nothing follows them. */
  areLast: boolean;
}

const isName = (field: TextField): boolean => field === name || field === compressibleName;

function namesAmong(fields: TextField[]): NamesInData {
  const first = fields.findIndex(isName);
  const before = fields.slice(0, first);
  return {
    at: before.reduce((sum, { bytes = 0 }) => sum + bytes, 0),
    strings: before.filter((field) => field === string).length,
    count: fields.filter(isName).length,
    compress: fields[first] === compressibleName,
    areLast: isName(fields[fields.length - 1]),
  };
}

/** By type. It leaves out names that messages and signatures treat as any other bytes, such as an NSEC's. */
export const NAMES_IN_DATA: ReadonlyMap<number, NamesInData> = new Map(
  [...LAYOUTS].flatMap(([type, layout]) => {
    const fields = Object.values(layout);
    return fields.some(isName) ? [[type, namesAmong(fields)] as const] : [];
  }),
);

export function firstNameAt(bytes: Uint8Array, dataAt: number, end: number, names: NamesInData): number {
  let at = dataAt + names.at;
  for (let left = names.strings; left > 0 && at < end; left--) at += bytes[at] + 1;
  return at;
}

/** A record's data with its names in lower case, as it is signed (RFC 4034 §6.2). */
export function foldNamesInData({ type, data }: TypedData): Uint8Array {
  const names = NAMES_IN_DATA.get(type);
  if (names === undefined) return data;
  const folded = copyOf(data);
  let at = firstNameAt(data, 0, data.length, names);
  for (let left = names.count; left > 0; left--)
    for (const end = skipPlainName(data, at, data.length); at < end; at++) folded[at] = foldByte(data[at]);
  return folded;
}
