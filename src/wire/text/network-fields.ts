/** Fields that hold prefixes, gateways and identifiers of hosts. */
import { IPV4_BYTES, IPV6_BYTES } from "../address.ts";
import { numberBytes } from "../bytes.ts";
import { ROOT } from "../name.ts";
import { base64, countedBytes, DataReader, demand, type TextField, hex, ipv4, ipv6 } from "./fields.ts";
import { literalName, next, NoTextForm, u8 } from "./fields.ts";
import { expected, numberFrom } from "./words.ts";

/** Groups of hex digits, as in `00-00-5e-00-53-2a`. */
function hexGroups(count: number, groupBytes: number, separator: string): TextField {
  const group = `[\\da-f]{1,${2 * groupBytes}}`;
  const pattern = new RegExp(`^${group}(${separator}${group}){${count - 1}}$`, "i");
  return {
    parse(words) {
      const word = next(words);
      if (!pattern.test(word)) throw expected(`${count} groups of hex digits with '${separator}' between them`, word);
      return Buffer.concat(word.split(separator).map((digits) => numberBytes(Number.parseInt(digits, 16), groupBytes)));
    },
    print: (data) => Array.from({ length: count }, () => data.take(groupBytes).toHex()).join(separator),
  };
}

export const eui48 = hexGroups(6, 1, "-"); // RFC 7043 §3.2
export const eui64 = hexGroups(8, 1, "-");
export const ilnp64 = hexGroups(4, 2, ":"); // RFC 6742 §2.1.2

/** By IANA's address family number. */
const FAMILIES = new Map([
  [1, { address: ipv4, bytes: IPV4_BYTES }],
  [2, { address: ipv6, bytes: IPV6_BYTES }],
]);
const NEGATED = 0x80;

/** One item of an APL record. Its address is kept without the zeros at its end (RFC 3123 §4, §5). */
export const addressPrefix: TextField = {
  parse(words) {
    const word = next(words);
    const [, negation, number, address, bits] = /^(!?)(\d+):(.+)\/(\d+)$/.exec(word) ?? [];
    const family = FAMILIES.get(Number(number));
    if (family === undefined) throw expected("a prefix, such as 1:192.0.2.0/24 or !2:2001:db8::/32", word);
    const bytes = family.address.parse([address], ROOT);
    const length = bytes.findLastIndex((byte) => byte !== 0) + 1;
    const sizes = Uint8Array.of(numberFrom(bits, 8 * family.bytes), negation === "" ? length : length | NEGATED);
    return Buffer.concat([numberBytes(Number(number), 2), sizes, bytes.subarray(0, length)]);
  },
  print(data) {
    const [number, bits, length] = [data.number(2), data.number(1), data.number(1)];
    const bytes = data.take(length & ~NEGATED);
    const family = FAMILIES.get(number);
    if (family === undefined) throw new NoTextForm();
    demand(bits <= 8 * family.bytes && bytes.length <= family.bytes && bytes.at(-1) !== 0);
    const address = family.address.print(new DataReader(Buffer.concat([bytes], family.bytes)));
    return `${length & NEGATED ? "!" : ""}${number}:${address}/${bits}`;
  },
};

const noGateway: TextField = {
  parse(words) {
    const word = words.shift() ?? ".";
    if (word !== ".") throw expected("'.', since type 0 has no address", word);
    return new Uint8Array();
  },
  print: () => ".",
};

/** By the number of their type (RFC 4025 §2.3, RFC 8777 §4.2.3). */
const GATEWAYS = [noGateway, ipv4, ipv6, literalName];

function gatewayTypeFrom(words: string[]): number {
  return numberFrom(next(words), GATEWAYS.length - 1);
}

function gatewayToText(type: number, data: DataReader): string {
  if (type >= GATEWAYS.length) throw new NoTextForm();
  return GATEWAYS[type].print(data);
}

/** IPSECKEY has its key's algorithm between the gateway's type and the gateway (RFC 4025 §3.1). */
export const ipsecGateway: TextField = {
  parse(words, origin) {
    const type = gatewayTypeFrom(words);
    return Buffer.concat([Uint8Array.of(type), u8.parse(words, origin), GATEWAYS[type].parse(words, origin)]);
  },
  print(data) {
    const type = data.number(1);
    return `${type} ${u8.print(data)} ${gatewayToText(type, data)}`;
  },
};

const DISCOVERY_OPTIONAL = 0x80;

/** AMTRELAY's flag and type share a byte (RFC 8777 §4.2). */
export const amtRelay: TextField = {
  parse(words, origin) {
    const flag = numberFrom(next(words), 1) * DISCOVERY_OPTIONAL;
    const type = gatewayTypeFrom(words);
    return Buffer.concat([Uint8Array.of(flag | type), GATEWAYS[type].parse(words, origin)]);
  },
  print(data) {
    const byte = data.number(1);
    const type = byte & ~DISCOVERY_OPTIONAL;
    return `${byte & DISCOVERY_OPTIONAL ? 1 : 0} ${type} ${gatewayToText(type, data)}`;
  },
};

const MAX_KEY_BYTES = 0xffff;

/** HIP's algorithm, tag and key, whose lengths come first (RFC 8005 §5, §6). */
export const hostIdentity: TextField = {
  parse(words, origin) {
    const algorithm = u8.parse(words, origin);
    const tag = countedBytes(hex.parse([next(words)], origin));
    const key = base64.parse([next(words)], origin);
    if (key.length > MAX_KEY_BYTES) throw new Error(`the key is over ${MAX_KEY_BYTES} bytes`);
    return Buffer.concat([tag.subarray(0, 1), algorithm, numberBytes(key.length, 2), tag.subarray(1), key]);
  },
  print(data) {
    const [tagBytes, algorithm, keyBytes] = [data.number(1), data.number(1), data.number(2)];
    demand(tagBytes > 0 && keyBytes > 0);
    return `${algorithm} ${data.take(tagBytes).toHex()} ${data.take(keyBytes).toBase64()}`;
  },
};
