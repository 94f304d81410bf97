import { afterAll, expect, test } from "bun:test";
import { locateRule } from "../../src/policy/lists/locate.ts";
import { ListMatcher } from "../../src/policy/lists/matcher.ts";
import { parsePattern, PatternMap } from "../../src/policy/patterns.ts";
import { compileListsInThread } from "../../src/runtime/main/plan/compile.ts";
import { parseAddress } from "../../src/wire/address.ts";
import { scratchFolder } from "../support/harness.ts";
import { labelsOf, list, load, SCHEDULES } from "./support.ts";

const folder = scratchFolder();
afterAll(() => folder[Symbol.dispose]());
const fileOf = (content) => folder.write(crypto.randomUUID(), content);
const SUBTREE = ["a.test x.a.test X.Y.A.test", "xa.test a.test.x test . x\\.a.test"];

test.each([
  ...[
    "a.test",
    "A.Test.",
    ".a.test",
    "*.a.test",
    "*a.test",
    "||a.test^",
    "||a.test^|",
    "a.test # b # c",
    "a.test @night",
  ].map((rule) => [rule, ...SUBTREE]),
  ...["address=/a.test/#", "address=/b.test/a.test/0.0.0.0", "local=/a.test/", "server=/a.test/"].map((rule) => [
    rule,
    ...SUBTREE,
  ]),
  ...["=a.test", "|a.test^", "0.0.0.0 a.test", "127.0.0.1\ta.test#x", ":: a.test"].map((rule) => [
    rule,
    "a.test",
    "x.a.test",
  ]),
  ["spy.test #seen.test", "spy.test", "seen.test"],
  ["0.0.0.0 a.test\tb.test  c.test # d.test", "a.test b.test c.test", "d.test"],
  ["ads*", "adsl.test ads.test", "x.ads.test"],
  ["*.ads.*", "x.ads.test", "ads.test"],
  ["ad[0-9]?.*.test", "ad1x.y.z.test", "adxx.y.test ad1.test"],
  ["ad[^0-9].test", "adx.test", "ad1.test"],
  [`${"a".repeat(40)}*${"b".repeat(40)}`, `${"a".repeat(40)}.${"b".repeat(41)}`, `${"a".repeat(39)}.${"b".repeat(41)}`],
  ["||fls-*.a.test^", "fls-eu.a.test x.fls-eu.a.test", "xfls-eu.a.test a.test"],
  ["||fkp.a.", "fkp.a.test x.fkp.a.net", "fkp.ab.test"],
  ["*$denyallow=test|net", "a.com", "a.test net"],
  ["/^ad[0-9]+\\./", "ad12.test AD1.test", "x.ad1.test"],
  ["/(foo|bar)baz$/", "foobaz x.barbaz", "baz foobaz.x"],
  ["/^Ads\\D/", "ads.test", "ads1.test"],
  ["/^(a+)+$/", "aaaa", `${"a".repeat(62)}b`],
  ["||Bücher.test^", "xn--bcher-kva.test", "bucher.test"],
])("%s", (rule, hits, misses) => {
  const { blocked, report, match } = load([list([rule])]);
  expect(report.skips).toEqual([]);
  expect(blocked(`${hits} ${misses}`.split(" "))).toEqual(hits.split(" "));
  expect(locateRule([list(["# first", rule])], SCHEDULES, match(hits.split(" ")[0]))?.line).toBe(2);
});

test.each([
  ["a.test##.promo", "cosmetic"],
  ["a.test#@#.promo", "cosmetic"],
  ["||a.test^$third-party", "third-party"],
  ["||a.test^$dnstype=NOPE", "record type"],
  ["||a.test/banner^", "URL"],
  ["https://a.test/", "URL"],
  ["||*^", "every name"],
  ["*", "nothing"],
  ["a[.test", "unfinished"],
  ["a..test", "empty"],
  ["1.2.3.999", "neither"],
  ["a.test @never", "schedule"],
  ["a.test b.test", "several words"],
  ["10.0.0.1 a.test", "points to"],
  ["127.0.0.1 localhost local", "machine itself"],
  ["127.0.0.1 localhost.localdomain", "machine itself"],
  ["fe80::1%lo0 localhost", "machine itself"],
  ["0.0.0.0 0.0.0.0", "machine itself"],
  ["server=/a.test/10.0.0.1", "forwards"],
  ["/a(?=.)/", "regexp"],
  ["/(a?){900}/", "instructions"],
])("%s is skipped", (text, reason) => {
  const { report, blocked } = load([list([text, "b.example"])]);
  expect(report).toMatchObject({
    loaded: 1,
    skipped: 1,
    skips: [{ line: 1, text, reason: expect.stringContaining(reason) }],
  });
  expect(blocked(["a.test", "localhost", "local", "b.example"])).toEqual(["b.example"]);
});

