import { describe, expect, test } from "bun:test";
import { existsSync, readdirSync, readFileSync, readSync, renameSync } from "node:fs";
import sodium from "libsodium-wrappers-sumo";
import { applicationSink, withoutRepeats } from "../../src/observe/console.ts";
import { Level } from "../../src/observe/log.ts";
import { clientFormatter } from "../../src/observe/logs/ipcrypt.ts";
import { FULL, LogRing } from "../../src/observe/logs/ring.ts";
import { libc } from "../../src/system/libc.ts";
import { addressFromBytes, formatAddress, parseAddress } from "../../src/wire/address.ts";
import { ask, query, sendUdp, times } from "../support/dns.ts";
import { eventually, freePort, ROOT, run, scratchFolder } from "../support/harness.ts";
import { a, mockUpstreams, NXDOMAIN } from "../support/mock-upstream.ts";
import { configFor, problemsIn, resolverWith, startBinary } from "../support/resolver.ts";

const TIME = String.raw`\[\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\]`;
const KEY = "0123456789abcdeffedcba9876543210";
const LONG_KEY = `${KEY}1032547698badcfeefcdab8967452301`;

function script({ name }) {
  if (name.startsWith("nx.")) return { rcode: NXDOMAIN };
  if (name.startsWith("alias."))
    return { answers: [{ name, type: "CNAME", ttl: 300, data: "ads.example.com" }, a("ads.example.com")] };
  return { answers: [a(name, name.startsWith("ip.") ? "198.51.100.7" : "192.0.2.1")] };
}

/** The file's lines, once there are so many, with times and durations made constant. */
async function linesOf(resolver, file, count) {
  const read = () => readFileSync(resolver.folder.path(file), "utf8").split("\n").slice(0, -1);
  await eventually(() => expect(read()).toHaveLength(count));
  return read().map((line) =>
    line.replace(new RegExp(`^(${TIME}|time:\\d{10})\t`), "T\t").replace(/\d+ms|(?<=duration:)\d+/, "D"),
  );
}

describe("lines", () => {
  test.each([
    [
      "tsv",
      "T\t127.0.0.1\twww.example.com\tA\tPASS\tD\tu1\t-",
      "T\t127.0.0.1\twww.example.com\tA\tPASS\tD\t-\t-",
      "T\t127.0.0.1\tnx.example.com\tMX",
    ],
    [
      "LTSV",
      "T\thost:127.0.0.1\tmessage:www.example.com\ttype:A\treturn:PASS\tcached:0\tduration:D\tserver:u1\trelay:-",
      "T\thost:127.0.0.1\tmessage:www.example.com\ttype:A\treturn:PASS\tcached:1\tduration:D\tserver:-\trelay:-",
      "T\thost:127.0.0.1\tmessage:nx.example.com\ttype:MX",
    ],
  ])("queries and NXDOMAIN as %s", async (format, miss, hit, nx) => {
    const toml = `[query_log]\nfile = 'logs/q'\nformat = '${format}'\nignored_qtypes = ['mx']\n[nx_log]\nfile = 'nx'\nformat = '${format}'`;
    await using resolver = await resolverWith(script, toml);
    await resolver.ask("nx.example.com", "MX");
    await resolver.ask("WWW.example.com");
    await resolver.ask("www.example.com");
    expect(await linesOf(resolver, "logs/q", 2)).toEqual([miss, hit]);
    expect(await linesOf(resolver, "nx", 1)).toEqual([nx]);
  });

  test("a packet that is no query is not logged under the name of the query before it", async () => {
    await using resolver = await resolverWith(script, "[query_log]\nfile = 'q'");
    const reply = Buffer.from(query("reply.example.com")).fill(0x80, 2, 3);
    for (const junk of [Buffer.of(0, 1), reply, Buffer.alloc(12)]) {
      await resolver.ask("private.example.com", "A", { from: "127.0.0.2" });
      await sendUdp(resolver.port, junk, { from: "127.0.0.9", wait: 20 });
    }
    await resolver.ask("last.example.com");
    const clients = (await linesOf(resolver, "q", 4)).map((line) => line.split("\t")[1]);
    expect(clients).toEqual(["127.0.0.2", "127.0.0.2", "127.0.0.2", "127.0.0.1"]);
  });

  test("matches name the rule, the alias and the address", async () => {
    const toml =
      "[blacklist]\nblacklist_file = 'names'\nlog_file = 'n'\n[lists.nets]\nrules = ['198.51.100.0/24']\nlog_file = 'i'";
    await using resolver = await resolverWith(script, toml, { files: { names: "ads.example.com" } });
    for (const label of ["ads", "alias", "ip"]) await resolver.ask(`${label}.example.com`);
    expect(await linesOf(resolver, "n", 2)).toEqual([
      "T\t127.0.0.1\tads.example.com\t*.ads.example.com",
      "T\t127.0.0.1\tads.example.com\t*.ads.example.com (alias for [alias.example.com])",
    ]);
    expect(await linesOf(resolver, "i", 1)).toEqual(["T\t127.0.0.1\tip.example.com\t198.51.100.0/24\t198.51.100.7"]);
  });

  test("a query over the rate limit is not logged", async () => {
    await using resolver = await resolverWith(
      script,
      "[query_log]\nfile = 'q'\n[rate_limit]\nqps = 1\nburst = 1\nslip = 1",
    );
    const replies = await Promise.all(times(10, () => resolver.ask("flood.example.com")));
    const passed = replies.filter((reply) => !reply.flag_tc).length;
    expect(passed).toBeLessThan(10);
    await resolver.ask("last.example.com", "A", { from: "127.0.0.2" });
    expect((await linesOf(resolver, "q", passed + 1)).at(-1)).toContain("last.example.com");
  });

  test("JSON keeps an odd name as text, and hides the client", async () => {
    const toml = `[query_log]\nfile = 'q'\nformat = 'json'\n[ip_encryption]\nalgorithm = 'ipcrypt-nd'\nkey = '${KEY}'`;
    await using resolver = await resolverWith(script, toml);
    await resolver.ask('a\n"\t.example.com');
    expect(JSON.parse((await linesOf(resolver, "q", 1))[0])).toMatchObject({
      client: expect.stringMatching(/^[\da-f]{48}$/),
      name: 'a\\010"\\009.example.com',
      cached: false,
    });
  });
});

