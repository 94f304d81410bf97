import { afterAll, expect, test } from "bun:test";
import { BINARY, freePort, run, scratchFolder } from "../support/harness.ts";
import { a, mockUpstream, rrsig } from "../support/mock-upstream.ts";
import { startBinary } from "../support/resolver.ts";

const upstream = await mockUpstream(({ name, questionType }) => {
  if (questionType === "TXT") return { answers: [{ name, type: "TXT", ttl: 5, data: "\x1b[2J\nforged" }] };
  return { answers: questionType === "A" ? [a(name), rrsig(name)] : [] };
});
const toml = "blocked_query_response = 'nxdomain'\n[lists.ads]\nfiles = ['ads.txt']";
const resolver = await startBinary(toml, [upstream], { files: { "ads.txt": "ads.example.com\n" } });
afterAll(async () => {
  await resolver[Symbol.asyncDispose]();
  upstream.close();
});

const cli = (words, cwd = resolver.folder.root) => run([BINARY, ...words.split(" ")], { cwd });

test.each([
  ["www.example.com", /status +NOERROR\nflags +rd ra\n[^]*answer\n +www.example.com. +\d+ +A +192.0.2.1/],
  ["www.example.com mx", /NOERROR, no records of this type/],
  ["ads.example.com", /status +NXDOMAIN\nreason +filtered \(17\): blocked by list ads/],
  ["ads.example.com --upstream u1", /server +u1\n[^]*192.0.2.1/],
  ["192.0.2.7", /question +7.2.0.192.in-addr.arpa. PTR/],
  ["-x 2001:db8::1", /question +1\.(0\.){23}8.b.d.0.1.0.0.2.ip6.arpa. PTR/],
  ["*.example.com", /question +\*\.example.com. A/],
  ["text.example.com TXT", /"\\027\[2J\\010forged"/],
])("query %s", async (words, expected) => {
  expect(await cli(`query ${words}`)).toMatchObject({ status: 0, stdout: expect.stringMatching(expected) });
});

test("@address needs no configuration, and --tcp and --dnssec reach the wire", async () => {
  using empty = scratchFolder();
  const { stdout } = await cli(`query @127.0.0.1:${upstream.port} wire.example.com --tcp --dnssec --json`, empty.root);
  expect(JSON.parse(stdout)).toMatchObject({ status: "NOERROR", answer: [{ data: "192.0.2.1" }, { type: "RRSIG" }] });
  const request = upstream.requests.find(({ name }) => name === "wire.example.com");
  expect(request).toMatchObject({ tcp: true, opt: { flag_do: true } });
});

test.each(["query", "query a..b", "query a NOSUCH", "query a @host", "query -x a", "query a @::1 --upstream u1"])(
  "%s is a usage error",
  async (words) => expect((await cli(words)).status).toBe(2),
);

test("an unknown upstream is named", async () => {
  expect(await cli("query a --upstream u9")).toMatchObject({ status: 1, stderr: expect.stringContaining("u9") });
});

test("healthcheck passes with a dead upstream, a wildcard listener and a bad edit elsewhere", async () => {
  await using lonely = await startBinary("", [{ url: `udp://127.0.0.1:${await freePort()}` }]);
  using folder = scratchFolder({ "resolver.toml": `listen_addresses = ['0.0.0.0:${lonely.port}']\ncache_size = 'x'` });
  expect(await cli("healthcheck", folder.root)).toMatchObject({
    status: 0,
    stdout: `udp://127.0.0.1:${lonely.port} answers.\n`,
  });
});

test.each(["healthcheck", "query example.com"])("%s fails when nothing listens", async (words) => {
  using folder = scratchFolder({
    "resolver.toml": `listen_addresses = ['127.0.0.1:${await freePort()}']\ntimeout = 10`,
  });
  expect(await cli(words, folder.root)).toMatchObject({ status: 1, stderr: expect.stringContaining("no reply from") });
});
