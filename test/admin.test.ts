import { X509Certificate } from "node:crypto";
import { readFileSync, utimesSync } from "node:fs";
import { describe, expect, test } from "bun:test";
import dashboard from "../scripts/deploy/grafana-dashboard.json";
import { startAdmin } from "../src/admin/server.ts";
import { issueCertificate } from "./support/certificates.ts";
import { burst, query, sendUdp } from "./support/dns.ts";
import { eventually, freePort, lacks, ROOT, run, scratchFolder } from "./support/harness.ts";
import { a, SERVFAIL } from "./support/mock-upstream.ts";
import { problemsIn, resolverWith } from "./support/resolver.ts";

const ALERTS = `${ROOT}/scripts/deploy/prometheus-alerts.yml`;
const TOKEN = "0123456789abcdef";
const ADS = "blocked_query_response = 'nxdomain'\n[lists.ads]\nrules = ['ads.test']";

async function withAdmin(toml = ADS, { admin = "", script = undefined, files = {} } = {}) {
  const port = await freePort();
  const resolver = await resolverWith(script, `${toml}\n[admin]\nlisten_address = '127.0.0.1:${port}'\n${admin}`, {
    files,
  });
  const get = (path, init = {}) => fetch(`http://127.0.0.1:${port}${path}`, init);
  const post = (path, body = {}, headers = {}) =>
    get(path, {
      method: "POST",
      body: JSON.stringify(body),
      headers: { "content-type": "application/json", ...headers },
    });
  const metrics = async () => {
    const lines = (await (await get("/metrics")).text()).split("\n").filter((line) => /^\w/.test(line));
    return Object.fromEntries(
      lines.map((line) => /^resolver_(.*) (\S+)$/.exec(line)).map(([, key, n]) => [key, Number(n)]),
    );
  };
  const stats = async () => (await get("/api/stats")).json();
  const rcode = async (name) => (await resolver.ask(name)).rcode;
  return { ...resolver, get, post, metrics, stats, rcode };
}