describe("files", () => {
  test("a full file is compressed, and only the newest backups stay", async () => {
    const old = "x\n".repeat(1 << 19);
    const files = { "q.log": old, "q-2001-01-01T00-00-00.000.log.gz": "", "q-mine.log": "" };
    await using resolver = await resolverWith(
      script,
      "log_files_max_size = 1\nlog_files_max_age = 0\n[query_log]\nfile = 'q.log'",
      { files },
    );
    await resolver.ask("www.example.com");
    await linesOf(resolver, "q.log", 1);
    const backups = () => readdirSync(resolver.folder.root).filter((file) => /^q-\d/.test(file));
    await eventually(() => expect(backups()).toEqual([expect.stringMatching(/^q-(?!2001).*\.log\.gz$/)]));
    expect(Buffer.from(Bun.gunzipSync(readFileSync(resolver.folder.path(backups()[0])))).toString()).toBe(old);
    expect(existsSync(resolver.folder.path("q-mine.log"))).toBe(true);
  });

  test("a reload reopens, and survives a file that cannot be opened", async () => {
    await using resolver = await resolverWith(script, "[query_log]\nfile = 'q'");
    const { path, write } = resolver.folder;
    await resolver.ask("one.example.com");
    renameSync(path("q"), path("moved"));
    await resolver.service.reload();
    write("resolver.toml", readFileSync(path("resolver.toml"), "utf8").replace("'q'", "'moved/q'"));
    await resolver.service.reload();
    await resolver.logged(/cannot open the log/);
    await resolver.ask("two.example.com");
    expect((await linesOf(resolver, "moved", 1))[0]).toContain("one.example.com");
    expect((await linesOf(resolver, "q", 1))[0]).toContain("two.example.com");
  });

  test("the binary writes every line before it exits", async () => {
    using upstreams = await mockUpstreams(1);
    const toml = `workers = 2\n[query_log]\nfile = 'q'\n[ip_encryption]\nalgorithm = 'ipcrypt-pfx'\nkey = '${LONG_KEY}'`;
    await using binary = await startBinary(toml, upstreams);
    for (let sent = 0; sent < 50; sent++) await binary.ask("www.example.com");
    expect(await binary.stop()).toBe(0);
    expect((await linesOf(binary, "q", 50)).join()).not.toContain("127.0.0.1");
  });

  test("a full disk drops lines and says so", async () => {
    await using resolver = await resolverWith(script, "[query_log]\nfile = '/dev/full'");
    expect((await resolver.ask("www.example.com")).rcode).toBe("NOERROR");
    await resolver.logged(/ENOSPC[^]*being dropped/);
  });

  test.each(["pipe", "/dev/stdout"])("a stalled %s holds up no answer, no other log and no exit", async (file) => {
    const port = await freePort();
    const toml = `[query_log]\nfile = '${file}'\n[lists.all]\nrules = ['example.com']\nlog_file = 'blocked'`;
    using folder = scratchFolder({
      "resolver.toml": configFor(port, toml, [{ url: `udp://127.0.0.1:${await freePort()}` }]),
    });
    await run(["mkfifo", folder.path("pipe")]);
    const command = [
      "sh",
      "-c",
      'exec "$@" 1<>pipe',
      "sh",
      process.execPath,
      `${ROOT}/src/main.ts`,
      "--config",
      "resolver.toml",
    ];
    const child = Bun.spawn(command, { cwd: folder.root, stderr: "ignore", timeout: 20_000, killSignal: "SIGKILL" });
    const name = `${times(3, () => "x".repeat(60)).join(".")}.example.com`;
    await eventually(() => ask(port, name, "A", { tcp: true }));
    for (let sent = 0; sent < 500; sent++) await ask(port, name);
    await linesOf({ folder }, "blocked", 501);
    child.kill();
    expect(await child.exited).toBe(0);
  });
});

