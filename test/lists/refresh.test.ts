import { expect, test } from "bun:test";
import { chmodSync, existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { testCertificates } from "../support/certificates.ts";
import { BINARY, eventually, freePort, lacks, run, scratchFolder } from "../support/harness.ts";
import { a, mockUpstream } from "../support/mock-upstream.ts";
import { configFor, problemsIn, startBinary, startResolver } from "../support/resolver.ts";

/** A web server for `pages`, and an upstream that knows it as lists.test. */
async function publisher(pages) {
  const requests = [];
  const fetch = ({ url }) => {
    const page = pages[requests[requests.push(new URL(url).pathname.slice(1)) - 1]];
    return typeof page === "function" ? page() : new Response(page, { status: page === undefined ? 404 : 200 });
  };
  const web = Bun.serve({ hostname: "127.0.0.1", port: 0, fetch });
  const upstream = await mockUpstream(({ name }) => ({
    answers: [a(name, name === "lists.test" ? "127.0.0.1" : "192.0.2.1")],
  }));
  return {
    pages,
    requests,
    upstream,
    list: (name) => `[lists.${name}]\nurl = 'http://lists.test:${web.port}/${name}'\nrefresh = '1h'\n`,
    [Symbol.dispose]() {
      void web.stop(true);
      upstream.close();
    },
  };
}

const TOP = "state_dir = 'state'\nblocked_query_response = 'refused'\n";
const isBlocked = async (resolver, name) => (await resolver.ask(name)).rcode === "REFUSED";
const times = (text, count) => new RegExp(`(${text}[^]*){${count}}`);

test("one start leads to blocking, beside a dead and an empty list that the log, doctor and metrics name", async () => {
  using site = await publisher({ ads: "ads.example.com\n", empty: "# nothing\n" });
  const admin = `127.0.0.1:${await freePort()}`;
  const toml = `${TOP}${["dead", "ads", "empty"].map(site.list).join("")}[admin]\nlisten_address = '${admin}'`;
  await using resolver = await startBinary(toml, [site.upstream]);
  await resolver.logged(/lists reloaded/);
  expect(await isBlocked(resolver, "ads.example.com")).toBe(true);
  expect(resolver.output()).toMatch(/lists\.dead: .*404; serving without it[^]*lists\.empty: .*no rules/);
  const metrics = await (await fetch(`http://${admin}/metrics`)).text();
  expect(metrics).toContain('list_download_failures{list="dead"} 1');
  expect(metrics).toContain('list_download_failures{list="ads"} 0');
  expect(metrics).toContain('list_age_seconds{list="ads",source="refresh"}');
  const { stdout } = await run([BINARY, "doctor"], { cwd: resolver.folder.root });
  expect(stdout).toMatch(/problem +list dead .*404[^]*ok +list ads +1 rules[^]*problem +list empty .*no rules/);
  resolver.child.kill("SIGHUP");
  await resolver.logged(/configuration reloaded[^]*404/);
  expect(site.requests.filter((name) => name === "ads")).toHaveLength(1);
});

test("a list is fetched on time, compiled only when it changed, and kept while its server fails", async () => {
  using site = await publisher({ ads: "old.example.com\n" });
  await using resolver = await startResolver(TOP + site.list("ads"), [site.upstream]);
  await resolver.logged(/lists reloaded/);
  expect(await isBlocked(resolver, "new.example.com")).toBe(false);
  resolver.clock.advance(4000);
  await resolver.logged(/lists\.ads: unchanged/);

  site.pages.ads = undefined;
  resolver.clock.advance(4000);
  await resolver.logged(/old rules stay in use, and the next try is in 1[01] s/);
  resolver.clock.advance(11);
  await resolver.logged(/next try is in 2[0-2] s/);
  expect(await isBlocked(resolver, "old.example.com")).toBe(true);
  expect(resolver.logs.filter((line) => line === "lists reloaded")).toHaveLength(1);

  // An unfinished edit neither stops the refresh nor comes into force.
  resolver.folder.write("resolver.toml", "[unfinished");
  site.pages.ads = "new.example.com\n";
  resolver.clock.advance(22);
  await resolver.logged(times("lists reloaded", 2));
  expect([await isBlocked(resolver, "old.example.com"), await isBlocked(resolver, "new.example.com")]).toEqual([
    false,
    true,
  ]);
  expect(site.requests).toHaveLength(5);
});

test.each(["SIGTERM", "SIGKILL"])("a download ends with its server on %s, and leaves no draft", async (signal) => {
  using site = await publisher({ ads: () => new Promise(() => {}) });
  await using resolver = await startBinary(TOP + site.list("ads"), [site.upstream]);
  await eventually(() => expect(site.requests).toHaveLength(1));
  const drafts = () => readdirSync(resolver.folder.path("state")).filter((name) => name.startsWith(".list"));
  expect(drafts()).toHaveLength(1);
  resolver.child.kill(signal);
  await eventually(() => expect(drafts()).toEqual([]));
});

test.skipIf(process.getuid() !== 0)("under user_name the download runs as that user", async () => {
  using site = await publisher({ ads: "ads.example.com\n" });
  const wrap = (command, folder) => (chmodSync(folder.root, 0o755), command);
  await using resolver = await startBinary(`user_name = 'nobody'\n${TOP}${site.list("ads")}`, [site.upstream], {
    wrap,
  });
  await resolver.logged(/lists reloaded/);
  expect(statSync(resolver.folder.path("state/list-ads.txt")).uid).not.toBe(0);
});

test("`lists update` asks the upstreams with no server running, and never the bootstrap resolvers instead", async () => {
  using site = await publisher({ ads: "ads.example.com\n" });
  using bootstrap = await mockUpstream();
  const toml = `timeout = 500\nbootstrap_resolvers = ['127.0.0.1:${bootstrap.port}']\n${TOP}${site.list("ads")}`;
  const dead = { url: `udp://127.0.0.1:${await freePort()}` };
  for (const [upstreams, status] of [
    [[dead], 1],
    [[dead, site.upstream], 0],
  ]) {
    using folder = scratchFolder({ "resolver.toml": configFor(await freePort(), toml, upstreams) });
    expect((await run([BINARY, "lists", "update"], { cwd: folder.root })).status).toBe(status);
    expect(existsSync(folder.path("state/list-ads.txt"))).toBe(status === 0);
  }
  expect(bootstrap.count("lists.test")).toBe(0);
});

test.skipIf(lacks("openssl"))("the child finds its host through an encrypted upstream", async () => {
  using site = await publisher({ ads: "ads.example.com\n" });
  const { cert, key, ca } = testCertificates();
  const port = await freePort();
  const dot = `[local_dot]\nlisten_addresses = ['127.0.0.1:${port}']\ncert_file = 'cert'\ncert_key_file = 'key'`;
  await using _ = await startResolver(dot, [site.upstream], { files: { cert, key } });
  const toml = `${TOP}${site.list("ads")}[static.dot]\nurl = 'tls://127.0.0.1:${port}'\nca_file = 'ca'`;
  await using resolver = await startBinary(toml, [], { files: { ca } });
  await resolver.logged(/lists reloaded/);
  expect(readFileSync(resolver.folder.path("state/list-ads.txt"), "utf8")).toBe(site.pages.ads);
});

test.each([
  ["refresh = '1h'\nrules = ['a.example']", "needs a url"],
  ["url = 'http://127.0.0.1:9'\nrefresh = '1h'", "state_dir"],
  ...["'59s'", "'366d'", "24", "'soon'"].map((time) => [`refresh = ${time}`, "from '1m' to '365d'"]),
  ["url = 'http://127.0.0.1:9'\nfiles = ['x']\nrefresh = ' 1H 30m'", "serving without it"],
  [
    "url = 'http://127.0.0.1:9'\nfiles = ['x']\nrefresh = '1h'\nrequired = true",
    "`resolver lists update` downloads it",
  ],
  ["files = ['empty']\nrequired = true", "is required, and holds no rules"],
])("%j: %s", async (keys, message) => {
  expect(await problemsIn(`[lists.x]\n${keys}`, { empty: "" })).toContain(message);
});
