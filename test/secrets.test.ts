import { expect, test } from "bun:test";
import { placeholderFault } from "../src/config/secrets.ts";
import { times } from "./support/dns.ts";
import { problemsIn } from "./support/resolver.ts";

const VARIABLES = [
  "${RESOLVER_ADMIN_TOKEN}",
  "${RESOLVER_TOKEN:-none}",
  "prefix-${resolver_token}",
  "$RESOLVER_ADMIN_TOKEN",
  "$(resolver-admin-token)",
  "{{.Values.adminToken}}",
  "{{ vault_admin_token }}",
  "{env:RESOLVER_TOKEN}",
  "<resolver-admin-token>",
  "__RESOLVER_ADMIN_TOKEN__",
];
const INSTRUCTIONS = [
  "CHANGEME",
  "change-me-before-use",
  "REPLACE_WITH_A_TOKEN",
  "your-admin-token-here",
  "x".repeat(32),
];

const admin = "[admin]\nlisten_address = '127.0.0.1:9'\n";
const DEMANDED = {
  token: (text) => [`${admin}token = '${text}'`],
  token_file: (text) => [`${admin}token_file = 'f'`, { f: `${text}\r\n` }],
  secret: (text) => [`[keys.k]\nsecret = '${text}'`],
  "secret in base64": (text) => [`[keys.k]\nsecret = '${btoa(text)}'`],
  secret_file: (text) => [`[keys.k]\nsecret_file = 'f'`, { f: `${text}\n` }],
};
const PRESENTED = {
  redis: (text) => `[redis]\nurl = 'redis://:${text}@127.0.0.1:9'`,
  "the Redis user": (text) => `[redis]\nurl = 'redis://${encodeURIComponent(text)}:p@127.0.0.1:9'`,
  proxy: (text) => `proxy = 'socks5://u:${text}@127.0.0.1:9'`,
  http_proxy: (text) => `http_proxy = 'http://u:${text}@127.0.0.1:9'`,
};

test.each(Object.keys(DEMANDED))("a placeholder as %s is refused, and not quoted", async (key) => {
  for (const text of [...VARIABLES, ...INSTRUCTIONS]) {
    const problems = await problemsIn(...DEMANDED[key](text));
    expect(problems).toMatch(/is a (variable|placeholder).*openssl rand/);
    expect(problems).not.toContain(text);
  }
});

test.each(Object.keys(PRESENTED))(
  "a variable in the login for %s is refused, and a poor password is not",
  async (key) => {
    for (const text of VARIABLES) expect(await problemsIn(PRESENTED[key](text))).toContain("the login is a variable");
    for (const text of ["changeme", "$ecret", "pa$$word"])
      expect(await problemsIn(PRESENTED[key](text))).not.toContain("login");
  },
);

test.each([
  ["cookie_secret = '${COOKIE_SECRET}'", "32 hex digits"],
  ["[ip_encryption]\nalgorithm = 'ipcrypt-nd'\nkey = '${KEY}'", "32 hex digits"],
  ["[clients.a]\nroaming = true\nids = ['${ID}']", "letters, digits and hyphens"],
  ["[clients.a]\nroaming = true\nids = ['change-me']", "a roaming ID is a placeholder"],
  [`[keys.k]\nsecret = '${btoa("Replace this with your own key.\n")}'`, "is a placeholder"],
  ["[clients.a]\nroaming = true\nids = ['tablet-7f3k9q2x']", "the manual's example"],
  ["[ip_encryption]\nalgorithm = 'ipcrypt-nd'\nkey = '2b7e151628aed2a6abf7158809cf4f3c'", "the manual's example"],
])("%j is reported", async (toml, cause) => expect(await problemsIn(toml)).toContain(cause));

test("no random secret is taken for a placeholder", () => {
  const secrets = times(5000, (seed) => Buffer.from(Bun.SHA256.hash(`${seed}`))).flatMap((bytes) => [
    ...["hex", "base64", "latin1"].map((encoding) => bytes.toString(encoding)),
    String.fromCharCode(...bytes.subarray(16).map((byte) => 33 + (byte % 94))),
  ]);
  expect(secrets.filter(placeholderFault)).toEqual([]);
});
