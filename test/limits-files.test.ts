/** Each limit on a file or a setting takes its last value and refuses the next. docs/reference/limits.md lists them. */
import { expect, test } from "bun:test";
import { RE2JS } from "re2js";
import { list, load } from "./lists/support.ts";
import { testCertificates } from "./support/certificates.ts";
import { times } from "./support/dns.ts";
import { problemsIn } from "./support/resolver.ts";

const MIB = 1 << 20;
const lines = (count, make) => times(count, make).join("\n");
const address = (n) => `10.0.${n >> 8}.${n & 255}`;
const rule = (condition, action = "drop") => [`[[rule]]\ncondition = "${condition}"\naction = "${action}"`];
const zone = (text, files = {}) => ["[[zone]]\norigin = 'z.test'\nfile = 'z'", { z: text, ...files }];
const admin = (token) => [`[admin]\nlisten_address = '127.0.0.1:9'\ntoken = '${token}'`];
const server = (settings) => `[static.s]\n${settings}`;

/** A regex of exactly `size` instructions. */
function regexOf(size, tail = "z") {
  const fill = size - RE2JS.compile(tail).programSize();
  return "[ab]".repeat(fill) + tail;
}

function nestedIncludes(depth) {
  const files = times(depth, (n) => [`f${n}`, n + 1 < depth ? `$INCLUDE f${n + 1}` : "a A 10.0.0.1"]);
  return zone("$INCLUDE f0", Object.fromEntries(files));
}

/** One set of `bytes` bytes, of which the two records' own fields take 24. */
function setOf(bytes) {
  const record = (size) => `a TYPE999 \\# ${size} ${"00".repeat(size)}`;
  return zone(`${record(1)}\n${record(bytes - 25)}`);
}

const { ca, cert, key } = testCertificates();

test.each([
  ["workers", 64, /workers.*64/, (n) => [`workers = ${n}`]],
  ["max_clients", 1_000_000, /max_clients.*too high; using 1000000/, (n) => [`max_clients = ${n}`]],
  ["max_udp_size", 4096, /max_udp_size/, (n) => [`max_udp_size = ${n}`]],
  ["cache_size", 8_000_000, /cache_size.*too high; using 8000000/, (n) => [`cache_size = ${n}`]],
  ["the admin token", 1024, /16 to 1024/, (n) => admin("t".repeat(n))],
  ["the Redis prefix", 64, /1 to 64/, (n) => [`[redis]\nurl = 'redis://127.0.0.1:9'\nprefix = '${"p".repeat(n)}'`]],
  [
    "a ca_file",
    4 * MIB,
    /the limit is/,
    (n) => [server("url = 'tls://127.0.0.1:9'\nca_file = 'ca'"), { ca: ca.padEnd(n, "\n") }],
  ],
  [
    "a client key",
    MIB,
    /the limit is/,
    (n) => [
      "[doh_client_x509_auth]\ncreds = [{ client_cert = 'cert', client_key = 'key' }]",
      { cert, key: key.padEnd(n, "\n") },
    ],
  ],
  ["a client ID", 63, /up to 63/, (n) => [`[clients.c]\nids = ['${"i".repeat(n)}']`]],
  ["a condition's length", 1_000_000, /too long/, (n) => rule(`true${"or true".padStart(n - 4)}`)],
  ["a condition's operators", 500, /over 500 operators/, (n) => rule(`${"true or ".repeat(n)}true`)],
  ["a condition's nesting", 50, /nested over 50/, (n) => rule(`${"(".repeat(n - 1)}true${")".repeat(n - 1)}`)],
  ["a condition's pattern", 2000, /too large/, (n) => rule(`host matches '${regexOf(n)}'`)],
  ["a rewrite's addresses", 100, /at most 100/, (n) => rule("true", `rewrite ${times(n, address).join(" ")}`)],
  ["a zone's TTL", 2 ** 31 - 1, /at most 2147483647/, (n) => zone(`a ${n} A 10.0.0.1`)],
  ["a zone's files", 1000, /over 1000 files/, (n) => zone("$INCLUDE empty\n".repeat(n - 1), { empty: "" })],
  ["a zone's nesting", 16, /nests over 16/, nestedIncludes],
  ["a zone's record set", 64_000, /over 64000 bytes/, setOf],
])("%s may be %d, and no more", async (_, limit, refusal, make) => {
  expect(await problemsIn(...make(limit))).toBe("");
  expect(await problemsIn(...make(limit + 1))).toMatch(refusal);
});

test.each([
  ["a stamp", 4096, "over 4096", (n) => server(`stamp = '${"sdns://".padEnd(n, "A")}'`)],
  ["a SOCKS5 password", 255, "at most 255", (n) => `proxy = 'socks5://u:${"p".repeat(n)}@127.0.0.1:9'`],
])("%s is refused for its length only past %d", async (_, limit, refusal, make) => {
  expect(await problemsIn(make(limit))).not.toContain(refusal);
  expect(await problemsIn(make(limit + 1))).toContain(refusal);
});

test("a zone is refused at its 2,000,001st record", async () => {
  expect(await problemsIn(...zone("a A 10.0.0.1\n".repeat(2_000_001)))).toMatch(/2000001.*over 2000000 records/);
});

test("a zone gives 100 warnings of 101", async () => {
  const problems = await problemsIn(...zone(lines(101, (n) => `a${n} 1 A 10.0.0.1\na${n} 2 A 10.0.0.2`)));
  expect(problems.split("\n")).toHaveLength(100);
});

const regexes = (total) => [...times(19, (n) => regexOf(1000, `${n}`)), regexOf(500, "x"), regexOf(total - 19_500)];

test.each([
  ["a line", 8192, "over 8192 characters", (n) => ["a.test #".padEnd(n, "x")]],
  ["wildcards", 10_000, "over 10000 wildcards", (n) => times(n, (at) => `a${at}*b.test`)],
  ["a regex", 1000, "over 1000 instructions", (n) => [`/${regexOf(n)}/`]],
  ["all regexes", 20_000, "over 20000 instructions", (n) => regexes(n).map((regex) => `/${regex}/`)],
])("in a list, %s may come to %d, and the rule past that is skipped", (_, limit, reason, make) => {
  expect(load([list(make(limit))]).report.skips).toEqual([]);
  expect(load([list(make(limit + 1))]).report.skips).toMatchObject([{ reason: expect.stringContaining(reason) }]);
});
