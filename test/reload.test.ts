import { expect, test } from "bun:test";
import { renameSync, symlinkSync } from "node:fs";
import net from "node:net";
import { decode, framed, query, readFrames, times } from "./support/dns.ts";
import { eventually } from "./support/harness.ts";
import { a, gated, mockUpstream } from "./support/mock-upstream.ts";
import { configFor, resolverWith, startBinary } from "./support/resolver.ts";

const LIST = "blocked_query_response = 'nxdomain'\n[lists.ads]\nfiles = ['ads.txt']";
const files = { "ads.txt": "old.test" };
const rewrite = (resolver, toml, upstreams = [resolver.upstream]) =>
  resolver.folder.write("resolver.toml", configFor(resolver.port, toml, upstreams));
const rcodes = (resolver, ...names) => Promise.all(names.map(async (name) => (await resolver.ask(name)).rcode));

test("SIGHUP reloads the binary's configuration and its files, and keeps the cache and open connections", async () => {
  using upstream = await mockUpstream();
  await using resolver = await startBinary(`workers = 2\n${LIST}`, [upstream], { files });
  const socket = net.connect(resolver.port, "127.0.0.1");
  const replies = [];
  readFrames(socket, (reply) => replies.push(decode(reply).rcode));
  socket.write(framed(query("cached.test")));
  await eventually(() => expect(replies).toHaveLength(1));

  resolver.folder.write("ads.txt", "new.test");
  rewrite(resolver, `workers = 2\n${LIST.replace("nxdomain", "refused")}`, [upstream]);
  resolver.child.kill("SIGHUP");
  await resolver.logged(/configuration reloaded/);
  socket.write(Buffer.concat(["new.test", "cached.test", "old.test"].map((name) => framed(query(name)))));
  await eventually(() => expect(replies).toEqual(["NOERROR", "REFUSED", "NOERROR", "NOERROR"]));
  expect(upstream.count("cached.test")).toBe(1);
  socket.destroy();
});

test.each([
  ["a typo", (resolver) => rewrite(resolver, `cache_sise = 1\n${LIST}`), /cache_sise/],
  ["a missing file", (resolver) => rewrite(resolver, LIST.replace("ads.txt", "gone.txt")), /gone.txt/],
  ["broken TOML", (resolver) => rewrite(resolver, "["), /line \d/],
])("%s is reported, and the old configuration keeps serving", async (_, spoil, cause) => {
  await using resolver = await resolverWith(undefined, LIST, { files });
  resolver.folder.write("ads.txt", "new.test");
  spoil(resolver);
  expect((await resolver.service.reload()).errors.join()).toMatch(cause);
  await resolver.logged(/not reloaded/);
  expect(await rcodes(resolver, "old.test", "new.test")).toEqual(["NXDOMAIN", "NOERROR"]);
});

test("a key that needs a restart is named, the rest is taken, and a new worker gets it too", async () => {
  await using resolver = await resolverWith();
  rewrite(resolver, "workers = 3\ncache_size = 9\nallowed_clients = ['127.0.0.9']");
  expect(await resolver.service.reload()).toEqual({ errors: [], needRestart: ["workers", "cache_size"] });
  expect(await rcodes(resolver, "example.com")).toEqual(["REFUSED"]);
  await resolver.service.parts.pool.workers[0].kill();
  expect(await rcodes(resolver, "example.com")).toEqual(["REFUSED"]);
});

test("a query in flight finishes on the old upstream while new ones go to the new", async () => {
  const slow = gated();
  await using resolver = await resolverWith(slow);
  using other = await mockUpstream(({ name }) => ({ answers: [a(name, "192.0.2.2")] }));
  const inFlight = resolver.ask("slow.test");
  await eventually(() => expect(resolver.upstream.requests).toHaveLength(1));
  rewrite(resolver, "", [other]);
  await resolver.service.reload();
  expect((await resolver.ask("next.test")).data).toEqual(["192.0.2.2"]);
  slow.open();
  expect((await inFlight).data).toEqual(["192.0.2.1"]);
});

