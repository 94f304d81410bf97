/** The `key=value` parameters of SVCB and HTTPS records (RFC 9460 §2.1, §7, §8). */
import { numberBytes } from "../bytes.ts";
import { ROOT } from "../name.ts";
import { SvcKey } from "../svcb.ts";
import { base64, countedBytes, DataReader, demand, type TextField, ipv4, ipv6, u16 } from "./fields.ts";
import { bytesFrom, expected, isQuoted, latin1, quoted } from "./words.ts";

/** A value's text has one character for each byte, and is already free of quotes and escapes. */
interface Value {
  parse: (text: string) => Uint8Array;
  print: (data: DataReader) => string;
}

type Params = Map<number, Uint8Array>;

const U16_BYTES = 2;
const MAX_U16 = 0xffff;
const ALPN = 1;
const NO_DEFAULT_ALPN = 2;

const opaque: Value = { parse: (text) => Buffer.from(text, "latin1"), print: (data) => latin1(data.take()) };

const nothing: Value = {
  parse(text) {
    if (text !== "") throw expected("no value", text);
    return new Uint8Array();
  },
  print: () => "",
};

const protocol: Value = {
  parse: (text) => countedBytes(opaque.parse(text)),
  print(data) {
    const id = data.counted();
    demand(id.length > 0);
    return latin1(id);
  },
};

const mandatory: Value = {
  parse(text) {
    const keys = itemsOf(text).map(keyFrom);
    return Buffer.concat(keys.toSorted((a, b) => a - b).map((key) => numberBytes(key, U16_BYTES)));
  },
  print: (data) => keysIn(data).map(keyToText).join(","),
};

/** In the order of their numbers. */
const KEYS: [name: string, value: Value][] = [
  ["mandatory", mandatory],
  ["alpn", listOf(protocol)],
  ["no-default-alpn", nothing],
  ["port", single(u16)],
  ["ipv4hint", listOf(single(ipv4))],
  ["ech", single(base64)],
  ["ipv6hint", listOf(single(ipv6))],
  ["dohpath", opaque], // RFC 9461
  ["ohttp", nothing], // RFC 9540
];

function single(field: TextField): Value {
  return { parse: (text) => field.parse(text === "" ? [] : [text], ROOT), print: field.print };
}

function listOf(item: Value): Value {
  return {
    parse: (text) => Buffer.concat(itemsOf(text).map(item.parse)),
    print: (data) => data.repeat(() => item.print(data).replace(/[,\\]/g, "\\$&")).join(","),
  };
}

/** Items have a second level of escapes, for commas (RFC 9460 Appendix A.1). */
function itemsOf(text: string): string[] {
  const items: string[] = text.match(/(?:[^,\\]|\\[,\\])+/g) ?? [];
  if (text === "" || items.join(",") !== text) throw expected("values with one comma between them", text);
  return items.map((item) => item.replace(/\\(.)/g, "$1"));
}

function keyFrom(word: string): number {
  const digits = /^key(\d+)$/i.exec(word)?.[1];
  const key = digits === undefined ? KEYS.findIndex(([name]) => name === word.toLowerCase()) : Number(digits);
  if (key < 0 || key > MAX_U16) throw expected(`${KEYS.map(([name]) => name).join(", ")} or keyNUMBER`, word);
  return key;
}

function keyToText(key: number): string {
  return KEYS[key]?.[0] ?? `key${key}`;
}

function keysIn(data: DataReader): number[] {
  return data.repeat(() => data.number(U16_BYTES));
}

function ascends(keys: number[]): boolean {
  return keys.every((key, index) => index === 0 || key > keys[index - 1]);
}

/** Why a client would have to reject these parameters, if it would. */
function conflictIn(params: Params): string | undefined {
  if (params.has(NO_DEFAULT_ALPN) && !params.has(ALPN)) return "no-default-alpn needs alpn beside it";
  const list = params.get(SvcKey.Mandatory);
  const keys = list === undefined ? [] : keysIn(new DataReader(list));
  if (!ascends([SvcKey.Mandatory, ...keys])) return "mandatory names itself, or a key twice";
  const absent = keys.find((key) => !params.has(key));
  return absent === undefined ? undefined : `mandatory names ${keyToText(absent)}, which is not given`;
}

function parse(words: string[]): Uint8Array {
  const params: Params = new Map();
  for (let word = words.shift(); word !== undefined; word = words.shift()) {
    const [name] = word.split("=", 1);
    const key = keyFrom(name);
    const valueFollows = word === `${name}=` && isQuoted(words[0] ?? "");
    const text = latin1(bytesFrom(valueFollows ? (words.shift() ?? "") : word.slice(name.length + 1)));
    if (params.has(key)) throw new Error(`${keyToText(key)} is given twice`);
    if (text.length > MAX_U16) throw new Error(`${keyToText(key)} is over ${MAX_U16} bytes`);
    params.set(key, (/^key/i.test(name) ? opaque : KEYS[key][1]).parse(text));
  }
  const conflict = conflictIn(params);
  if (conflict !== undefined) throw new Error(conflict);
  const sorted = [...params].toSorted(([a], [b]) => a - b);
  return Buffer.concat(
    sorted.flatMap(([key, value]) => [numberBytes(key, U16_BYTES), numberBytes(value.length, U16_BYTES), value]),
  );
}

function print(data: DataReader): string {
  if (data.rest.length === 0) return "";
  const params = data.repeat(() => [data.number(U16_BYTES), data.counted(U16_BYTES)] as const);
  demand(ascends(params.map(([key]) => key)) && conflictIn(new Map(params)) === undefined);
  return params.map(([key, value]) => paramToText(key, new DataReader(value))).join(" ");
}

function paramToText(key: number, value: DataReader): string {
  const text = (KEYS[key]?.[1] ?? opaque).print(value);
  demand(value.rest.length === 0);
  if (text === "") return keyToText(key);
  return `${keyToText(key)}=${/^[\w,.:+/=-]+$/.test(text) ? text : quoted(opaque.parse(text))}`;
}

export const serviceParams: TextField = { parse, print };
