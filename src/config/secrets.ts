/** Finds placeholders that were left where a secret belongs. No message here may quote a secret. */
import { unescape } from "node:querystring";
import type { Problems } from "./problems.ts";
import type { Config } from "./schema.ts";

/** Template variables. Most must be the whole text, since a random password can hold any few characters. */
const VARIABLES = [
  /\$\{[A-Za-z_]\w*(:?[-?=][^}]*)?\}/, // ${NAME} and ${NAME:-default}
  /^\$[A-Z_][A-Z\d_]+$/,
  /^\$(\(.+\)|\{.+\})$/,
  /^\$?\{\{.+\}\}$/,
  /^\{(env[.:]|\$)\w+\}$/,
  /^<(%.+%|[A-Za-z][\w -]*)>$/,
  /^(%[A-Z_]{3,}%|@[A-Z_]{3,}@|__[A-Z_]{3,}__)$/,
];

/** Matched against the letters and digits alone, in lower case. */
const INSTRUCTIONS = [
  /^(please)?(change|replace)(me|this|it|with)/,
  /^(put|insert|enter|paste)?(your|the)[a-z\d]{0,20}(token|secret|key|password)(goes)?(here)?$/,
  /^(placeholder|x{8,}$)/,
];

/** The manual's example secrets, which look real but are public. */
const EXAMPLES = ["2b7e151628aed2a6abf7158809cf4f3c", "tablet-7f3k9q2x"];

const NOT_EXPANDED = "is a variable that nothing has filled in, and the configuration expands none";

const isVariable = (text: string): boolean => VARIABLES.some((pattern) => pattern.test(text));

/** Why this cannot be a secret that the resolver demands of others, if it cannot. */
export function placeholderFault(secret: string): string | undefined {
  if (isVariable(secret.trim())) return NOT_EXPANDED;
  const letters = secret.toLowerCase().replaceAll(/[\s_.!-]/g, "");
  return INSTRUCTIONS.some((pattern) => pattern.test(letters)) ? "is a placeholder, which anyone can guess" : undefined;
}

/** The admin token and the TSIG keys are checked where they are loaded. */
export function checkSecrets(config: Config, problems: Problems): void {
  // Another server chose these passwords, so even `changeme` may be the right one.
  const urls = {
    [config.redis?.password ? "redis.password" : "redis.url"]: config.redis?.url,
    proxy: config.proxy,
    http_proxy: config.http_proxy,
  };
  for (const [key, url] of Object.entries(urls)) {
    if (loginIn(url ?? "").some(isVariable))
      problems.error(key, `the login ${NOT_EXPANDED}; write the login itself, or use an _env key`);
  }
  const { algorithm, key } = config.ip_encryption;
  if (algorithm !== "none" && EXAMPLES.includes(key)) {
    problems.warn("ip_encryption.key", "is the manual's example; make one with `openssl rand -hex 16`");
  }
  for (const [name, { ids, roaming }] of Object.entries(config.clients)) {
    if (!roaming) continue;
    const at = `clients.${name}.ids`;
    const fix = "make one with `openssl rand -hex 16`";
    const fault = ids.map(placeholderFault).find((each) => each !== undefined);
    if (fault !== undefined) problems.error(at, `a roaming ID ${fault}; ${fix}`);
    if (ids.some((id) => EXAMPLES.includes(id))) problems.warn(at, `a roaming ID is the manual's example; ${fix}`);
  }
}

/** The user name and the password. */
function loginIn(url: string): string[] {
  const [, ...parts] = /\/\/([^:]*):?(.*)@/.exec(url) ?? [];
  return parts.map((part) => unescape(part));
}