test.concurrent.each([
  ["written in place", ({ write }) => write("v1/ads.txt", "new.test")],
  ["renamed over", ({ write, path }) => renameSync(write("tmp", "new.test"), path("v1/ads.txt"))],
  [
    "swapped by a link, as Kubernetes does",
    ({ write, path }) => {
      write("v2/ads.txt", "new.test");
      symlinkSync("v2", path("data.new"));
      renameSync(path("data.new"), path("data"));
    },
  ],
])("enable_hot_reload notices a file that is %s", async (_, change) => {
  await using resolver = await resolverWith(undefined, "", { files: { "v1/ads.txt": "old.test" } });
  symlinkSync("v1", resolver.folder.path("data"));
  rewrite(resolver, `enable_hot_reload = true\n${LIST.replace("ads.txt", "data/ads.txt")}`);
  await resolver.service.reload();
  change(resolver.folder);
  await eventually(async () => expect(await rcodes(resolver, "old.test", "new.test")).toEqual(["NOERROR", "NXDOMAIN"]));
});

test("a hundred reloads under load lose no query", async () => {
  await using resolver = await resolverWith(undefined, `workers = 2\n${LIST}`, { files });
  let done = false;
  const clients = times(4, async (client) => {
    for (let n = 0; !done && n < 50_000; n++) {
      expect(await rcodes(resolver, "old.test", "cached.test", `${n}.${client}.test`)).toEqual([
        "NXDOMAIN",
        "NOERROR",
        "NOERROR",
      ]);
      // The pause only limits the rate.
      await Bun.sleep(5);
    }
  });
  for (let round = 0; round < 100; round++) {
    rewrite(resolver, `workers = 2\ntimeout = ${5000 + (round >> 3)}\n${LIST}`);
    expect((await resolver.service.reload()).errors).toEqual([]);
  }
  done = true;
  await Promise.all(clients);
  expect(resolver.logs.join()).not.toContain("died");
}, 90_000);

test("a worker keeps nothing of the configurations before the current one", async () => {
  const census = `
    import { heapStats } from "bun:jsc";
    export function pre() {
      Bun.gc(true);
      const buffers = heapStats().objectTypeCounts.ArrayBuffer;
      return { action: "answer", records: [{ type: "A", ttl: buffers, data: "192.0.2.1" }] };
    }`;
  const toml = `${LIST}\n[[plugin]]\npath = 'census.ts'`;
  await using resolver = await resolverWith(undefined, toml, { files: { ...files, "census.ts": census } });
  const buffers = async () => (await resolver.ask("census.test")).answers[0].ttl;
  const atStart = await buffers();
  expect(atStart).toBeGreaterThan(0);
  for (let round = 0; round < 10; round++) await resolver.service.reload();
  // The collector scans the stack conservatively, so a stale generation can linger. Ten cannot.
  await eventually(async () => expect(await buffers()).toBeLessThanOrEqual(3 * atStart));
});

test("a reload that one worker cannot take is undone in all", async () => {
  const plugin = `
    import { mkdirSync } from "node:fs";
    export function setup([file]) {
      // The trial takes the first place and one worker the second, which leaves none for the other.
      for (const place of [1, 2]) if (mkdirSync(file + place, { recursive: true })) return;
      throw new Error("the third start fails");
    }
    export const pre = () => ({ action: "deny" });`;
  await using resolver = await resolverWith(undefined, "workers = 2", { files: { "p.ts": plugin } });
  const starts = resolver.folder.write("starts", "");
  rewrite(resolver, `workers = 2\n[[plugin]]\npath = 'p.ts'\narguments = ['${starts}']`);
  expect((await resolver.service.reload()).errors.join()).toContain("the third start fails");
  expect(await rcodes(resolver, ...times(12, () => "example.com"))).toEqual(times(12, () => "NOERROR"));
});

test("an emptied zone file is refused", async () => {
  const toml = "[[zone]]\norigin = 'home.test'\nfile = 'zone'";
  await using resolver = await resolverWith(undefined, toml, { files: { zone: "www A 192.0.2.1" } });
  resolver.folder.write("zone", "");
  expect((await resolver.service.reload()).errors.join()).toContain("is empty");
});
