import { afterAll, expect, test } from "bun:test";
import { BINARY, run, scratchFolder } from "../support/harness.ts";

const folder = scratchFolder({
  "ads.txt": "# ads\n||ads.example.com^\n@@||ok.ads.example.com^\n",
  "first.hosts": "192.0.2.31 z.hosts.example.com\n",
  "second.hosts": "# a comment\n192.0.2.32 a.hosts.example.com z.hosts.example.com\n192.0.2.33 hosts.example.com\n",
  "cloaking.txt": "printer.example.com 192.0.2.7\n",
  "forwarding.txt": "lan 127.0.0.1:5301\n",
  "resolver.toml": `
    blocked_query_response = 'nxdomain'
    cloaking_rules = 'cloaking.txt'
    hosts_files = ['first.hosts', 'second.hosts']
    forwarding_rules = 'forwarding.txt'
    [static.office]
    url = 'udp://127.0.0.1:5300'
    [lists.ads]
    files = ['ads.txt']
    [clients.adults]
    match = ['10.0.0.0/24']
    lists = []`,
});
afterAll(() => folder[Symbol.dispose]());

const explain = (words) => run([BINARY, "explain", ...words.split(" ")], { cwd: folder.root });

test.each([
  [
    "X.ads.example.com",
    /group +default\nlists +blocked by ads: .*ads.txt: line 2: \|\|ads.example.com\^\n[^]*NXDOMAIN \(blocked\)/,
  ],
  ["ok.ads.example.com aaaa", /allowed by ads: .*line 3[^]*AAAA goes to office/],
  ["ads.example.com --client 10.0.0.5", /group +adults\nupstream .*goes to office/],
  ["z.hosts.example.com", /first.hosts: line 1/],
  ["a.hosts.example.com", /second.hosts: line 2/],
  ["hosts.example.com", /second.hosts: line 3/],
  ["printer.example.com", /cloaking.txt: line 1[^]*A 192.0.2.7/],
  ["nas.lan", /forwarding[^]*goes to udp:\/\/127.0.0.1:5301/],
  ["example.com --client 203.0.113.1", /not in allowed_clients\nresult +REFUSED/],
])("explain %s", async (words, expected) => {
  expect(await explain(words)).toMatchObject({ status: 0, stdout: expect.stringMatching(expected) });
});

test("--json gives the same as data", async () => {
  expect(JSON.parse((await explain("ads.example.com --json")).stdout).result).toBe("NXDOMAIN (blocked)");
});

test.each(["a..b", "example.com NOSUCH", "example.com --client me"])("explain %s is a usage error", async (words) => {
  expect((await explain(words)).status).toBe(2);
});

test("a list that could not be read is named, since the running resolver may have it", async () => {
  using other = scratchFolder({
    "resolver.toml": `
      [static.office]
      url = 'udp://127.0.0.1:5300'
      [lists.ads]
      url = 'https://127.0.0.1:5301/ads.txt'
      files = ['ads.txt']
      refresh = '24h'`,
  });
  const { stderr } = await run([BINARY, "explain", "ads.example.com"], { cwd: other.root });
  expect(stderr).toMatch(/note: leaving out list ads: .*ads.txt/);
});
