/** The fields of types that have fallen out of use, but are still registered and still found in old zone files. */
import { IPV6_BYTES } from "../address.ts";
import type { Name } from "../name.ts";
import { typeToText } from "../types.ts";
import { bitsFor, typeFrom } from "./dnssec-fields.ts";
import {
  base64,
  DataReader,
  demand,
  type TextField,
  hex,
  ipv6,
  literalName,
  mnemonic,
  next,
  NoTextForm,
} from "./fields.ts";
import { expected, latin1, numberFrom } from "./words.ts";

/** The rest of the data, as a bit for each number up to `most`. */
function bitmap(most: number, numberOf: (word: string) => number, textOf: (number: number) => string): TextField {
  return {
    parse(words) {
      const numbers = words.splice(0).map(numberOf);
      const tooHigh = numbers.find((number) => number > most);
      if (tooHigh !== undefined) throw expected(`a number up to ${most}`, textOf(tooHigh));
      return bitsFor(numbers);
    },
    print(data) {
      const bits = data.take();
      demand(8 * bits.length <= most + 1);
      if (bits.at(-1) === 0) throw new NoTextForm();
      const numbers = Array.from({ length: 8 * bits.length }, (_, number) => number);
      return numbers
        .filter((number) => bits[number >> 3] & (0x80 >> (number & 7)))
        .map(textOf)
        .join(" ");
    },
  };
}

export const nxtTypes = bitmap(127, typeFrom, typeToText); // RFC 2535 §5.2

export const ipProtocol = mnemonic(1, { TCP: 6, UDP: 17 });

const SERVICES = new Map(
  Object.entries({
    echo: 7,
    discard: 9,
    systat: 11,
    daytime: 13,
    netstat: 15,
    qotd: 17,
    chargen: 19,
    "ftp-data": 20,
    ftp: 21,
    ssh: 22,
    telnet: 23,
    smtp: 25,
    time: 37,
    whois: 43,
    domain: 53,
    tftp: 69,
    gopher: 70,
    finger: 79,
    http: 80,
    www: 80,
    pop3: 110,
    sunrpc: 111,
    auth: 113,
    nntp: 119,
    ntp: 123,
    imap: 143,
    snmp: 161,
    https: 443,
  }),
);
const MAX_PORT = 0xffff;

/** WKS (RFC 1035 §3.4.2). */
export const ports = bitmap(MAX_PORT, (word) => SERVICES.get(word.toLowerCase()) ?? numberFrom(word, MAX_PORT), String);

function dottedHexFrom(word: string, origin: Name): Uint8Array {
  return hex.parse([word.replaceAll(".", "")], origin);
}

/** RFC 1706 §7. */
export const nsap: TextField = {
  parse(words, origin) {
    const word = next(words);
    if (!/^0x/i.test(word)) throw expected("0x and hex digits", word);
    return dottedHexFrom(word.slice(2), origin);
  },
  print: (data) => `0x${hex.print(data)}`,
};

const enum AtmFormat {
  EndSystem = 0,
  E164 = 1,
}

/** Hex digits, or `+` and a telephone number. Dots may break up either. */
export const atmAddress: TextField = {
  parse(words, origin) {
    const word = next(words);
    if (!/^\+[\d.]+$/.test(word))
      return Buffer.concat([Uint8Array.of(AtmFormat.EndSystem), dottedHexFrom(word, origin)]);
    return Buffer.concat([Uint8Array.of(AtmFormat.E164), Buffer.from(word.replace(/\D/g, ""))]);
  },
  print(data) {
    const format = data.number(1);
    if (format === AtmFormat.EndSystem) return hex.print(data);
    if (format !== AtmFormat.E164) throw new NoTextForm();
    const digits = latin1(data.take());
    demand(/^\d+$/.test(digits));
    return `+${digits}`;
  },
};

const IPV6_BITS = 8 * IPV6_BYTES;

/** The length of a prefix, the bits of the address after it, and the name that has the prefix (RFC 2874 §3.1). */
export const a6: TextField = {
  parse(words, origin) {
    const bits = numberFrom(next(words), IPV6_BITS);
    const suffix = bits < IPV6_BITS ? ipv6.parse(words, origin).subarray(bits >> 3) : new Uint8Array();
    if (suffix.length > 0) suffix[0] &= 0xff >> (bits & 7);
    return Buffer.concat([Uint8Array.of(bits), suffix, ...(bits > 0 ? [literalName.parse(words, origin)] : [])]);
  },
  print(data) {
    const bits = data.number(1);
    demand(bits <= IPV6_BITS);
    const words = [String(bits)];
    if (bits < IPV6_BITS) {
      const suffix = data.take(IPV6_BYTES - (bits >> 3));
      demand(suffix[0] <= 0xff >> (bits & 7));
      words.push(ipv6.print(new DataReader(Buffer.concat([new Uint8Array(bits >> 3), suffix]))));
    }
    if (bits > 0) words.push(literalName.print(data));
    return words.join(" ");
  },
};

/** DOA writes `-` for no data. */
export const base64OrDash: TextField = {
  parse(words, origin) {
    if (words[0] !== "-") return base64.parse(words, origin);
    words.shift();
    return new Uint8Array();
  },
  print: (data) => data.take().toBase64() || "-",
};
