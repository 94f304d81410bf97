/** Mistakes that people make, and whether the message names the cause. */
import { describe, expect, test } from "bun:test";
import { explainTakenPort } from "../../src/listeners/port-owner.ts";
import { Host } from "../../src/system/host.ts";
import { BINARY, freePort, run, scratchFolder } from "../support/harness.ts";
import { mockUpstream } from "../support/mock-upstream.ts";
import { configFor, problemsIn } from "../support/resolver.ts";

const NOWHERE = [{ url: "udp://127.0.0.1:9" }];

async function command(files, ...args) {
  using folder = scratchFolder(files);
  const { stdout, stderr } = await run([BINARY, ...args], { cwd: folder.root });
  return stdout + stderr;
}

describe("a taken port", () => {
  test.each(["listen_addresses = ['127.0.0.1:TAKEN']", "[admin]\nlisten_address = '127.0.0.1:TAKEN'"])(
    "names the program: %j",
    async (toml) => {
      using rival = await mockUpstream();
      const config = configFor(await freePort(), toml.replace("TAKEN", rival.port), NOWHERE);
      expect(await command({ "resolver.toml": config })).toMatch(
        new RegExp(`in use by bun\\S* \\(process ${process.pid}\\)`),
      );
    },
  );

  test("has the fix for systemd-resolved, even if its process cannot be seen", () => {
    using root = scratchFolder({ "proc/net/udp": "0: 3500007F:0035 00000000:0000 07 0:0 0:0 0 101 0 4711" });
    const explain = (host) => explainTakenPort("udp", { host, port: 53 }, "listen_addresses", new Host(root.root));
    expect(explain("0.0.0.0")).toContain("DNSStubListener=no");
    expect(explain("192.0.2.1")).toContain("another program");
  });
});

test.each([
  ["timezone = 'UTC'", /timezone: unknown key; set TZ/],
  ["timeuot = 100", /did you mean 'timeout'/],
  ["[schedules.s]\ntimezone = 'UTC'", /did you mean 'time_zone'/],
  ["forwarding_rules = 'lan 192.168.1.1'", /forwarding_rules: .*takes a file's name/],
  ["forwarding_rules = '''\nlan 192.168.1.1\nvpn $RESOLVCONF:/run/vpn\n'''", /takes a file's name/],
  ["forwarding_rules = ['lan 192.168.1.1']", /forwarding_rules: expected the name of a file/],
  ["[forwarding_rules]\nlan = '192.168.1.1'", /forwarding_rules: expected the name of a file/],
  ["cache\u00a0= true", /column 6: a no-break or other odd space \(U\+00A0\)/],
  ["cache = \u202ftrue", /column 9: .*U\+202F/],
])("%j", async (toml, message) => {
  expect(await problemsIn(toml)).toMatch(message);
});

describe.each([
  ["little-endian with a mark", (text) => Buffer.from(`\ufeff${text}`, "utf16le")],
  ["big-endian without one", (text) => Buffer.from(text, "utf16le").swap16()],
])("UTF-16, %s, is called that", (_, save) => {
  test.each([
    "forwarding_rules = 'f.ts'",
    "cloaking_rules = 'f.ts'",
    "hosts_files = ['f.ts']",
    "[lists.a]\nfiles = ['f.ts']",
    "[[zone]]\norigin = 'home.test'\nfile = 'f.ts'",
    "[[plugin]]\npath = 'f.ts'",
    "[dnssec]\nvalidate = true\ntrust_anchor_file = 'f.ts'",
    "[admin]\nlisten_address = '127.0.0.1:5399'\ntoken_file = 'f.ts'",
    "[static.t]\nurl = 'tls://127.0.0.1:9'\nca_file = 'f.ts'",
    "[local_dot]\nlisten_addresses = ['127.0.0.1:5399']\ncert_file = 'f.ts'\ncert_key_file = 'f.ts'",
  ])("%j", async (toml) => {
    expect(await problemsIn(toml, { "f.ts": save("some words\r\n") })).toContain("UTF-16");
  });

  test("as the configuration, and as a file to import", async () => {
    const files = { "resolver.toml": save("cache = true\n"), "config.yml": save("upstreams: {}\n") };
    expect(await command(files, "--check-config")).toContain("UTF-16");
    expect(await command(files, "import", "config.yml")).toContain("UTF-16");
  });
});

test("a YAML error has its line", async () => {
  const yaml = "upstreams:\n  groups:\n    default:\n      - 127.0.0.1\n   strategy: strict\n";
  expect(await command({ "config.yml": yaml }, "import", "config.yml")).toContain("config.yml: line 5: ");
});

describe("a resolver that is open to all", () => {
  const open = (clients, more = "") => `listen_addresses = ['0.0.0.0:5399']\nallowed_clients = [${clients}]\n${more}`;

  test.each([
    [open("'0.0.0.0/0'"), true],
    [open("'::/0'"), true],
    [open("'0.0.0.0/1', '128.0.0.0/1'"), true],
    [open("'10.0.0.0/8', 'fc00::/7'"), false],
    [open("'0.0.0.0/0'", "[rate_limit]\nqps = 100"), false],
    ["allowed_clients = ['0.0.0.0/0']", false],
  ])("%j warns: %p", async (toml, warns) => {
    expect(await problemsIn(toml)).toEqual(warns ? expect.stringContaining("anyone may query") : "");
  });

  test("is pointed out by --check-config and doctor", async () => {
    const files = { "resolver.toml": configFor(5399, open("'0.0.0.0/0'"), NOWHERE) };
    for (const args of ["--check-config", "doctor"])
      expect(await command(files, args)).toContain("there is no rate limit");
  });
});
