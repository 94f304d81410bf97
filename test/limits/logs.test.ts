/** The limits on logs and messages. docs/reference/limits.md lists them. */
import { expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { LogFile } from "../../src/observe/logs/file.ts";
import { allocateLogs, DroppedLines } from "../../src/observe/logs/memory.ts";
import { readEntry } from "../../src/observe/logs/record.ts";
import { openRecorder } from "../../src/observe/logs/recorder.ts";
import { LogRing } from "../../src/observe/logs/ring.ts";
import { Answer, Source } from "../../src/query/answer.ts";
import { loadPlan } from "../../src/runtime/main/plan/plan.ts";
import { Clock } from "../../src/system/clock.ts";
import { signer } from "../catalog/signing.ts";
import { connect } from "../listeners/streams.ts";
import { list, load } from "../lists/support.ts";
import { queryFor } from "../support/cache.ts";
import { query, times } from "../support/dns.ts";
import { eventually, scratchFolder } from "../support/harness.ts";
import { SERVFAIL } from "../support/mock-upstream.ts";
import { configFor, problemsIn, resolverWith } from "../support/resolver.ts";
import { dohStamp } from "../support/stamps.ts";

const MIB = 1 << 20;

test("a ring takes 2 MiB of records, less room for one of the largest, and counts those that it drops", async () => {
  const toml = configFor(5398, "[query_log]\nfile = 'q'", [{ url: "udp://127.0.0.1:9" }]);
  using folder = scratchFolder({ "resolver.toml": toml });
  const { config, groups } = await loadPlan(folder.path("resolver.toml"));
  const memory = allocateLogs(1);
  const [ring, dropped] = [new LogRing(memory.rings[0]), new DroppedLines(memory)];
  const log = openRecorder({ config, groups, logs: memory, recent: undefined, worker: 1, clock: new Clock() });
  const asked = queryFor("a-record-of-128-bytes.com");
  const reply = Answer.of(asked.packet.message, Source.Local);
  const record = () => log.answered(asked, reply);
  const room = (2 * MIB - 8192) / 128;
  times(room, record);
  expect(dropped.total).toBe(0);
  record();
  expect(dropped.total).toBe(1);
  let read = 0;
  ring.drain((at) => (read++, readEntry(ring, at).end));
  record();
  expect([read, dropped.total]).toEqual([room, 1]);
});

test("a file's backlog takes 4 MiB, and the line past that is dropped and counted", async () => {
  using folder = scratchFolder();
  const dropped = new DroppedLines(allocateLogs(0));
  const rotation = { maxBytes: Infinity, maxAgeMs: Infinity, maxBackups: Infinity };
  const file = new LogFile(folder.path("log"), rotation, { clock: new Clock(), dropped, warn() {} });
  file.add("\n".padStart(4 * MIB - 1, "x"));
  for (const line of ["\n", "dropped\n"]) file.add(line);
  await file.flush();
  file.add("later\n");
  await file.flush();
  await file.close();
  expect([dropped.total, readFileSync(folder.path("log"), "utf8").slice(4 * MIB - 3)]).toEqual([1, "x\n\nlater\n"]);
});

test("a text in a log record is cut after 1,024 bytes", async () => {
  const rules = [`/^[${"a".repeat(1012)}]\\.test$/`, `/^[${"b".repeat(1013)}]\\.test$/`];
  expect(rules.map((rule) => rule.length)).toEqual([1024, 1025]);
  const toml = `[lists.long]\nrules = ${JSON.stringify(rules)}\nlog_file = 'blocked'`;
  await using resolver = await resolverWith(undefined, toml);
  for (const name of ["a.test", "b.test"]) await resolver.ask(name);
  const logged = () => readFileSync(resolver.folder.path("blocked"), "utf8").match(/[^\t]+(?=\n)/g);
  await eventually(() => expect(logged()).toHaveLength(2));
  expect(logged().map((text) => JSON.parse(`"${text}"`))).toEqual([rules[0], rules[1].slice(0, 1024)]);
});

test.each([200, 201])("an upstream's extended error of %d bytes is passed on as 200", async (bytes) => {
  const text = "x".repeat(197) + "yz";
  const options = [{ code: 15, data: Buffer.from(`\0\x06${text}`.slice(0, bytes)) }];
  const script = () => ({ rcode: SERVFAIL, additionals: [{ type: "OPT", name: ".", options }] });
  await using resolver = await resolverWith(script);
  expect((await resolver.ask("bogus.test")).error).toEqual({ code: 6, text: text.slice(0, 198) });
});

test.each([
  ["inspect notices", "[[rule]]\ncondition = 'true'\naction = 'inspect'"],
  ["a plugin's faults", "[[plugin]]\npath = 'p.js'"],
])("of %s, 20 a second are logged", async (_, toml) => {
  const files = { "p.js": "export function pre() { throw new Error('broken'); }" };
  await using resolver = await resolverWith(undefined, toml, { files });
  using client = await connect(resolver.port);
  // Queries that are read together count as of one moment.
  client.send(...times(21, (n) => query(`n${n}.test`)));
  await client.received(21);
  resolver.clock.advance(1);
  await client.ask("n21.test");
  await resolver.logged(/n21\.test/);
  expect(resolver.logs.join().match(/n\d+(?=\.test)/g)).toEqual([...times(20, (n) => `n${n}`), "n21"]);
});

function sourceWith(faults) {
  const { key, sign } = signer();
  const sound = `## sound\n${dohStamp({ address: "127.0.0.1", host: "dns.test" })}\n`;
  const text = times(faults, (n) => `## bare${n}\n`).join("") + sound;
  const toml = `[sources.s]\ncache_file = 'list.md'\nminisign_key = '${key}'`;
  return [toml, { "list.md": text, "list.md.minisig": sign(text) }];
}

const cloakingWith = (faults) => ["cloaking_rules = 'names'", { names: "alone\n".repeat(faults) }];

test.each([
  ["a source", 10, sourceWith, /: 1 more faults$/],
  ["a file of local names", 20, cloakingWith, /: 1 more skipped$/],
])("%s gets %d warnings, and the rest are counted", async (_, limit, make, count) => {
  const quoted = times(limit, () => expect.stringMatching(/line \d+/));
  expect((await problemsIn(...make(limit))).split("\n")).toEqual(quoted);
  expect((await problemsIn(...make(limit + 1))).split("\n")).toEqual([...quoted, expect.stringMatching(count)]);
});

test("a block list's skipped lines are quoted up to the 100th, and up to their 200th character", () => {
  const lines = times(101, (n) => `bad line ${n}`.padEnd(200 + (n % 2), "x"));
  const { skipped, skips } = load([list(lines)]).report;
  expect(skipped).toBe(101);
  expect(skips.map(({ text }) => text)).toEqual(lines.slice(0, 100).map((line) => line.slice(0, 200)));
});

test("a zone is read on after 99 errors, and not after 100", async () => {
  const errorsAfter = async (count) => {
    const files = { z: `${"a A 1\n".repeat(count)}b A last` };
    return await problemsIn("[[zone]]\norigin = 'z.test'\nfile = 'z'", files);
  };
  expect(await errorsAfter(99)).toMatch(/line 100: .*last/);
  const stopped = await errorsAfter(100);
  expect(stopped).toMatch(/line 100: .*the rest of the zone was not read/);
  expect(stopped).not.toContain("line 101");
});
