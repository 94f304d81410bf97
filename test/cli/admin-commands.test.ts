import { afterAll, expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { BINARY, freePort, run, scratchFolder } from "../support/harness.ts";
import { mockUpstream } from "../support/mock-upstream.ts";
import { startBinary } from "../support/resolver.ts";

const admin = `[admin]\nlisten_address = '127.0.0.1:${await freePort()}'`;
const toml = `blocked_query_response = 'nxdomain'
[lists.ads]
files = ['ads.txt']
[clients.kids]
match = ['10.0.0.0/24']
${admin}
token_file = 'token'`;
const upstream = await mockUpstream();
const files = { "ads.txt": "ads.example.com\n", token: "0123456789abcdef0123456789abcdef\n" };
const resolver = await startBinary(toml, [upstream], { files });
afterAll(async () => {
  await resolver[Symbol.asyncDispose]();
  upstream.close();
});

const cli = (words, options = {}) => run([BINARY, ...words.split(" ")], { cwd: resolver.folder.root, ...options });
const failure = (pattern) => ({ status: 1, stderr: expect.stringMatching(pattern) });
const blocks = async () => (await resolver.ask("ads.example.com")).answers.length === 0;

test("blocking pauses for a group or for all, and resumes", async () => {
  expect((await cli("blocking pause 1h30m --group kids")).stdout).toMatch(/kids +paused for 1h (30|29)m/);
  expect(await blocks()).toBe(true);
  expect((await cli("blocking pause")).stdout).toMatch(/default +paused until resumed/);
  expect(await blocks()).toBe(false);
  expect(JSON.parse((await cli("blocking resume --json")).stdout).pauses).toEqual([]);
  expect(await blocks()).toBe(true);
  expect((await cli("blocking")).stdout).toMatch(/default +blocking/);
  expect(await cli("blocking pause --group cats")).toMatchObject(failure(/cats/));
});

test("cache flushes one name, or all", async () => {
  const askBoth = () => Promise.all([resolver.ask("one.example.com"), resolver.ask("two.example.com")]);
  const counts = () => [upstream.count("one.example.com"), upstream.count("two.example.com")];
  await askBoth();
  expect((await cli("cache flush one.example.com")).stdout).toBe("Flushed 1 entry.\n");
  await askBoth();
  expect(counts()).toEqual([2, 1]);
  expect((await cli("cache")).stdout).toMatch(/^hits +[1-9]/m);
  await cli("cache flush");
  await askBoth();
  expect(counts()).toEqual([3, 2]);
});

test("reload reports each kind of bad edit, and takes a good one", async () => {
  const good = readFileSync(resolver.folder.path("resolver.toml"), "utf8");
  for (const [bad, cause] of [
    [`cache_sise = 1\n${good}`, /cache_sise: unknown key/],
    [`cache = \n${good}`, /line 1/],
    [good.replace("ads.txt", "gone.txt"), /gone.txt/],
  ]) {
    resolver.folder.write("resolver.toml", bad);
    const result = await cli("reload --json");
    expect(result).toMatchObject(failure(cause));
    expect(JSON.parse(result.stdout).errors.join()).toMatch(cause);
  }
  resolver.folder.write("resolver.toml", good.replace("workers = 1", "workers = 2"));
  resolver.folder.write("ads.txt", "ads.example.com\nnew.example.com\n");
  expect((await cli("reload")).stdout).toBe("Reloaded.\nA restart is needed to change workers.\n");
  expect((await resolver.ask("new.example.com")).answers).toEqual([]);
});

test("a proxy in the environment is not used", async () => {
  const proxy = `http://127.0.0.1:${await freePort()}`;
  const env = { HTTP_PROXY: proxy, http_proxy: proxy, ALL_PROXY: proxy };
  expect((await cli("cache", { env })).status).toBe(0);
});

test.each(["top", "blocking", "cache", "reload"])("%s says what is in the way", async (name) => {
  for (const [config, cause] of [
    ["", /\[admin\].*listen_address = '127.0.0.1:5380'/],
    [admin, /another token/],
    [`[admin]\nlisten_address = '127.0.0.1:${await freePort()}'`, /is it running/],
  ]) {
    using folder = scratchFolder({ "resolver.toml": config });
    expect(await cli(name, { cwd: folder.root })).toMatchObject(failure(cause));
  }
});

test.each(["blocking off", "blocking pause soon", "blocking pause 0", "cache flush ", "cache flush a b", "reload now"])(
  "'%s' is a usage error",
  async (words) => expect((await cli(words)).status).toBe(2),
);
