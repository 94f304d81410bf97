/** Standard output, where text from the network or from a list must not steer the terminal. */
import { printable } from "../observe/console.ts";

export function print(line: string): void {
  console.log("%s", printable(line));
}

/** `JSON.stringify` leaves DEL, the C1 controls and the marks that reorder text as they are. */
export function printJson(value: unknown): void {
  const escape = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  console.log("%s", JSON.stringify(value, null, 2).replace(/[\u007f-\uffff]/g, escape));
}
