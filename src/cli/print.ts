/** Standard output, where text from the network or from a list must not steer the terminal. */
import { jsonText, printable } from "../observe/console.ts";

export function print(line: string): void {
  console.log("%s", printable(line));
}

export function printJson(value: unknown): void {
  console.log("%s", jsonText(value, 2));
}