test("a ring loses nothing that it accepted, however often it fills and wraps", () => {
  const ring = new LogRing(LogRing.allocate());
  let [written, read] = [0, 0];
  for (let round = 0; round < 12; round++) {
    for (let left = round % 3 ? 400 : Infinity, at; left > 0 && (at = ring.reserve()) !== FULL; left--) {
      const words = 2 + ((written * 37) % 1022);
      ring.words.fill(written++, at, at + words)[at] = words;
      ring.publish(at + words);
    }
    ring.drain((at) => {
      expect(ring.words[at + ring.words[at] - 1]).toBe(read++);
      return at + ring.words[at];
    });
    expect(read).toBe(written);
  }
});

describe("ip_encryption", () => {
  // The vectors are those of draft-denis-ipcrypt.
  test.each([
    ["ipcrypt-deterministic", KEY, "0.0.0.0", "bde9:6789:d353:824c:d7c6:f58a:6bd2:26eb"],
    ["ipcrypt-pfx", LONG_KEY, "0.0.0.0", "151.82.155.134"],
    ["ipcrypt-pfx", LONG_KEY, "255.255.255.255", "94.185.169.89"],
  ])("%s", async (algorithm, key, address, shown) => {
    expect((await clientFormatter({ algorithm, key }))(parseAddress(address))).toBe(shown);
  });

  test.each([
    ["nd", KEY, "08e0c289bff23b7cb349aadfe3bcef56221c384c7c217b16"],
    ["ndx", LONG_KEY, "21bd1834bc088cd2b4ecbe30b70898d782db0d4125fdace61db35b8339f20ee5"],
  ])("ipcrypt-%s differs each time, and decrypts as the draft's vector does", async (mode, key, vector) => {
    const show = await clientFormatter({ algorithm: `ipcrypt-${mode}`, key });
    const shown = [vector, ...times(2, () => show(parseAddress("0.0.0.0")))];
    const decrypt = (hex) => sodium[`crypto_ipcrypt_${mode}_decrypt`](Uint8Array.fromHex(hex), Uint8Array.fromHex(key));
    expect(new Set(shown).size).toBe(3);
    for (const hex of shown) expect(formatAddress(addressFromBytes(decrypt(hex)))).toBe("0.0.0.0");
  });

  test.each([
    [KEY, "64 for"],
    [KEY + KEY, "halves"],
  ])("a bad key is refused, and not quoted", async (key, cause) => {
    const problems = await problemsIn(`[ip_encryption]\nalgorithm = 'ipcrypt-pfx'\nkey = '${key}'`);
    expect(problems).toContain(cause);
    expect(problems).not.toContain(KEY);
  });
});

describe("the application log", () => {
  test.each([true, false])("log_file_latest = %p", (log_file_latest) => {
    using folder = scratchFolder({ log: "old\n" });
    applicationSink({ log_file: folder.path("log"), log_file_latest, log_format: "text" })(Level.Warning, "a\nb");
    const text = readFileSync(folder.path("log"), "utf8").replace(new RegExp(TIME), "T");
    expect(text).toBe(`${log_file_latest ? "" : "old\n"}T [WARNING] a\\u{a}b\n`);
  });

  test("syslog gets a datagram with the facility and severity", () => {
    using folder = scratchFolder();
    const [AF_UNIX, SOCK_DGRAM, SOCK_NONBLOCK] = [1, 2, 0x800];
    const fd = libc.socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0);
    const address = Buffer.concat([Buffer.of(AF_UNIX, 0), Buffer.from(folder.path("syslog"))]);
    libc.bind(fd, address, address.length);
    applicationSink({ use_syslog: true, log_format: "text" }, folder.path("syslog"))(Level.Error, "down");
    const datagram = Buffer.alloc(100);
    expect(datagram.toString("utf8", 0, readSync(fd, datagram))).toBe(`<27>resolver[${process.pid}]: down`);
    libc.close(fd);
  });

  test("counts the repeats that it leaves out", async () => {
    const written = [];
    const sink = withoutRepeats((_, message) => written.push(message), 1);
    times(4, () => sink(Level.Error, "down"));
    await eventually(() => expect(written).toEqual(["down", "down (left out 3 more like this)"]));
  });

  test("gives the journal a priority and no time", async () => {
    using folder = scratchFolder({ journal: "" });
    const code = `(await import("${ROOT}/src/observe/console.ts")).consoleSink()(${Level.Warning}, "hello")`;
    const shell = 'JOURNAL_STREAM=$(stat -c %d:%i journal) "$@" 2>journal';
    await run(["sh", "-c", shell, "sh", process.execPath, "-e", code], { cwd: folder.root });
    expect(readFileSync(folder.path("journal"), "utf8")).toBe("<4>hello\n");
  });
});