describe("metrics", () => {
  test("count every worker's queries by outcome, protocol, response code and upstream", async () => {
    const script = ({ name }) => (name === "bad.test" ? { rcode: SERVFAIL } : { answers: [a(name)] });
    await using resolver = await withAdmin(`workers = 2\n${ADS}`, { script });
    for (const name of ["a.test", "a.test", "a.test", "ads.test", "bad.test"]) await resolver.ask(name);
    await resolver.ask("a.test", "A", { tcp: true });
    const metrics = await resolver.metrics();
    expect(metrics).toMatchObject({
      'queries_total{outcome="cached"}': 3,
      'queries_total{outcome="blocked"}': 1,
      'queries_by_protocol_total{protocol="udp"}': 5,
      'queries_by_protocol_total{protocol="tcp"}': 1,
      'responses_total{rcode="NOERROR"}': 4,
      'responses_total{rcode="NXDOMAIN"}': 1,
      'responses_total{rcode="SERVFAIL"}': 1,
      'query_duration_seconds_bucket{le="+Inf"}': 6,
      'upstream_queries_total{upstream="u1"}': 2,
      'upstream_failures_total{upstream="u1"}': 1,
      'upstream_duration_seconds_count{upstream="u1"}': 1,
      'upstream_up{upstream="u1"}': 1,
      'list_rules{list="ads"}': 1,
      cache_misses_total: 2,
      cache_entries: 1,
      workers: 2,
    });
    expect(metrics['query_duration_seconds_bucket{le="0.0001"}']).toBeGreaterThanOrEqual(4);
    expect(metrics.query_duration_seconds_sum).toBeGreaterThan(0);
  });

  test("escape their labels", async () => {
    await using resolver = await withAdmin(`[lists.'a"b\\c']\nrules = ['ads.test']`);
    expect((await resolver.metrics())[String.raw`list_rules{list="a\"b\\c"}`]).toBe(1);
  });

  test("count queries by type, in a fixed set of series", async () => {
    await using resolver = await withAdmin(`workers = 2\n${ADS}`);
    const byType = async () => Object.entries(await resolver.metrics()).filter(([key]) => key.includes("by_type"));
    const { length } = await byType();
    for (const type of ["A", "A", "AAAA", "CAA", "HINFO", "UNKNOWN_65", "UNKNOWN_263", "UNKNOWN_65000"])
      await resolver.ask("ads.test", type);
    await sendUdp(resolver.port, query("cut.test").subarray(0, 14));
    expect(await byType()).toHaveLength(length);
    expect(Object.fromEntries((await byType()).filter(([, count]) => count > 0))).toEqual({
      'queries_by_type_total{type="A"}': 2,
      'queries_by_type_total{type="AAAA"}': 1,
      'queries_by_type_total{type="CAA"}': 1,
      'queries_by_type_total{type="HTTPS"}': 1,
      'queries_by_type_total{type="OTHER"}': 4,
    });
  });

  test("count each list's blocks, and keep them by name when a reload changes the lists", async () => {
    const toml = `workers = 2\n${ADS}\n[lists.nets]\nrules = ['192.0.2.1', '@@||fine.test^']`;
    await using resolver = await withAdmin(toml);
    const blocks = async () =>
      Object.fromEntries(Object.entries(await resolver.metrics()).filter(([key]) => key.startsWith("list_blocks")));
    await resolver.post("/api/blocking/block", { name: "manual.test" });
    for (const name of [...Array(8).fill("ads.test"), "a.test", "a.test", "fine.test", "manual.test"])
      await resolver.ask(name);
    await resolver.post("/api/explain", { name: "ads.test" });
    const manual = { 'list_blocks_total{list="resolver block"}': 1 };
    expect(await blocks()).toEqual({
      'list_blocks_total{list="ads"}': 8,
      'list_blocks_total{list="nets"}': 2,
      ...manual,
    });

    const before = readFileSync(resolver.folder.path("resolver.toml"), "utf8");
    resolver.folder.write("resolver.toml", before.replace("lists.nets", "lists.added"));
    await resolver.post("/api/reload");
    for (const name of ["ads.test", "a.test"]) await resolver.ask(name);
    expect(await blocks()).toEqual({
      'list_blocks_total{list="ads"}': 9,
      'list_blocks_total{list="added"}': 1,
      ...manual,
    });
  });

  test("give the age of each list as it was loaded", async () => {
    const toml = `${ADS}\n[lists.own]\nfiles = ['a', 'b']\n[lists.web]\nfiles = ['c']\nurl = 'http://127.0.0.1:9/'`;
    await using resolver = await withAdmin(toml, { files: { a: "a.test", b: "b.test", c: "c.test" } });
    const hours = async () =>
      Object.entries(await resolver.metrics())
        .filter(([key]) => key.startsWith("list_age"))
        .map(([key, seconds]) => `${key.slice("list_age_seconds".length)} ${Math.round(seconds / 3600)}`);
    utimesSync(resolver.folder.path("b"), 0, Date.now() / 1000 - 5 * 3600);
    resolver.clock.advance(3600);
    expect(await hours()).toEqual(['{list="own",source="files"} 1', '{list="web",source="url"} 1']);
    await resolver.post("/api/reload");
    expect(await hours()).toEqual(['{list="own",source="files"} 6', '{list="web",source="url"} 1']);
  });

  test.skipIf(lacks("openssl"))("tell when the certificate in use expires, and whether all was reloaded", async () => {
    const [first, second] = [30, 60].map((days) => issueCertificate("dns.test", { names: "DNS:dns.test", days }));
    const toml = `[local_dot]\nlisten_addresses = ['127.0.0.1:${await freePort()}']\ncert_file = 'pem'`;
    await using resolver = await withAdmin(toml, { files: { pem: first.cert + first.key } });
    const shows = ({ cert }, worked) =>
      eventually(async () =>
        expect(await resolver.metrics()).toMatchObject({
          'certificate_expiry_timestamp_seconds{listener="local_dot"}': new X509Certificate(cert).validToDate / 1000,
          last_reload_successful: worked,
        }),
      );
    await shows(first, 1);
    resolver.folder.write("pem", second.cert + first.key);
    await shows(first, 0);
    resolver.folder.write("pem", second.cert + second.key);
    await shows(second, 1);

    const sound = readFileSync(resolver.folder.path("resolver.toml"), "utf8");
    resolver.folder.write("resolver.toml", "=");
    await resolver.post("/api/reload");
    await shows(second, 0);
    resolver.folder.write("pem", first.cert + first.key);
    await shows(first, 0);
    resolver.folder.write("resolver.toml", sound);
    await resolver.post("/api/reload");
    await shows(first, 1);
  });

  test("show a certificate that has yet to come as expired", async () => {
    const listener = `listen_addresses = ['127.0.0.1:${await freePort()}']\ncert_file = 'pem'`;
    await using resolver = await withAdmin(`[local_dot]\n${listener}\nwait_for_certificate = true`);
    expect((await resolver.metrics())['certificate_expiry_timestamp_seconds{listener="local_dot"}']).toBe(0);
  });

  test("include every one that the dashboard and the alerts use", async () => {
    await using resolver = await withAdmin(`${ADS}\n[dnssec]\nvalidate = true`);
    const served = (await (await resolver.get("/metrics")).text()).match(/resolver_\w+/g);
    const used = (JSON.stringify(dashboard) + readFileSync(ALERTS, "utf8")).match(/resolver_\w+/g);
    expect(used.length).toBeGreaterThan(15);
    expect(used.filter((name) => !served.includes(name))).toEqual([]);
  });
});

