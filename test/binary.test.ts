/** The compiled binary, as an operator runs it. */
import { describe, expect, test } from "bun:test";
import { chmodSync, readFileSync } from "node:fs";
import { version } from "../package.json";
import { testCertificates } from "./support/certificates.ts";
import { dnsdistDnscrypt } from "./support/dnscrypt.ts";
import { BINARY, lacks, lacksNamespaces, ROOT, run, scratchFolder } from "./support/harness.ts";
import { dnsdistDoh } from "./support/mock-doh.ts";
import { a, mockUpstream, texts } from "./support/mock-upstream.ts";
import { startBinary } from "./support/resolver.ts";
import { dnscryptStamp, dohStamp } from "./support/stamps.ts";

const kdig = async (port, ...words) => (await run(["kdig", "@127.0.0.1", "-p", `${port}`, "+short", ...words])).stdout;
const doh = (peer, hashes = []) => dohStamp({ address: "127.0.0.1", host: `dns.test:${peer.port}`, hashes });

test("--version, --help and a bad flag", async () => {
  expect(await run([BINARY, "--version"])).toMatchObject({ status: 0, stdout: `${version}\n` });
  expect(await run([BINARY, "--help"])).toMatchObject({ status: 0, stdout: expect.stringContaining("--check-config") });
  expect(await run([BINARY, "--nonsense"])).toMatchObject({ status: 2, stderr: expect.stringContaining("nonsense") });
});

test.skipIf(lacks("file"))("it is stripped", async () => {
  expect((await run(["file", BINARY])).stdout).toMatch(/, stripped/);
});

test("it loads no .env or bunfig.toml, and SIGTERM ends it cleanly", async () => {
  using upstream = await mockUpstream();
  const files = {
    "bunfig.toml": "preload = ['./trap.ts']",
    "trap.ts": "process.exit(9)",
    ".env": "TZ=Pacific/Kiritimati",
  };
  await using resolver = await startBinary("", [upstream], { files });
  await resolver.ask("example.com");
  await resolver.ask("example.com");
  expect(await resolver.stop()).toBe(0);
  expect(resolver.output()).toContain("1 cached, 1 forwarded and 0 failed");
  const [, loggedAt] = /^\[(.*?)\]/.exec(resolver.output());
  const localNow = (await run(["date", "+%F %T"])).stdout.trim();
  expect(Math.abs(Date.parse(loggedAt) - Date.parse(localNow))).toBeLessThan(60_000);
});

test("a second copy does not share the port, though --check-config still passes", async () => {
  using upstream = await mockUpstream();
  await using first = await startBinary("", [upstream]);
  const command = [BINARY, "--config", first.folder.path("resolver.toml")];
  expect(await run(command)).toMatchObject({
    status: 1,
    stderr: expect.stringContaining("the port is in use by resolver (process "),
  });
  expect((await run([...command, "--check-config"])).status).toBe(0);
});

