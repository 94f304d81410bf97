import { describe, expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { AD, ask, times } from "../support/dns.ts";
import { BINARY, eventually, ROOT, run } from "../support/harness.ts";
import { a, mockUpstream, NXDOMAIN, rrsig, soa } from "../support/mock-upstream.ts";
import { problemsIn, resolverWith, startBinary } from "../support/resolver.ts";

const plugin = (path, rest = "") => `[[plugin]]\npath = '${path}'\n${rest}\n`;
const example = (name, args) => plugin(`${ROOT}/docs/plugins/${name}`, `arguments = ${JSON.stringify(args)}`);
const saying = (text) =>
  `export const pre = () => ({ action: "answer", records: [{ type: "TXT", data: String(${text}) }] });`;
const said = async (resolver) => String((await resolver.ask("say.test", "TXT")).answers[0].data);
const lines = ({ answers }) => answers.map(({ name, ttl, type, data }) => `${name} ${ttl} ${type} ${data}`);
const withPlugin = (code, script = undefined, rest = "") =>
  resolverWith(script, plugin("p.ts", rest), { files: { "p.ts": code } });

test("the examples work in the binary, and the settings in the manual load", async () => {
  using upstream = await mockUpstream();
  const toml = example("greet.ts", ["hello.test", "site.test"]) + example("raise-ttl.js", ["900"]);
  await using resolver = await startBinary(toml, [upstream]);
  expect(lines(await resolver.ask("hello.test", "TXT"))).toEqual(["hello.test 900 TXT hello, 127.0.0.1"]);
  expect(await resolver.ask("hello.test")).toMatchObject({
    rcode: "NOERROR",
    answers: [],
    authorities: [{ type: "SOA" }],
  });
  expect(lines(await resolver.ask("www.hello.test"))).toEqual([
    "www.hello.test 900 CNAME site.test",
    "site.test 900 A 192.0.2.1",
  ]);
  expect(lines(await resolver.ask("site.test"))).toEqual(["site.test 900 A 192.0.2.1"]);
  expect(upstream.count("site.test")).toBe(1);
  const { stdout } = await run([BINARY, "explain", "--config", resolver.folder.path("resolver.toml"), "hello.test"]);
  expect(stdout).toContain("greet.ts: pre: answer");

  const [, settings] = /```toml\n([^`]*)/.exec(readFileSync(`${ROOT}/docs/reference/plugins.md`, "utf8"));
  expect(await problemsIn(settings.replace("plugins/", `${ROOT}/docs/plugins/`))).toBe("");
});

const FAULTS = {
  throws: ["throw new Error('boom')", "boom"],
  rejects: ["return Promise.reject(new Error('bust'))", "bust"],
  hangs: ["return new Promise(() => {})", "timed out"],
  loops: ["for (;;);", "timed out"],
  number: ["return 7", "bad result"],
  action: ["return { action: 'Reply' }", "bad action"],
  ttl: ["return { action: 'answer', records: [{ type: 'A', ttl: -1, data: '192.0.2.1' }] }", "bad records.0.ttl"],
  type: ["return { action: 'answer', records: [{ type: 'OPT', data: '' }] }", "not a record type"],
  data: ["return { action: 'answer', records: [{ type: 'A', data: 'nowhere' }] }", "nowhere"],
  huge: ["return { action: 'answer', records: Array(5000).fill({ type: 'A', data: '192.0.2.1' }) }", "too large"],
  circle: ["return { action: 'redirect', name }", "itself"],
};

