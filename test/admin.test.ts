import { describe, expect, test } from "bun:test";
import dashboard from "../scripts/deploy/grafana-dashboard.json";
import { startAdmin } from "../src/admin/server.ts";
import { burst, query } from "./support/dns.ts";
import { eventually, freePort } from "./support/harness.ts";
import { a, SERVFAIL } from "./support/mock-upstream.ts";
import { problemsIn, resolverWith } from "./support/resolver.ts";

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

  test("include every one that the dashboard uses", async () => {
    await using resolver = await withAdmin(`${ADS}\n[dnssec]\nvalidate = true`);
    const served = Object.keys(await resolver.metrics()).map((key) => `resolver_${key.split("{")[0]}`);
    const used = JSON.stringify(dashboard).match(/resolver_\w+/g);
    expect(used.length).toBeGreaterThan(15);
    expect(used.filter((name) => !served.includes(name))).toEqual([]);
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
