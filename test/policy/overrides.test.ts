import { describe, expect, test } from "bun:test";
import { existsSync, mkdirSync, readFileSync, statSync } from "node:fs";
import * as fc from "fast-check";
import { hostFrom } from "../../src/config/lines.ts";
import { mergeRecords } from "../../src/policy/blocking/overrides.ts";
import { nameToText } from "../../src/wire/name.ts";
import { times } from "../support/dns.ts";
import { BINARY, eventually, freePort, lacks, run, scratchFolder } from "../support/harness.ts";
import { a } from "../support/mock-upstream.ts";
import { startRedis } from "../support/redis.ts";
import { resolverWith } from "../support/resolver.ts";
import { startSuccession } from "../support/takeover.ts";

const ADS = "[lists.ads]\nrules = ['||ads.test^$important']\n";
const KIDS = "[clients.kids]\nmatch = ['10.0.0.0/24']\nids = ['tablet']\n";
const script = ({ name }) =>
  name === "shop.test"
    ? { answers: [{ name, type: "CNAME", ttl: 300, data: "x.ads.test" }, a("x.ads.test")] }
    : { answers: [a(name)] };

async function adminTable() {
  const port = await freePort();
  const post = async (route, body = {}) => {
    const init = { method: "POST", body: JSON.stringify(body), headers: { "content-type": "application/json" } };
    const response = await fetch(`http://127.0.0.1:${port}/api/${route}`, init);
    return { status: response.status, ...(await response.json()) };
  };
  const state = async () => (await fetch(`http://127.0.0.1:${port}/api/blocking`)).json();
  return { toml: `[admin]\nlisten_address = '127.0.0.1:${port}'\n`, post, state };
}

async function start(toml = "", files = {}) {
  const admin = await adminTable();
  const resolver = await resolverWith(script, `blocked_query_response = 'nxdomain'\n${toml}\n${admin.toml}`, { files });
  return {
    ...resolver,
    ...admin,
    blocks: async (name) => (await resolver.ask(name)).rcode === "NXDOMAIN",
    cli: (words) => run([BINARY, ...words.split(" ")], { cwd: resolver.folder.root }),
  };
}

const stateIn = (folder) => `state_dir = '${folder.root}'\n`;
const stored = (overrides, format = 1) => JSON.stringify({ format, pauses: { at: 0, pauses: [] }, overrides });
const record = (name) => ({ name, group: "*", action: "block", until: null, at: 1 });

describe("an override", () => {
  test.each(["", ADS])("blocks a cached name in every worker, and lasts through a reload, with %j", async (lists) => {
    await using resolver = await start(`workers = 2\n${lists}`);
    const verdicts = async () => [...new Set(await Promise.all(times(8, () => resolver.blocks("www.a.test"))))];
    for (let round = 0; round < 3; round++) expect(await verdicts()).toEqual([false]);
    await resolver.post("blocking/block", { name: "A.test." });
    expect(await verdicts()).toEqual([true]);
    await resolver.service.reload();
    expect(await verdicts()).toEqual([true]);
    expect((await resolver.post("blocking/undo", { name: "a.test" })).overrides).toEqual([]);
    expect(await verdicts()).toEqual([false]);
    expect(resolver.upstream.count("www.a.test")).toBe(1);
  });

  test("beats an important rule and a blocked alias, until its time is up", async () => {
    await using resolver = await start(ADS);
    const verdicts = () => Promise.all(["ok.ads.test", "shop.test", "ads.test"].map(resolver.blocks));
    expect(await verdicts()).toEqual([true, true, true]);
    for (const name of ["ok.ads.test", "https://shop.test/cart"])
      await resolver.post("blocking/allow", { name, seconds: 60 });
    expect(await verdicts()).toEqual([false, false, true]);
    resolver.clock.advance(61);
    await eventually(async () => expect(await verdicts()).toEqual([true, true, true]));
  });

  test("goes by the closest name, then the group, covers alias targets and yields to a pause", async () => {
    await using resolver = await start(KIDS);
    await resolver.post("blocking/block", { name: "ads.test" });
    await resolver.post("blocking/allow", { name: "ads.test", group: "kids" });
    await resolver.post("blocking/allow", { name: "ok.ads.test" });
    expect(await Promise.all(["shop.test", "ok.ads.test"].map(resolver.blocks))).toEqual([true, false]);
    await resolver.post("blocking/block", { name: "ok.ads.test", group: "default" });
    expect(await resolver.blocks("ok.ads.test")).toBe(true);
    await resolver.post("blocking/pause");
    expect(await resolver.blocks("ok.ads.test")).toBe(false);
  });

  test("is named in the recent queries", async () => {
    const admin = await adminTable();
    await using resolver = await resolverWith(script, `${admin.toml}recent = 100`);
    await admin.post("blocking/block", { name: "ads.test" });
    await resolver.ask("shop.test");
    const { queries } = await admin.post("log");
    expect(queries).toMatchObject([{ name: "shop.test", list: "resolver block", rule: "*.ads.test" }]);
  });

  test("opens an allow_only group", async () => {
    await using resolver = await start("[clients.default]\nallow_only = true");
    await resolver.post("blocking/allow", { name: "a.test" });
    expect(await Promise.all(["a.test", "b.test"].map(resolver.blocks))).toEqual([false, true]);
  });

  test("is refused with the cause", async () => {
    await using resolver = await start(KIDS);
    await resolver.post("blocking/block", { name: "a.test", group: "kids" });
    for (const [route, body, status, cause] of [
      ["blocking/block", { name: "." }, 400, "root"],
      ["blocking/block", { name: "192.0.2.1" }, 400, "address"],
      ["blocking/allow", { name: "a..test" }, 400, "empty label"],
      ["blocking/allow", { name: "a.test", group: "cats" }, 400, "cats"],
      ["blocking/allow", { name: "a.test", seconds: 0 }, 400, "seconds"],
      ["blocking/undo", { name: "a.test" }, 409, "only for group 'kids'"],
    ])
      expect(await resolver.post(route, body)).toEqual({
        status,
        error: expect.stringContaining(cause),
      });
  });

  test("is made, listed and undone from the command line", async () => {
    await using resolver = await start(KIDS);
    expect(await resolver.cli("block https://a.test/x?y")).toMatchObject({
      stderr: expect.stringMatching(/not saved/),
    });
    await resolver.cli("allow b.test 2h --group kids");
    expect((await resolver.cli("allow")).stdout).toMatch(
      /^block +a.test +every group, until undone\nallow +b.test +group kids, for (2h|1h 59m)/,
    );
    expect((await resolver.cli("block --undo a.test")).stdout).not.toContain("a.test");
    for (const words of ["allow a.test soon", "allow --undo", "block a.test 1h --undo"])
      expect((await resolver.cli(words)).status).toBe(2);
  });
});

