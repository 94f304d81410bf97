import { describe, expect, test } from "bun:test";
import { ROUTES } from "../src/admin/api.ts";
import { loadConfig, Secrets } from "../src/config/load.ts";
import { Problems } from "../src/config/problems.ts";
import { eventually, freePort, lacks, ROOT, run, scratchFolder } from "./support/harness.ts";
import { startRedis } from "./support/redis.ts";
import { problemsIn, resolverWith } from "./support/resolver.ts";

const HEX = "9f86d081884c7d659a2feaa0c55ad015";
const TOKEN = "a3bf4f1b2b0b822cd15d6c15b0f00a08";
const ADMIN = "[admin]\nlisten_address = '127.0.0.1:9'\n";

function load(toml, files = {}, secrets = Secrets.all) {
  using folder = scratchFolder({ ...files, "resolver.toml": toml });
  const problems = new Problems(folder.path("resolver.toml"));
  return { config: loadConfig(problems, secrets), errors: problems.errors };
}

describe.each([
  ["cookie_secret", "", HEX, (config) => config.cookie_secret.toHex()],
  ["proxy", "", "socks5://u:p@127.0.0.1:9", (config) => config.proxy],
  ["http_proxy", "", "http://u:p@127.0.0.1:9", (config) => config.http_proxy],
  ["token", ADMIN, HEX, (config) => config.admin.token],
  ["metrics_token", `${ADMIN}token = '${TOKEN}'\n`, HEX, (config) => config.admin.metrics_token],
  ["password", "[redis]\nurl = 'redis://127.0.0.1:9'\n", HEX, (config) => new URL(config.redis.url).password],
  ["secret", "[keys.K]\n", HEX, (config) => config.keys.K.secret],
  ["key", "[ip_encryption]\nalgorithm = 'ipcrypt-nd'\n", HEX, (config) => config.ip_encryption.key],
  ["ids", "[clients.a]\nroaming = true\n", `${HEX}, ${TOKEN}`, (config) => config.clients.a.ids.join(", ")],
])("%s", (key, table, value, read) => {
  test("comes from a file as an editor saves it, or from a variable", async () => {
    process.env.TEST_SECRET = `${value}\n`;
    for (const line of [`${key}_file = 'f'`, `${key}_env = 'TEST_SECRET'`]) {
      const { config, errors } = load(table + line, { f: `\uFEFF${value}\r\n` });
      expect(errors).toEqual([]);
      expect(read(config)).toBe(value);
    }
  });

  test("is never silently absent, and never quoted", async () => {
    process.env.TEST_EMPTY = "";
    const faults = {
      [`${key}_file = 'absent'`]: "absent",
      [`${key}_file = 'empty'`]: "empty is empty",
      [`${key}_env = 'TEST_UNSET'`]: "TEST_UNSET is not set",
      [`${key}_env = 'TEST_EMPTY'`]: "TEST_EMPTY is empty",
      [`${key}_env = '${HEX}'`]: "write the name alone",
      [`${key}_file = 'f'\n${key}_env = 'TEST_SECRET'`]: "keep one",
    };
    for (const [line, cause] of Object.entries(faults)) {
      const { errors } = load(table + line, { empty: "\n", f: value });
      expect(errors[0]).toContain(cause);
      expect(errors.join()).not.toContain(HEX);
    }
  });

  test("holds up a command only if that needs it", () => {
    const { errors } = load(`${table}${key}_file = 'absent'`, {}, Secrets.forUpstreams);
    expect(errors).toHaveLength(key.endsWith("proxy") ? 1 : 0);
  });
});

test.each([
  [`${ADMIN}metrics_token = '${HEX}'`, "needs a token beside it"],
  [`${ADMIN}token = '${HEX}'\nmetrics_token = '${HEX}'`, "must differ"],
  [`${ADMIN}token = '${HEX}'\nmetrics_token = 'short'`, "metrics_token must hold 16"],
  ["[redis]\nurl = 'redis://:a@127.0.0.1:9'\npassword = 'b'", "keep one"],
  ["[redis]\nurl = 'redis+unix:///absent.sock'\npassword = 'b'", "takes no password"],
])("%j is refused", async (toml, cause) => expect(await problemsIn(toml)).toContain(cause));

test("metrics_token opens /metrics alone, follows its file, and is not needed by commands", async () => {
  const address = `127.0.0.1:${await freePort()}`;
  const toml = `[admin]\nlisten_address = '${address}'\ntoken_env = 'TEST_TOKEN'\nmetrics_token_file = 'f'`;
  process.env.TEST_TOKEN = TOKEN;
  await using resolver = await resolverWith(undefined, toml, { files: { f: HEX } });
  const status = async (path, token) =>
    (await fetch(`http://${address}${path}`, { headers: { authorization: `Bearer ${token}` } })).status;
  for (const { path } of Object.values(ROUTES)) {
    if (!["/metrics", "/healthz", "/readyz"].includes(path)) expect(await status(path, HEX)).toBe(401);
  }
  expect(await Promise.all([HEX, TOKEN, ""].map((token) => status("/metrics", token)))).toEqual([200, 200, 401]);
  resolver.folder.write("f", `${HEX}2`);
  await resolver.service.reload();
  expect([await status("/metrics", HEX), await status("/metrics", `${HEX}2`)]).toEqual([401, 200]);
  using elsewhere = scratchFolder({ "resolver.toml": toml });
  const command = [process.execPath, `${ROOT}/src/main.ts`, "reload", "--config", elsewhere.path("resolver.toml")];
  expect(await run(command, { env: { TEST_TOKEN: TOKEN } })).toMatchObject({ status: 0 });
});

test.skipIf(lacks("redis-server")).each(["", "edge@"])("Redis takes any password, as user %p", async (user) => {
  const password = "p@ss:w/ord%41 #?+é";
  await using redis = await startRedis();
  await redis.cli("ACL", "SETUSER", user ? "edge" : "default", "on", `>${password}`, "~*", "&*", "+@all");
  const toml = `[redis]\nurl = 'redis://${user}127.0.0.1:${redis.port}'\npassword_file = 'f'`;
  await using resolver = await resolverWith(undefined, toml, { files: { f: `${password}\n` } });
  let asked = 0;
  await eventually(async () => {
    await resolver.ask(`${asked++}.example.com`);
    expect(await redis.answerKeys()).not.toEqual([]);
  });
});