describe.skipIf(lacks("promtool"))("promtool", () => {
  test("finds no fault in the metrics", async () => {
    await using resolver = await withAdmin();
    const stdin = await (await resolver.get("/metrics")).bytes();
    expect(await run(["promtool", "check", "metrics"], { stdin })).toMatchObject({ status: 0, stderr: "" });
  });

  test("sees each alert fire when it should", async () => {
    const cases = ALERTS.replace(".yml", ".test.yml");
    const { status, stdout, stderr } = await run(["promtool", "test", "rules", cases]);
    expect(status, stdout + stderr).toBe(0);
    const names = (file, pattern) => new Set(readFileSync(file, "utf8").match(pattern));
    const alerts = names(ALERTS, /(?<=- alert: )\w+/g);
    expect(names(cases, /(?<=- alertname: )\w+/g)).toEqual(alerts);
    expect(names(`${ROOT}/docs/reference/admin-api.md`, /(?<=^\| `)Resolver\w+/gm)).toEqual(alerts);
  });

  test("parses the dashboard's queries", async () => {
    const queries = dashboard.panels.flatMap(({ targets }) => targets.map(({ expr }) => expr));
    const rules = queries.map((expr, n) => ({ record: `q${n}`, expr: expr.replaceAll("$__rate_interval", "1m") }));
    using folder = scratchFolder({ "rules.yml": JSON.stringify({ groups: [{ name: "dashboard", rules }] }) });
    expect(await run(["promtool", "check", "rules", folder.path("rules.yml")])).toMatchObject({ status: 0 });
  });
});

test("top names are off by default, and when on outlast a flood of one-off names and a reload", async () => {
  await using plain = await withAdmin();
  expect((await plain.stats()).tops).toBeNull();
  await using resolver = await withAdmin(ADS, { admin: "top = true" });
  for (const name of ["A.test", "a.test", "b.test", ...Array(9).fill("ads.test")]) await resolver.ask(name);
  for (let round = 0; round < 30; round++)
    await burst(
      resolver.port,
      Array.from({ length: 100 }, (_, n) => query(`${round}-${n}.ads.test`)),
    );
  await resolver.post("/api/reload");
  const { tops, queries } = await resolver.stats();
  expect(tops.names).toEqual([
    { name: "a.test", count: 2 },
    { name: "b.test", count: 1 },
  ]);
  expect(tops.blocked[0]).toEqual({ name: "ads.test", count: 9 });
  expect(tops.blocked).toHaveLength(25);
  expect(tops.clients).toEqual([{ name: "127.0.0.1", count: queries }]);
});

describe("a pause", () => {
  test("acts at once, and a name cached during it is blocked again when the clock ends it", async () => {
    await using resolver = await withAdmin(`workers = 2\n${ADS}`);
    expect(await resolver.rcode("ads.test")).toBe("NXDOMAIN");
    await resolver.post("/api/blocking/pause", { seconds: 60 });
    for (let n = 0; n < 8; n++) expect(await resolver.rcode("ads.test")).toBe("NOERROR");
    expect(resolver.upstream.count("ads.test")).toBe(1);
    resolver.clock.advance(61);
    expect((await (await resolver.get("/api/blocking")).json()).pauses).toEqual([]);
    await eventually(async () => expect(await resolver.rcode("ads.test")).toBe("NXDOMAIN"));
  });

  test("and its end both act at once on a cached alias of a blocked name", async () => {
    const script = ({ name }) => ({ answers: [{ name, type: "CNAME", ttl: 300, data: "ads.test" }, a("ads.test")] });
    await using resolver = await withAdmin(ADS, { script });
    for (const [action, rcode] of [
      ["resume", "NXDOMAIN"],
      ["pause", "NOERROR"],
      ["resume", "NXDOMAIN"],
    ]) {
      await resolver.post(`/api/blocking/${action}`);
      for (let n = 0; n < 3; n++) expect(await resolver.rcode("alias.test")).toBe(rcode);
    }
  });

  test("for one group leaves the others blocked", async () => {
    await using resolver = await withAdmin(`${ADS}\n[clients.kids]\nmatch = ['127.0.0.20']`);
    await resolver.post("/api/blocking/pause", { group: "kids" });
    expect(await resolver.rcode("ads.test")).toBe("NXDOMAIN");
    expect(await resolver.metrics()).toMatchObject({
      'blocking_paused{group="kids"}': 1,
      'blocking_paused{group="default"}': 0,
    });
    await resolver.post("/api/blocking/pause", { group: "default" });
    expect(await resolver.rcode("ads.test")).toBe("NOERROR");
    await resolver.post("/api/blocking/pause");
    expect((await resolver.post("/api/blocking/resume", { group: "kids" })).status).toBe(409);
  });
});

test("a flush takes one domain, or everything", async () => {
  await using resolver = await withAdmin();
  const names = ["a.test", "www.a.test", "b.test"];
  const fetches = async () => {
    for (const name of names) await resolver.ask(name);
    return names.map((name) => resolver.upstream.count(name));
  };
  await fetches();
  expect(await (await resolver.post("/api/cache/flush", { name: "A.test." })).json()).toEqual({ flushed: 2 });
  expect(await fetches()).toEqual([2, 2, 1]);
  expect(await (await resolver.post("/api/cache/flush")).json()).toEqual({ flushed: 3 });
  expect(await fetches()).toEqual([3, 3, 2]);
});

test("explain names the list, and is not counted as a query", async () => {
  await using resolver = await withAdmin();
  const { steps } = await (await resolver.post("/api/explain", { name: "x.ads.test", type: "aaaa" })).json();
  expect(JSON.stringify(steps)).toContain("ads");
  expect((await resolver.stats()).queries).toBe(0);
});

test("a failed reload says why, and readiness ends with draining", async () => {
  await using resolver = await withAdmin();
  resolver.folder.write("resolver.toml", "[");
  const response = await resolver.post("/api/reload");
  expect([response.status, (await response.json()).error]).toEqual([422, expect.stringMatching(/line \d/)]);
  expect((await resolver.metrics())['reloads_total{result="failed"}']).toBe(1);
  expect((await resolver.get("/readyz")).status).toBe(200);
  await resolver.service.drain();
  expect([(await resolver.get("/readyz")).status, (await resolver.get("/healthz")).status]).toEqual([503, 200]);
});

test("a bad request, or one that a web page could send, changes nothing", async () => {
  await using resolver = await withAdmin();
  const path = "/api/blocking/pause";
  for (const body of [{ second: 5 }, { seconds: 0 }, { seconds: "5" }, { group: "nobody" }, [], null])
    expect((await resolver.post(path, body)).status).toBe(400);
  expect((await resolver.post(path, { group: "x".repeat(5000) })).status).toBe(413);
  expect((await resolver.get(path)).status).toBe(405);
  expect((await resolver.post(path, {}, { origin: "http://page.test" })).status).toBe(403);
  expect((await resolver.post(path, {}, { host: "127.0.0.1.page.test" })).status).toBe(403);
  expect((await resolver.get("/api/stats", { headers: { host: "page.test" } })).status).toBe(403);
  expect((await resolver.post(path, {}, { "content-type": "text/plain; application/json" })).status).toBe(415);
  expect(await resolver.rcode("ads.test")).toBe("NXDOMAIN");
});

test("a token guards all but the health checks, and a reload replaces it", async () => {
  await using resolver = await withAdmin("", { admin: "token_file = 'token'", files: { token: `\uFEFF${TOKEN}\r\n` } });
  const bearing = (token) => ({ authorization: `Bearer ${token}`, host: "dns.test" });
  const status = async (token, path = "/metrics") => (await resolver.get(path, { headers: bearing(token) })).status;
  expect([await status(""), await status(`${TOKEN}0`), await status(TOKEN), await status("", "/readyz")]).toEqual([
    401, 401, 200, 200,
  ]);
  expect((await resolver.post("/api/reload")).status).toBe(401);
  resolver.folder.write("token", `${TOKEN}0`);
  await resolver.post("/api/reload", {}, bearing(TOKEN));
  expect([await status(TOKEN), await status(`${TOKEN}0`)]).toEqual([401, 200]);
});

test.each([
  ["'0.0.0.0:8053'", /needs a token/],
  ["'[::]:8053'", /needs a token/],
  ["'[::1]:8053'", /^$/],
  ["'[::1]:8053'\ntoken = 'short'", /16 to 1024/],
  ["'[::1]:8053'\ntoken_file = 'missing'", /missing/],
  [`'[::1]:8053'\ntoken = '${TOKEN}'\ntoken_file = 'x'`, /keep one/],
  ["'[::1]:8053'\ntops = true", /tops/],
])("loading checks listen_address = %j", async (rest, problem) => {
  expect(await problemsIn(`[admin]\nlisten_address = ${rest}`)).toMatch(problem);
});

test("a port in use is an error, unless a predecessor is about to give it up", async () => {
  const port = await freePort();
  const config = { admin: { listen_address: { host: "127.0.0.1", port } } };
  const control = { policy: () => ({ config }), log: { notice() {} } };
  const predecessor = startAdmin(control, false);
  expect(() => startAdmin(control, false)).toThrow(/admin.listen_address: cannot listen.*in use/);
  const successor = startAdmin(control, true);
  predecessor.close();
  await eventually(async () => expect((await fetch(`http://127.0.0.1:${port}/healthz`)).status).toBe(200));
  successor.close();
});