describe("state_dir", () => {
  test("keeps overrides and pauses for the next start, and for explain", async () => {
    using folder = scratchFolder({});
    {
      await using first = await start(stateIn(folder) + KIDS);
      await first.post("blocking/block", { name: "a.test" });
      expect((await first.post("blocking/pause", { group: "kids" })).saved).toBe(true);
      await first.service.stop();
      expect((await first.cli("explain a.test")).stdout).toContain("blocked by 'resolver block a.test', until undone");
      expect((await first.cli("explain a.test --group kids")).stdout).toContain("paused");
    }
    expect(statSync(folder.path("blocking.json")).mode & 0o777).toBe(0o600);
    await using second = await start(stateIn(folder) + KIDS);
    expect(await second.blocks("a.test")).toBe(true);
    expect((await second.state()).pauses).toEqual([{ group: "kids", until: null }]);
  });

  test.each(["{", stored([], 2), stored([record("a..b")])])("a file that holds %s is put aside", async (text) => {
    using folder = scratchFolder({ "blocking.json": text });
    await using resolver = await start(stateIn(folder));
    await resolver.logged(/ignoring .*blocking.json/);
    await resolver.post("blocking/block", { name: "a.test" });
    expect(readFileSync(folder.path("blocking.json.unread"), "utf8")).toBe(text);
  });

  test("a change that cannot be saved takes effect, and says so", async () => {
    using folder = scratchFolder({});
    await using resolver = await start(stateIn(folder));
    expect(existsSync(folder.path("blocking.json"))).toBe(false);
    mkdirSync(folder.path("blocking.json"));
    expect((await resolver.post("blocking/block", { name: "a.test" })).saved).toBe(false);
    expect(await resolver.blocks("a.test")).toBe(true);
  });

  test("2,000 overrides fit, and one more does not", async () => {
    using folder = scratchFolder({ "blocking.json": stored(times(1999, (n) => record(`n${n}.test`))) });
    await using resolver = await start(stateIn(folder));
    const statuses = [];
    for (const name of ["a.test", "b.test", "a.test"])
      statuses.push((await resolver.post("blocking/allow", { name })).status);
    expect(statuses).toEqual([200, 409, 200]);
  });
});

test("successors take up the overrides without a state_dir", async () => {
  const admin = await adminTable();
  await using server = await startSuccession("blocked_query_response = 'nxdomain'", admin.toml);
  await admin.post("blocking/block", { name: "a.test" });
  await server.takeOver();
  await server.takeOver();
  expect((await server.ask("a.test")).rcode).toBe("NXDOMAIN");
});