describe.each([
  ["p.ts", "pre", "export function pre({ name }: { name: string })"],
  ["p.js", "post", "exports.post = function ({ name })"],
])("in the binary, %s with a %s hook", (file, phase, head) => {
  test("a fault costs one query a SERVFAIL and a log line", async () => {
    const cases = Object.entries(FAULTS).map(([name, [code]]) => `if (name === "${name}.test") { ${code} }`);
    using upstream = await mockUpstream();
    await using resolver = await startBinary(plugin(file), [upstream], {
      files: { [file]: `${head} {${cases.join("\n")}}` },
    });
    for (const [name, [, cause]] of Object.entries(FAULTS)) {
      expect([name, (await resolver.ask(`${name}.test`)).rcode]).toEqual([name, "SERVFAIL"]);
      await resolver.logged(new RegExp(`${file}: ${phase} failed for ${name}.test A: .*${cause}`));
      expect((await resolver.ask("fine.test")).answers).toHaveLength(1);
    }
    expect(resolver.output()).not.toContain("died");
  });

  test("a stuck worker is replaced by one with the code that was checked", async () => {
    const code = `${head} { return name === "stuck.test" ? new Promise(setImmediate).then(() => { for (;;); }) : { action: "deny" } }`;
    using upstream = await mockUpstream();
    await using resolver = await startBinary(plugin(file), [upstream], { files: { [file]: code } });
    resolver.folder.write(file, "not ( code");
    await ask(resolver.port, "stuck.test", "A", { wait: 100 }).catch(() => {});
    await resolver.logged(new RegExp(`stuck in plugin .*${file}`));
    expect((await resolver.ask("fine.test")).rcode).toBe("REFUSED");
  });
});

test("--check-config names every plugin that cannot start", async () => {
  const broken = {
    "syntax.ts": ["\nlet x = ;", "line 2: "],
    "imports.js": ["import './gone.js'", "gone.js"],
    "throws.js": ["throw new Error('boom')", "boom"],
    "setup.ts": ["export function pre() {}; export async function setup() { throw new Error('bust') }", "bust"],
    "exits.js": ["process.exit(0)", "exited"],
    "loops.js": ["for (;;);", "did not start within"],
    "idle.ts": ["export const other = 1", "exports no hook"],
    "odd.ts": ["export const pre = 1", "not a function"],
    "native.so": ["", "TypeScript or JavaScript"],
  };
  using upstream = await mockUpstream();
  await using resolver = await startBinary(plugin("off.ts", "enabled = false"), [upstream]);
  for (const [file, [code]] of Object.entries(broken)) resolver.folder.write(file, code);
  resolver.folder.write("bad.toml", [...Object.keys(broken), "gone.ts"].map((file) => plugin(file)).join(""));
  const { stderr } = await run([BINARY, "--check-config", "--config", resolver.folder.path("bad.toml")]);
  for (const [file, [, cause]] of Object.entries(broken)) expect(stderr).toMatch(new RegExp(`${file}: .*${cause}`));
  expect(stderr).toMatch(/plugin\[10\]: .*gone.ts: .*no such file/);
});

test("an edit drops AD and signatures, and leaves the cached answer alone", async () => {
  const code = `export async function post({ client }, { records, source }) {
    await new Promise(setImmediate);
    records[0].data = source === "cache" ? "192.0.2.8" : "192.0.2.9";
    if (client === "127.0.0.1") return { action: "edit", records };
  }`;
  await using resolver = await withPlugin(code, ({ name }) => ({ flags: AD, answers: [a(name), rrsig(name)] }));
  for (const data of ["192.0.2.9", "192.0.2.8"]) {
    expect(await resolver.ask("a.test", "A", { dnssecOk: true })).toMatchObject({
      flag_ad: false,
      answers: [{ data }],
    });
  }
  const untouched = await resolver.ask("a.test", "A", { dnssecOk: true, from: "127.0.0.2" });
  expect(untouched).toMatchObject({ flag_ad: true, answers: [{ data: "192.0.2.1" }, { type: "RRSIG" }] });
});

test("a redirection keeps the target's denial, and a plugin can deny", async () => {
  const code = `export const pre = async ({ name }) =>
    name === "no.test" ? { action: "deny", rcode: "NXDOMAIN" } : { action: "redirect", name: "gone.test" };`;
  await using resolver = await withPlugin(code, () => ({
    flags: NXDOMAIN,
    rcode: NXDOMAIN,
    authorities: [soa("test")],
  }));
  const denial = { rcode: "NXDOMAIN", authorities: [{ type: "SOA" }] };
  expect(await resolver.ask("a.test")).toMatchObject({ ...denial, answers: [{ type: "CNAME", data: "gone.test" }] });
  expect(await resolver.ask("a.test", "CNAME")).toMatchObject({ rcode: "NOERROR", answers: [{ data: "gone.test" }] });
  expect(await resolver.ask("no.test")).toMatchObject({ ...denial, answers: [] });
});

