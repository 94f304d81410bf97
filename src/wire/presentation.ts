/** Records to and from master-file text (RFC 1035 §5.1). One table of layouts drives both directions. */
import { joined, MalformedMessage } from "./bytes.ts";
import { NAMES_IN_DATA } from "./data-names.ts";
import type { ResourceRecord } from "./message.ts";
import { type Name, ROOT } from "./name.ts";
import { entriesIn } from "./text/entries.ts";
import { DataReader, hex, NoTextForm } from "./text/fields.ts";
import { type Layout, LAYOUTS } from "./text/layouts.ts";
import { absolute, numberFrom, shown } from "./text/words.ts";
import { isDataType, RecordType, typeToText } from "./types.ts";

const { A, AAAA, CNAME, DNAME, MX, NS, PTR, SRV, TXT } = RecordType;
const MAX_DATA_BYTES = 0xffff;
const READ_TYPES = new Set([A, AAAA, DNAME, SRV]);
/** The bulk of large zones. Whatever their fields accept is valid, so it need not be read back. */
const ALWAYS_SOUND = new Set([A, AAAA, CNAME, MX, NS, PTR, SRV, TXT]);
const GENERIC_MARK = "\\#"; // RFC 3597 §5

export function recordToText({ name, ttl, type, data }: ResourceRecord): string {
  return `${absolute(name)} ${ttl} ${typeToText(type)} ${dataToText(type, data)}`;
}

/** Always printable ASCII, with names in lower case. Unknown types and malformed data take the generic form. */
export function dataToText(type: number, data: Uint8Array): string {
  return typedText(type, data) ?? genericText(data);
}

function genericText(data: Uint8Array): string {
  return `${GENERIC_MARK} ${data.length} ${data.toHex()}`.trimEnd();
}

/** Whether a zone can hold this data, whose names must not be compressed. A type without a layout takes any bytes. */
export function isValidData(type: number, data: Uint8Array): boolean {
  if (!isDataType(type) || data.length > MAX_DATA_BYTES) return false;
  return !LAYOUTS.has(type) || typedText(type, data) !== undefined;
}

/**
 * Whether stored data is safe to serve. Earlier versions stored any bytes for a type without a layout, so only what the
 * resolver itself reads is checked: addresses, and the names that it follows or compresses.
 */
export function isServableData(type: number, data: Uint8Array): boolean {
  if (READ_TYPES.has(type) || NAMES_IN_DATA.get(type)?.compress) return isValidData(type, data);
  return isDataType(type) && data.length <= MAX_DATA_BYTES;
}

/** Names without a final dot lie under `origin`. Throws an error that says what to write instead. */
export function dataFromText(type: number, text: string, origin: Name = ROOT): Uint8Array {
  const [entry, another] = entriesIn(text);
  if (entry?.fault !== undefined) throw new Error(entry.fault);
  if (another !== undefined) throw new Error("the data has several lines; put ( parentheses ) around them");
  return dataFromWords(type, entry?.words ?? [], origin);
}

export function dataFromWords(type: number, words: string[], origin: Name): Uint8Array {
  if (!isDataType(type)) throw new Error(`${typeToText(type)} belongs in messages, and is not a type of data`);
  const data = words[0] === GENERIC_MARK ? genericData(words) : typedData(type, [...words], origin);
  if (data.length > MAX_DATA_BYTES) throw new Error(`the data is over ${MAX_DATA_BYTES} bytes; shorten it`);
  if (words[0] !== GENERIC_MARK && ALWAYS_SOUND.has(type)) return data;
  if (!isValidData(type, data)) throw new Error(`these bytes are not valid ${typeToText(type)} data`);
  return data;
}

function typedText(type: number, data: Uint8Array): string | undefined {
  const layout = LAYOUTS.get(type);
  if (layout === undefined) return undefined;
  const reader = new DataReader(data);
  try {
    const words = Object.values(layout).map((field) => field.print(reader));
    return reader.rest.length === 0 ? words.join(" ").trimEnd() : undefined;
  } catch (error) {
    if (error instanceof NoTextForm) return genericText(data);
    if (error instanceof MalformedMessage) return undefined;
    throw error;
  }
}

function typedData(type: number, words: string[], origin: Name): Uint8Array {
  const layout = LAYOUTS.get(type);
  if (layout === undefined) throw new Error(`write ${typeToText(type)} data in the generic form: \\# LENGTH HEX`);
  const parts = Object.keys(layout).map((label) => {
    try {
      return layout[label].parse(words, origin);
    } catch (error) {
      if (!(error instanceof Error)) throw error;
      throw new Error(`bad ${label.includes(" ") ? "data" : label}: ${error.message}; ${usage(type, layout)}`, {
        cause: error,
      });
    }
  });
  if (words.length > 0)
    throw new Error(`${shown(words[0])} is left over; ${usage(type, layout)}, and ';' before a comment`);
  return joined(parts);
}

function usage(type: number, layout: Layout): string {
  return `write ${typeToText(type)} ${Object.keys(layout).join(" ").toUpperCase()}`;
}

function genericData([, length = "", ...digits]: string[]): Uint8Array {
  const bytes = numberFrom(length, MAX_DATA_BYTES);
  const data = digits.length === 0 ? new Uint8Array() : hex.parse(digits, ROOT);
  if (data.length !== bytes) throw new Error(`the length says ${bytes} bytes, but ${data.length} follow; correct one`);
  return data;
}