describe.skipIf(lacks("redis-server"))("in a fleet", () => {
  const names = async (instance) => (await instance.state()).overrides.map(({ name }) => name);

  test("changes made during an outage are all kept, and an old state_dir revives nothing", async () => {
    await using redis = await startRedis();
    using folder = scratchFolder({});
    await using one = await start(redis.toml);
    {
      await using two = await start(stateIn(folder) + redis.toml);
      await redis.kill();
      await one.post("blocking/block", { name: "a.test" });
      await two.post("blocking/block", { name: "b.test" });
      await two.post("blocking/pause", { group: "default" });
      await redis.start();
      for (const each of [one, two])
        await eventually(async () => expect(await names(each)).toEqual(["a.test", "b.test"]));
      await eventually(async () => expect((await one.state()).pauses).toHaveLength(1));
    }
    await one.post("blocking/undo", { name: "b.test" });
    await one.post("blocking/resume");
    await using back = await start(stateIn(folder) + redis.toml);
    await eventually(async () =>
      expect([await back.blocks("a.test"), await back.blocks("b.test")]).toEqual([true, false]),
    );
    expect(await names(one)).toEqual(["a.test"]);
  });

  test("the pauses of format 1 are read, and damaged overrides are replaced", async () => {
    await using redis = await startRedis();
    const text = '{"at":1798317600000,"pauses":[{"group":"kids","until":null}]}';
    await redis.cli("HSET", "resolver:v1:pauses", "text", text, "digest", Bun.SHA256.hash(text, "hex"));
    await redis.cli("HSET", "resolver:v1:overrides", "text", "[1]", "digest", "0");
    await using one = await start(redis.toml);
    await eventually(async () => expect((await one.state()).pauses).toEqual([{ group: "kids", until: null }]));
    await eventually(async () => expect(await redis.cli("HGET", "resolver:v1:overrides", "text")).toBe("[]"));
    expect(await redis.cli("HGET", "resolver:v1:pauses", "text")).toBe(text);
  });
});

test("merging gives one result in any order", () => {
  const records = fc.array(
    fc.record({
      name: fc.constantFrom("a", "b"),
      group: fc.constantFrom("*", "kids"),
      action: fc.constantFrom("allow", "block", "undone"),
      until: fc.constantFrom(null, 1, 2),
      at: fc.nat(2),
    }),
  );
  const property = fc.property(records, records, records, (x, y, z) => {
    expect(mergeRecords(mergeRecords(x, y), z)).toEqual(mergeRecords(mergeRecords(z, x), mergeRecords(y, y)));
  });
  return fc.assert(property, { seed: 1 });
});

describe("explain", () => {
  const ALIAS = /CNAME x.ads.test[^]*leads to x.ads.test\nlists +blocked by ads[^]*NXDOMAIN \(blocked\)/;

  test("sees an alias in the running resolver's cache, or asks on request", async () => {
    await using resolver = await start(ADS);
    expect((await resolver.cli("explain shop.test")).stdout).toContain("--ask shows");
    expect(resolver.upstream.count("shop.test")).toBe(0);
    expect((await resolver.cli("explain shop.test --ask")).stdout).toMatch(ALIAS);
    await resolver.ask("shop.test");
    expect((await resolver.cli("explain https://shop.test:8443/cart")).stdout).toMatch(ALIAS);
    resolver.clock.advance(3600);
    expect((await resolver.post("explain", { name: "shop.test" })).result).toBe("NXDOMAIN (blocked)");
    await resolver.post("blocking/allow", { name: "shop.test" });
    expect((await resolver.cli("explain shop.test")).stdout).toMatch(
      /allowed by 'resolver allow shop.test'[^]*NOERROR/,
    );
    expect(resolver.upstream.count("shop.test")).toBe(2);
  });

  test("takes a group or a client ID", async () => {
    await using resolver = await start(KIDS);
    await resolver.post("blocking/block", { name: "a.test", group: "kids" });
    for (const who of ["--group kids", "--client-id tablet"])
      expect((await resolver.cli(`explain a.test ${who}`)).stdout).toMatch(/group +kids\n.*block a.test --group kids/);
    expect((await resolver.cli("explain a.test --group default --client 10.0.0.1")).stdout).not.toContain("kids");
    for (const who of ["--group cats", "--client-id phone"])
      expect((await resolver.cli(`explain a.test ${who}`)).status).toBe(2);
  });

  test("takes a device by lease name or MAC address, even one that is away", async () => {
    const devices = "[devices]\nlease_files = ['leases']\n[clients.kids]\ndevices = ['tablet', 'phone']";
    await using resolver = await start(devices, { leases: "0 02:00:00:00:00:01 10.9.8.7 tablet *\n" });
    for (const client of ["Tablet", "02:00:00:00:00:01", "10.9.8.7", "phone"]) {
      expect((await resolver.cli(`explain a.test --client ${client}`)).stdout).toMatch(/group +kids/);
      expect((await resolver.post("explain", { name: "a.test", client })).steps[0].detail).toBe("kids");
    }
    expect((await resolver.cli("explain a.test --client tablet --group default")).stdout).toMatch(/group +default/);
    expect((await resolver.post("explain", { name: "a.test", client: "toaster" })).status).toBe(400);
  });

  test.each([
    ["HTTPS://user:pw@Shop.Example.com:8443/a/b?c=d#e", "shop.example.com"],
    [" shop.example.com/cart ", "shop.example.com"],
    ["shop.example.com:8443", "shop.example.com"],
    ["https://bücher.example/", "xn--bcher-kva.example"],
    ["1.0/25.2.0.192.in-addr.arpa", "1.0/25.2.0.192.in-addr.arpa"],
  ])("reads %j as %s", (text, name) => expect(nameToText(hostFrom(text))).toBe(name));
});
