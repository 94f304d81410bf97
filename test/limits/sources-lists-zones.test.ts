/** Limits on what is read from files, at their edge and just past it. docs/reference/limits.md lists them. */
import { expect, test } from "bun:test";
import { signer } from "../catalog/signing.ts";
import { list, load } from "../lists/support.ts";
import { times } from "../support/dns.ts";
import { problemsIn } from "../support/resolver.ts";
import { plainStamp } from "../support/stamps.ts";

const MIB = 1 << 20;
const { key, sign } = signer();
const SOURCE = `[sources.s]\ncache_file = 's.md'\nminisign_key = '${key}'`;
const entry = (name, stamp = plainStamp({ port: 9 })) => `## ${name}\n${stamp}\n`;
const LIST = entry("first");
const source = (text, signature = sign(text)) => [SOURCE, { "s.md": text, "s.md.minisig": signature }];
const zone = (text) => ["[[zone]]\norigin = 'z.test'\nfile = 'z'", { z: text }];

/** The untrusted comment is not signed, so it can take up the room. */
function signatureOf(bytes) {
  const signature = sign(LIST);
  return signature.replace("\n", `${"x".repeat(bytes - signature.length)}\n`);
}

const GENERATE = "$GENERATE 1-1 a A 10.0.0.$\n;";
const GENERATED = "a A 10.0.0.1";

test.each([
  ["a source's list", 8 * MIB, /s\.md has 8388609 bytes/, (n) => source(LIST.padEnd(n, "x"))],
  ["a source's signature", 16_384, /minisig has 16385 bytes/, (n) => source(LIST, signatureOf(n))],
  ["a name in a source", 255, /line 3: skipped an entry/, (n) => source(LIST + entry("n".repeat(n)))],
  ["a zone's file", 128 * MIB, /over 128 MiB/, (n) => zone("a A 10.0.0.1 ;".padEnd(n, "x"))],
  ["a zone's generated text", 128 * MIB, /over 128 MiB/, (n) => zone(GENERATE.padEnd(n - GENERATED.length, "x"))],
  ["the steps of a $GENERATE", 65_536, /at most 65536 steps/, (n) => zone(`$GENERATE 1-${n} a A 10.0.0.1`)],
])("%s may come to %d, and no more", async (_, limit, complaint, make) => {
  expect(await problemsIn(...make(limit))).toBe("");
  expect(await problemsIn(...make(limit + 1))).toMatch(complaint);
});

test("a stamp in a source is skipped for its length only past 4,096 characters", async () => {
  const withStampOf = (length) => problemsIn(...source(LIST + entry("long", "sdns://".padEnd(length, "A"))));
  expect(await withStampOf(4096)).not.toContain("over 4096");
  expect(await withStampOf(4097)).toContain("line 4: skipped a stamp of 'long': the stamp is over 4096");
});

test("a SOCKS5 user name is refused for its length only past 255 bytes", async () => {
  const withUser = (user) => problemsIn(`proxy = 'socks5://${user}:p@127.0.0.1:9'`);
  expect(await withUser(`${"é".repeat(127)}u`)).not.toContain("at most 255");
  expect(await withUser("é".repeat(128))).toContain("at most 255");
});

test("a list's 65,535th set of modifiers works, and the rule with the next is skipped", () => {
  const { report, blocked } = load([list(times(65_536, (n) => `||d${n + 1}.test^$denyallow=ok.d${n + 1}.test`))]);
  expect(report.skips).toMatchObject([{ line: 65_536, reason: expect.stringContaining("over 65535 sets") }]);
  expect(blocked(["d65535.test", "ok.d65535.test", "d65536.test"])).toEqual(["d65535.test"]);
});