describe.skipIf(lacks("dnsdist", "kdig", "minisign", "openssl", "strace"))("with real peers", () => {
  const script = ({ name, questionType }) => ({ answers: questionType === "TXT" ? texts(name, 40, 60) : [a(name)] });

  async function expectAnswers(resolver) {
    expect(await kdig(resolver.port, "example.com")).toBe("192.0.2.1\n");
    expect(await kdig(resolver.port, "+tcp", "example.org")).toBe("192.0.2.1\n");
    expect((await kdig(resolver.port, "TXT", "big.example.com")).match(/^"/gm)).toHaveLength(40);
  }

  test.each([1, 2])("kdig gets answers through DNSCrypt cipher %d, from a signed source list", async (version) => {
    using backend = await mockUpstream(script);
    await using peer = await dnsdistDnscrypt(backend.port, { version });
    using signed = scratchFolder({ "list.md": `# Servers\n\n## peer\nA test server.\n${dnscryptStamp(peer)}\n` });
    await run(["minisign", "-G", "-W", "-p", "key.pub", "-s", "key"], { cwd: signed.root });
    await run(["minisign", "-S", "-s", "key", "-m", "list.md"], { cwd: signed.root });
    const key = readFileSync(signed.path("key.pub"), "utf8").split("\n")[1];
    await using resolver = await startBinary(
      `[sources.test]\ncache_file = '${signed.path("list.md")}'\nminisign_key = '${key}'`,
    );
    await expectAnswers(resolver);
  });

  test.each([false, true])("kdig gets answers through DoH (pinned: %p)", async (pinned) => {
    const { ca, caPin } = testCertificates();
    using backend = await mockUpstream(script);
    await using peer = await dnsdistDoh(backend.port);
    const toml = `[static.peer]\nstamp = '${doh(peer, pinned ? [caPin] : [])}'\nca_file = 'ca.pem'`;
    await using resolver = await startBinary(toml, [], { files: { "ca.pem": ca } });
    await expectAnswers(resolver);
  });

  test("it contacts nothing but its upstreams, and --check-config opens no socket", async () => {
    using backend = await mockUpstream(script);
    await using crypt = await dnsdistDnscrypt(backend.port);
    await using https = await dnsdistDoh(backend.port);
    const toml = `[static.a]\nstamp = '${dnscryptStamp(crypt)}'\n[static.b]\nstamp = '${doh(https)}'\nca_file = 'ca.pem'`;
    // With -D the tracer steps aside, so the process that was started is the resolver itself.
    const strace = (command) => ["strace", "-D", "-f", "-o", "trace", "-e", "trace=network,openat", ...command];
    await using resolver = await startBinary(toml, [], { files: { "ca.pem": testCertificates().ca }, wrap: strace });
    await Promise.all([resolver.logged(/a is up/), resolver.logged(/b is up/)]);
    await expectAnswers(resolver);
    await resolver.stop();

    const readTrace = () => readFileSync(resolver.folder.path("trace"), "utf8");
    const portsIn = (calls) =>
      [...readTrace().matchAll(calls)].flatMap(([line]) => line.match(/(?<=htons\()\d+/g) ?? []);
    const clients = portsIn(/^\d+ +(<\.\.\. )?recv.*/gm);
    const contacted = portsIn(/^\d+ +(<\.\.\. )?(connect|send).*/gm).filter((port) => !clients.includes(port));
    expect(new Set(contacted.map(Number)).difference(new Set([crypt.port, https.port]))).toBeEmpty();
    expect(contacted).toContain(`${https.port}`);
    expect(readTrace()).not.toMatch(/inet_addr\("(?!127\.0\.0\.1"|0\.0\.0\.0")|sun_path|O_WRONLY|O_CREAT/);

    await run(strace([BINARY, "--check-config"]), { cwd: resolver.folder.root });
    expect(readTrace()).toContain("ca.pem");
    expect(readTrace()).not.toContain("socket(");
  });
});

describe.skipIf(lacks("bwrap", "kdig", "ip") || lacksNamespaces())("in a sandbox", () => {
  test("it serves from a read-only root that holds little else, as an unprivileged user", async () => {
    using upstream = await mockUpstream();
    const libraries = (await run(["ldd", BINARY])).stdout.match(/\/\S+/g);
    const wrap = ([binary, ...args], folder) => {
      chmodSync(folder.root, 0o755);
      const binds = [...libraries, binary, folder.root].flatMap((path) => ["--ro-bind", path, path]);
      const user = ["--unshare-user", "--uid", "65534", "--gid", "65534", "--cap-drop", "ALL", "--die-with-parent"];
      return ["bwrap", ...user, ...binds, "--proc", "/proc", "--dev", "/dev", "--remount-ro", "/", binary, ...args];
    };
    await using resolver = await startBinary("workers = 2", [upstream], { wrap });
    expect(await kdig(resolver.port, "example.com")).toBe("192.0.2.1\n");
  });

  /** Runs a shell script where loopback is the only network. Whatever it starts ends with it. */
  const isolated = (script, cwd) =>
    run(["unshare", "-rnpf", "--kill-child", "--mount-proc", "bash", "-c", `ip link set lo up\n${script}`], { cwd });
  const untilAnswered = (words) =>
    `for try in $(seq 100); do kdig +time=2 +retry=0 ${words} 2>/dev/null | grep -E 'status|EDE' && break; sleep 0.05; done`;

  test("the shipped configuration starts with no network, and says why it cannot answer", async () => {
    const { stdout } = await isolated(
      `${BINARY} --check-config; ${BINARY} & ${untilAnswered("@127.0.0.1 -p 5053 +edns example.com")}`,
      ROOT,
    );
    expect(stdout).toContain("cloudflare (https), quad9-dnscrypt-ip4-nofilter-pri (dnscrypt)");
    expect(stdout).toMatch(/status: SERVFAIL.*\n.*EDE: 22/);
  });

  test.each(["0.0.0.0", "[::]"])("on %s, replies come from the address that was asked, old or new", async (any) => {
    using folder = scratchFolder({ "resolver.toml": `listen_addresses = ['${any}:53']\noffline_mode = true` });
    const ask = (address) => untilAnswered(`-b 127.0.0.1 @${address} example.com`).replace("time=2", "time=1");
    const script = `ip addr add 127.0.0.2/8 dev lo; ${BINARY} & ${ask("127.0.0.2")}
      ip addr add 127.0.0.3/8 dev lo; ${ask("127.0.0.3")}`;
    expect((await isolated(script, folder.root)).stdout.match(/status: /g)).toHaveLength(2);
  });
});