test("when too many hooks wait, the oldest gives way", async () => {
  const code = `export const pre = ({ name }) => name === "hang.test" ? new Promise(() => {}) : Promise.resolve({ action: "deny" });`;
  await using resolver = await withPlugin(code, undefined, "timeout = 60000");
  const oldest = resolver.ask("hang.test");
  for (let round = 0; round < 17; round++) {
    await Promise.all(times(64, () => resolver.ask("hang.test", "A", { wait: 20 }).catch(() => {})));
    expect((await resolver.ask("fine.test")).rcode).toBe("REFUSED");
  }
  expect((await oldest).rcode).toBe("SERVFAIL");
  await resolver.logged(/over 1024 hooks are waiting/);
});

test("a reload takes changed code, keeps an unchanged module, and refuses a broken one", async () => {
  const files = {
    "p.ts": `import { word } from "./word.ts"; let n = 0; ${saying("word + ++n")}`,
    "word.ts": "export const word = 'a'",
  };
  await using resolver = await resolverWith(undefined, plugin("p.ts"), { files });
  expect(await said(resolver)).toBe("a1");
  await resolver.service.reload();
  expect(await said(resolver)).toBe("a2");
  resolver.folder.write("word.ts", "export const word = 'b'");
  await resolver.service.reload();
  expect(await said(resolver)).toBe("b1");
  resolver.folder.write("word.ts", "export const word = missing");
  expect((await resolver.service.reload()).errors.join()).toContain("missing is not defined");
  expect(await said(resolver)).toBe("b2");
});

test("a change to a monitored or imported file is picked up by a hot reload", async () => {
  const code = `import { mark } from "./mark.js"; let word;
    export async function setup() { word = await Bun.file(import.meta.dir + "/word.txt").text() }; ${saying("word + mark")}`;
  const files = { "p.ts": code, "word.txt": "old", "mark.js": "export const mark = 1" };
  using upstream = await mockUpstream();
  await using resolver = await startBinary(
    `enable_hot_reload = true\n${plugin("p.ts", "monitor = ['word.txt']")}`,
    [upstream],
    { files },
  );
  expect(await said(resolver)).toBe("old1");
  resolver.folder.write("word.txt", "new");
  await eventually(async () => expect(await said(resolver)).toBe("new1"));
  resolver.folder.write("mark.js", "export const mark = 2");
  await eventually(async () => expect(await said(resolver)).toBe("new2"));
});

test("a worker that blocks in a system call is replaced, and a timer that throws costs a log line", async () => {
  const code = `export function pre({ name }) {
    // The plugin itself uses real timers: one blocks its thread, and one throws.
    if (name.startsWith("block.")) Bun.sleepSync(60_000);
    setTimeout(() => { throw new Error("from a timer"); });
  }`;
  using upstream = await mockUpstream();
  await using resolver = await startBinary(plugin("p.ts"), [upstream], { files: { "p.ts": code } });
  await resolver.ask("a.test");
  await resolver.logged(/uncaught in a worker: from a timer/);
  expect(resolver.output()).not.toContain("died");
  await resolver.ask("block.test", "A", { wait: 100 }).catch(() => {});
  await resolver.logged(/stuck in plugin/);
  expect((await resolver.ask("b.test")).rcode).toBe("NOERROR");
  expect(await resolver.stop()).toBe(0);
});

test("the binary bundles a plugin that imports a package", async () => {
  const files = {
    "package.json": "{}",
    "tsconfig.json": "{}",
    "node_modules/word/package.json": '{ "main": "word.js" }',
    "node_modules/word/word.js": "exports.word = 'packaged';",
    "p.ts": `import { word } from "word";\n${saying("word")}`,
  };
  await using resolver = await startBinary(`offline_mode = true\n${plugin("p.ts")}`, [], { files });
  expect(await said(resolver)).toBe("packaged");
});
