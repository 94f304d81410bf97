import { expect, test } from "bun:test";
import { BINARY, run, scratchFolder } from "./support/harness.ts";

const SERVER = "[static.office]\nurl = 'udp://127.0.0.1:5300'\n";

async function check(toml, files = {}) {
  using folder = scratchFolder({ "resolver.toml": toml, ...files });
  const result = await run([BINARY, "--check-config"], { cwd: folder.root });
  const relative = (text) => text.replaceAll(`${folder.root}/`, "");
  return { ...result, stdout: relative(result.stdout), stderr: relative(result.stderr) };
}

test("a good file gets a summary", async () => {
  const result = await check(`workers = 3\n${SERVER}`);
  expect(result).toMatchObject({ status: 0, stderr: "" });
  expect(result.stdout).toMatch(/^resolver.toml is valid\n.*127.0.0.1:53\n.*workers +3\n.*office \(udp\)/);
});

test("every error is reported at once, with its key, its cause and the nearest key", async () => {
  const { status, stderr } = await check(`
    cache_sise = 10
    timeout = '800'
    listen_addresses = ['127.0.0.1:53', 'localhost']
    lb_strategy = 7
    user_name = 'no-such-user'
    [static.office]
    stamp = 'sdns://!'
    workers = 2
    [sources.public]
    cache_file = 'public.md'`);
  expect(status).toBe(1);
  for (const line of [
    "cache_sise: unknown key; did you mean 'cache_size'?",
    'timeout: expected a whole number from 10 to 60000, not "800"',
    "listen_addresses[2]: expected an IP address and a port",
    "lb_strategy: expected 'wp2'",
    "user_name: there is no user 'no-such-user'",
    "static.office.stamp: ",
    "static.office.workers: unknown key; it is a top-level key, so move it above the first [table]",
    "sources.public.minisign_key: is required",
  ]) {
    expect(stderr).toContain(`error: resolver.toml: ${line}`);
  }
});

test.each([
  ["cache = true\ntimeout = = 1", "line 2, column"],
  ["cache = true\ncache = false", "line 2, column"],
  ["cache = true\nCache = false", "set twice"],
  ["static = 3", "static: expected named [tables]"],
  ["[[static]]\nurl = 'udp://127.0.0.1'", "static: expected named [tables]"],
  ["[[broken_implementations]]", "broken_implementations: expected a [table]"],
  ["[static.constructor]", "reserved"],
  ["listen_addresses = ['[::1]:53', '[::1]:53']", "listed twice"],
  [Buffer.from("\ufeffcache = true", "utf16le"), "save it as UTF-8"],
])("%j is refused: %s", async (toml, cause) => {
  expect(await check(toml)).toMatchObject({ status: 1, stderr: expect.stringContaining(cause) });
});

test("a byte order mark, CRLF, letter case and spaces change nothing", async () => {
  const clean = await check(`lb_strategy = 'p2'\nlisten_addresses = ['[::1]:53']\n${SERVER}`);
  const saved =
    "\ufeff\r\n LB_Strategy='P2' \r\nlisten_addresses = [' [::1]:53 ']\r\n[Static.office]\r\nURL = 'udp://127.0.0.1:5300'";
  expect(await check(saved)).toEqual(clean);
});

test("a key that cannot apply warns only if it asks for something", async () => {
  const toml = (on) =>
    `odoh_servers = ${on}\nnetprobe_timeout = 60\n${SERVER}[monitoring_ui]\nenabled = ${on}\nusername = 'a'`;
  expect(await check(toml(false))).toMatchObject({ status: 0, stderr: "" });
  expect((await check(toml(true))).stderr).toMatch(/warning: .*odoh_servers.*\nwarning: .*monitoring_ui/);
});

test("dnscrypt-proxy.toml is the second choice, and a missing file is named", async () => {
  using folder = scratchFolder({ "dnscrypt-proxy.toml": SERVER });
  expect((await run([BINARY, "--check-config"], { cwd: folder.root })).stdout).toContain(
    "dnscrypt-proxy.toml is valid",
  );
  const missing = await run([BINARY, "--config", folder.path("absent.toml")]);
  expect(missing).toMatchObject({ status: 1, stderr: expect.stringMatching(/absent.toml.*no such file/) });
});

test("a misplaced secret is not quoted", async () => {
  expect(await check("[keys]\nacme = 'hunter2'")).toMatchObject({
    status: 1,
    stderr: expect.not.stringContaining("hunter2"),
  });
});
