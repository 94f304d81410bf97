/** Standard output, where text from the network or from a list must not steer the terminal. */
import { printable } from "../observe/console.ts";

export function print(line: string): void {
  console.log("%s", printable(line));
}

export function printJson(value: unknown): void {
  console.log("%s", jsonText(value, 2));
}

/** `JSON.stringify` leaves DEL, the C1 controls and the marks that reorder text as they are. */
export function jsonText(value: unknown, indent: number = 0): string {
  const escape = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(value, null, indent).replace(/[\u007f-\uffff]/g, escape);
}
