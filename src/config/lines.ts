/** Rule files: one rule a line, and `#` comments. */
import { existsSync } from "node:fs";
import { domainToASCII } from "node:url";
import { messageOf } from "../system/errors.ts";
import { type Name, nameFromText } from "../wire/name.ts";
import { type Problems, readText } from "./problems.ts";

/** Calls `read` with each rule. What it throws is recorded with the file and the line. `key` names the file's setting. */
export function readRules(
  key: string,
  file: string,
  problems: Problems,
  read: (rule: string, at: string, line: number) => void,
): void {
  if (/\n|\s[^/]*$/.test(file) && !existsSync(file))
    return problems.error(
      key,
      `there is no file ${JSON.stringify(file)}; this key takes a file's name, and the rules go in that file`,
    );
  const text = problems.attempt(key, () => readText(file)) ?? "";
  text.split(/\r\n|\r|\n/).forEach((line, index) => {
    const rule = line.replace(/(^|\s)#.*/, "").trim();
    const at = `${file}: line ${index + 1}`;
    try {
      if (rule !== "") read(rule, at, index + 1);
    } catch (error) {
      problems.errors.push(`${at}: ${messageOf(error)}`);
    }
  });
}

/** A domain, or the host in a pasted URL. Without a scheme, the slash of RFC 2317's `0/25.2.0.192…` starts no path. */
export function hostFrom(text: string): Name {
  const given = text.trim();
  const hasScheme = /^[a-z][a-z\d+.-]*:\/\//i.test(given);
  if (!hasScheme && !/^[^/:]+\.\p{L}[^/.:]*\.?(:\d+$|(:\d+)?\/)/u.test(given)) return domainFrom(given);
  const host = URL.parse(hasScheme ? given : `https://${given}`)?.hostname;
  if (!host) throw new Error(`${JSON.stringify(text)} is not a URL with a host`);
  if (/^(\[.*|[\d.]+)$/.test(host))
    throw new Error(`the host of that URL is an address, ${host}, so DNS plays no part`);
  return domainFrom(host);
}

/** A domain as people write it, where it stands for its subdomains too: `*.` and Unicode are allowed. */
export function domainFrom(text: string): Name {
  const bare = text.replace(/^\*?\.(?=.)/, "");
  if (bare.includes("*")) throw new Error(`${JSON.stringify(text)} has a '*' that is not its first label`);
  return nameFromText(/[^ -~]/.test(bare) ? domainToASCII(bare) || bare : bare);
}
