/** The data of a LOC record (RFC 1876 §2, §3). Lengths are in centimetres, and angles in thousandths of a second. */
import { numberBytes } from "../bytes.ts";
import { type DataReader, demand, type TextField, next, NoTextForm } from "./fields.ts";
import { expected, numberFrom } from "./words.ts";

interface Axis {
  positive: string;
  negative: string;
  degrees: number;
}

const VERSION = 0;
const LATITUDE: Axis = { positive: "N", negative: "S", degrees: 90 };
const LONGITUDE: Axis = { positive: "E", negative: "W", degrees: 180 };
const SECOND = 1000;
const MINUTE = 60 * SECOND;
const DEGREE = 60 * MINUTE;
/** The equator, and the prime meridian. */
const ZERO_ANGLE = 2 ** 31;
const ZERO_ALTITUDE = 10_000_000;
const MAX_ALTITUDE = 2 ** 32 - 1 - ZERO_ALTITUDE;
const MAX_SIZE = 9e9;
/** The diameter, then the horizontal and the vertical precision. */
const DEFAULT_SIZES = ["1m", "10000m", "10m"];

function angleFrom(words: string[], { positive, negative, degrees }: Axis): Uint8Array {
  const numbers = [next(words)];
  while (numbers.length < 3 && /^[\d.]/.test(words[0] ?? "")) numbers.push(next(words));
  const [whole, minutes = "0", seconds = "0"] = numbers;
  if (!/^(?=\.?\d)0*[1-5]?\d?(\.\d{0,3})?$/.test(seconds)) throw expected("seconds from 0 to 59.999", seconds);
  const angle =
    numberFrom(whole, degrees) * DEGREE + numberFrom(minutes, 59) * MINUTE + Math.round(Number(seconds) * SECOND);
  if (angle > degrees * DEGREE) throw expected(`at most ${degrees} degrees`, numbers.join(" "));
  const side = next(words);
  if (![positive, negative].includes(side.toUpperCase())) throw expected(`${positive} or ${negative}`, side);
  return numberBytes(ZERO_ANGLE + (side.toUpperCase() === positive ? angle : -angle), 4);
}

function angleToText(data: DataReader, { positive, negative, degrees }: Axis): string {
  const signed = data.number(4) - ZERO_ANGLE;
  const angle = Math.abs(signed);
  demand(angle <= degrees * DEGREE);
  const seconds = ((angle % MINUTE) / SECOND).toFixed(3);
  return `${Math.floor(angle / DEGREE)} ${Math.floor(angle / MINUTE) % 60} ${seconds} ${signed < 0 ? negative : positive}`;
}

function lengthFrom(word: string, least: number, most: number): number {
  const length = /^[+-]?\d*(\.\d{0,2})?m?$/i.test(word) ? Math.round(Number.parseFloat(word) * 100) : Number.NaN;
  if (!(length >= least && length <= most)) throw expected(`metres from ${least / 100} to ${most / 100}`, word);
  return length;
}

/** One digit and a power of ten, so the other digits are lost. */
function sizeFrom(word: string): number {
  const digits = String(lengthFrom(word, 0, MAX_SIZE));
  return (Number(digits[0]) << 4) | (digits.length - 1);
}

function sizeToText(size: number): string {
  const [digit, power] = [size >> 4, size & 0xf];
  demand(size === 0 || (digit >= 1 && digit <= 9 && power <= 9));
  return `${(digit * 10 ** power) / 100}m`;
}

export const location: TextField = {
  parse(words) {
    const angles = [angleFrom(words, LATITUDE), angleFrom(words, LONGITUDE)];
    const altitude = ZERO_ALTITUDE + lengthFrom(next(words), -ZERO_ALTITUDE, MAX_ALTITUDE);
    const sizes = DEFAULT_SIZES.map((size) => sizeFrom(words.shift() ?? size));
    return Buffer.concat([Uint8Array.of(VERSION, ...sizes), ...angles, numberBytes(altitude, 4)]);
  },
  print(data) {
    if (data.number(1) !== VERSION) throw new NoTextForm();
    const sizes = DEFAULT_SIZES.map(() => sizeToText(data.number(1)));
    const angles = [angleToText(data, LATITUDE), angleToText(data, LONGITUDE)];
    return [...angles, `${((data.number(4) - ZERO_ALTITUDE) / 100).toFixed(2)}m`, ...sizes].join(" ");
  },
};
