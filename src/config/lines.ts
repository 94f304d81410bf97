/** Rule files: one rule a line, and `#` comments. */
import { domainToASCII } from "node:url";
import { messageOf } from "../system/errors.ts";
import { type Name, nameFromText } from "../wire/name.ts";
import { type Problems, readText } from "./problems.ts";

/** Calls `read` with each rule. What it throws is recorded with the file and the line. `key` names the file's setting. */
export function readRules(
  key: string,
  file: string,
  problems: Problems,
  read: (rule: string, at: string) => void,
): void {
  const text = problems.attempt(key, () => readText(file)) ?? "";
  text.split(/\r\n|\r|\n/).forEach((line, index) => {
    const rule = line.replace(/(^|\s)#.*/, "").trim();
    const at = `${file}: line ${index + 1}`;
    try {
      if (rule !== "") read(rule, at);
    } catch (error) {
      problems.errors.push(`${at}: ${messageOf(error)}`);
    }
  });
}

/** A domain as people write it, where it stands for its subdomains too: `*.` and Unicode are allowed. */
export function domainFrom(text: string): Name {
  const bare = text.replace(/^\*?\.(?=.)/, "");
  if (bare.includes("*")) throw new Error(`${JSON.stringify(text)} has a '*' that is not its first label`);
  return nameFromText(/[^ -~]/.test(bare) ? domainToASCII(bare) || bare : bare);
}