test.each([
  ["192.0.2.1", "192.0.2.1", "192.0.2.10", "192.0.2.1"],
  ["||192.0.2.1^", "192.0.2.1", "192.0.2.10", "192.0.2.1"],
  ["192.168.*", "192.168.9.9", "192.169.0.0", "192.168.0.0/16"],
  ["FE80:abcd:*", "fe80:abcd::1", "fe80:abce::1", "fe80:abcd::/32"],
  ["::/8", "::1", "10.0.0.1", "::/8"],
])("the address rule %s", (rule, hit, miss, text) => {
  const { selection } = load([list([rule])]);
  expect(selection.hasAddresses).toBe(true);
  expect(selection.matchAddress(parseAddress(hit))?.rule()).toBe(text);
  expect(selection.matchAddress(parseAddress(miss))).toBeUndefined();
});

test("an exact list changes bare names only", () => {
  const { blocked } = load([list(["a.test", "D.test", "*.b.test", "||c.test^"], { exact: true })]);
  expect(blocked(["a.test", "x.a.test", "x.d.test", "x.b.test", "x.c.test"])).toEqual([
    "a.test",
    "x.b.test",
    "x.c.test",
  ]);
});

test.each(["\n", "\r\n", "\r"])("a large file with a byte order mark and %j loads off the thread", async (end) => {
  const names = Array.from({ length: 20_000 }, (_, at) => `host${at}.test`);
  const file = fileOf(`\ufeff${names.join(end)}${end}${end}  Last.test `);
  const specs = [list([], { files: [file] })];
  const compiled = await compileListsInThread(specs, []);
  const selection = new ListMatcher(compiled).select(() => true);
  expect(compiled.reports[0]).toMatchObject({ loaded: 20_001, skipped: 0, errors: [] });
  expect(
    names.filter((name) => !selection.matchName(labelsOf(name), 1) || selection.matchName(labelsOf(`x${name}`), 1)),
  ).toEqual([]);
  expect(locateRule(specs, [], selection.matchName(labelsOf("last.test"), 1))).toEqual({
    file,
    line: 20_002,
    text: "Last.test",
  });
});

test("a file that is not a list is an error, and the others load", () => {
  const files = [
    fileOf(Buffer.from("\ufeffa.test\n", "utf16le")),
    fileOf("<!DOCTYPE html>\ntest"),
    `${fileOf("")}.gone`,
    fileOf("b.test"),
  ];
  const errors = ["UTF-16", "web page", "ENOENT"].map((cause) => expect.stringContaining(cause));
  expect(load([list([], { files })]).report).toMatchObject({ loaded: 1, errors });
});

test("skipped lines are all counted, and the first are kept in printable form", () => {
  const { report } = load([list(Array(500).fill("\x1b[2Jbad line"))]);
  expect([report.skipped, report.skips.length, report.skips[0].text]).toEqual([500, 100, "?[2Jbad line"]);
});

test("a pattern map prefers exact, suffix, prefix, substring, then glob", () => {
  const patterns = ["?*z", "*x*", "a*", "ab*", "test", "b.test", "=a.b.test"];
  const map = new PatternMap(patterns.map((text) => [parsePattern(text), text]));
  const found = ["yz", "xz", "axz", "abx", "a.test", "ab.b.test", "a.b.test", "y"].map((name) =>
    map.find(labelsOf(name)),
  );
  expect(found).toEqual([...patterns, undefined]);
});
