/** Output. Control characters are escaped, since text from the network or a list could hold terminal commands. */
import { consoleSink, jsonText, printable } from "../observe/console.ts";
import { Level, Log } from "../observe/log.ts";

export function print(line: string): void {
  console.log("%s", printable(line));
}

export function printJson(value: unknown): void {
  console.log("%s", jsonText(value, 2));
}

export function printError(line: string): void {
  console.error("%s", printable(line));
}

/** The log of a command that runs part of the server. */
export function warningLog(): Log {
  return new Log(consoleSink(), Level.Warning);
}
