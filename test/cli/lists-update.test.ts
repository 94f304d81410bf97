import { describe, expect, test } from "bun:test";
import { chmodSync, lstatSync, readdirSync, readFileSync, statSync, symlinkSync, utimesSync } from "node:fs";
import { createServer } from "node:net";
import { testCertificates } from "../support/certificates.ts";
import { BINARY, eventually, freePort, lacks, run, scratchFolder } from "../support/harness.ts";
import { mockUpstream } from "../support/mock-upstream.ts";
import { mockProxy } from "../support/proxy.ts";
import { configFor, problemsIn } from "../support/resolver.ts";

const OLD = "old.example\n";
const NEW = "new.example\nnewer.example\n";

function web(respond, tls = undefined) {
  const requests = [];
  const fetch = (request) => {
    requests.push(new URL(request.url).pathname);
    return respond(requests.at(-1), request);
  };
  const server = Bun.serve({ hostname: "127.0.0.1", port: 0, tls, fetch });
  return { url: server.url.origin, port: server.port, requests, [Symbol.dispose]: () => void server.stop(true) };
}

/** Sends `reply` as it is, then closes the connection or leaves it open. */
async function rawWeb(reply, then = "end") {
  const server = createServer((socket) => socket.on("error", () => {}).once("data", () => socket[then](reply)));
  await new Promise((done) => server.listen(0, "127.0.0.1", done));
  return { url: `http://127.0.0.1:${server.address().port}`, [Symbol.dispose]: () => void server.close() };
}

function site(toml, files = {}) {
  const folder = scratchFolder({ ...files, "resolver.toml": configFor(5398, toml) });
  const command = [BINARY, "lists", "update", "--config", folder.path("resolver.toml")];
  return {
    ...folder,
    command,
    read: (name) => readFileSync(folder.path(name), "utf8"),
    drafts: () => readdirSync(folder.root).filter((name) => /\.(part|next)$/.test(name)),
    update: (env = {}, ...args) => run([...command, ...args], { env, cwd: folder.root }),
  };
}

const list = (url, name = "ads", file = `${name}.txt`) => `[lists.${name}]\nfiles = ['${file}']\nurl = '${url}'\n`;

async function expectKept(url, cause, ...args) {
  using home = site(list(url), { "ads.txt": OLD });
  const { stderr, status } = await home.update({}, ...args);
  expect(stderr).toContain(cause);
  expect([status, home.read("ads.txt"), home.drafts()]).toEqual([1, OLD, []]);
}

describe("a list", () => {
  test("is created, then fetched again only if either copy has changed", async () => {
    const headers = { etag: '"1"', "last-modified": "Thu, 01 Jan 2026 00:00:00 GMT" };
    using server = web((_, { headers: asked }) =>
      asked.get("if-none-match") === headers.etag && asked.get("if-modified-since") === headers["last-modified"]
        ? new Response(null, { status: 304 })
        : new Response(Bun.gzipSync(NEW), { headers: { ...headers, "content-encoding": "gzip" } }),
    );
    using home = site(list(server.url, "ads", "lists/ads.txt"));
    expect(await home.update()).toEqual({ stdout: "lists.ads: updated, 2 loaded, 0 skipped\n", stderr: "", status: 0 });
    expect((await home.update()).stdout).toContain("unchanged");
    home.write("lists/ads.txt", OLD);
    await home.update();
    expect(home.read("lists/ads.txt")).toBe(NEW);
  });

  test("keeps its mode and its link, and is updated although another failed", async () => {
    using server = web((path) => new Response(NEW, { status: path === "/gone" ? 404 : 200 }));
    using home = site(list(`${server.url}/gone?key=secret`, "gone") + list(server.url), { "real.txt": OLD });
    chmodSync(home.path("real.txt"), 0o660);
    symlinkSync("real.txt", home.path("ads.txt"));
    const { stderr, status } = await home.update();
    expect(stderr).toContain("/gone: the server answered with HTTP status 404");
    expect([status, home.read("real.txt"), statSync(home.path("real.txt")).mode & 0o777]).toEqual([1, NEW, 0o660]);
    expect(lstatSync(home.path("ads.txt")).isSymbolicLink()).toBe(true);
  });

  test("may be a gzip file", async () => {
    using server = web(() => new Response(Bun.gzipSync(NEW)));
    using home = site(list(server.url));
    expect((await home.update()).stdout).toContain("updated, 2 loaded");
  });

  const gzip = { headers: { "content-encoding": "gzip" } };
  test.each([
    ["is empty", () => new Response("")],
    ["web page", () => new Response(`\ufeff\n<!DOCTYPE html>\n${NEW}`)],
    ["no rules", () => new Response("# back soon\n")],
    ["damaged gzip", () => new Response(Bun.gzipSync(NEW).subarray(0, -4))],
    ["looks like a Surge", () => new Response("DOMAIN,a.test")],
    ["cut short", () => new Response(Bun.gzipSync(NEW).subarray(0, -4), gzip)],
    ["status 304", () => new Response(null, { status: 304 })],
    ["more than 5 redirects", () => Response.redirect("/again")],
  ])("survives a bad reply: %s", async (cause, respond) => {
    using server = web(respond);
    await expectKept(server.url, cause);
  });

  test.each([
    ["cut short", `Content-Length: 999\r\n\r\n${NEW}`, "end"],
    ["cut short", `Transfer-Encoding: chunked\r\n\r\nc\r\n${OLD}\r\n`, "end"],
    ["over the limit", `Content-Length: 999999999\r\n\r\n${NEW}`, "write"],
    ["nothing arrived", `\r\n${NEW}`, "write"],
    ["nothing arrived", "", "write"],
  ])("survives a bad transfer: %s %#", async (cause, rest, then) => {
    using server = await rawWeb(`HTTP/1.1 200 OK\r\n${rest}`, then);
    await expectKept(server.url, cause, "--timeout", cause === "nothing arrived" ? "0.5" : "20");
  });

  test("shows progress on a terminal, and leaves no draft when interrupted", async () => {
    using server = await rawWeb(`HTTP/1.1 200 OK\r\nContent-Length: ${2 * NEW.length}\r\n\r\n${NEW}`, "write");
    using home = site(list(server.url), { "ads.txt": OLD });
    let screen = "";
    await using terminal = new Bun.Terminal({ data: (_, bytes) => void (screen += Buffer.from(bytes).toString()) });
    await using child = Bun.spawn(home.command, { terminal });
    await eventually(() => expect(screen).toContain("(50%)"));
    child.kill("SIGINT");
    expect([await child.exited, home.read("ads.txt"), home.drafts()]).toEqual([130, OLD, []]);
  });
});

describe.skipIf(lacks("openssl"))("the way to the server", () => {
  const TRUST = { NODE_EXTRA_CA_CERTS: "ca.pem" };
  const secureWeb = (respond) => web(respond, { cert: testCertificates().cert, key: testCertificates().key });
  const secureSite = (toml) => site(toml, { "ca.pem": testCertificates().ca });

  test("https is verified, and never given up in a redirect", async () => {
    using plain = web(() => new Response(NEW));
    using server = secureWeb((path) =>
      path === "/list" ? new Response(NEW) : Response.redirect(path === "/down" ? plain.url : "/list"),
    );
    using home = secureSite(list(`${server.url}/down`, "down") + list(server.url));
    expect((await home.update({ NODE_TLS_REJECT_UNAUTHORIZED: "0" })).stderr).toContain("2 of 2");
    expect(server.requests).toEqual([]);
    expect((await home.update(TRUST)).stderr).toContain("refused a redirect from https");
    expect([home.read("ads.txt"), plain.requests]).toEqual([NEW, []]);
  });

  test.each([
    ["proxy", "socks5"],
    ["http_proxy", "http"],
  ])("%s carries everything, or nothing is fetched", async (key, protocol) => {
    using proxy = await mockProxy(protocol, { login: { user: "me", password: "p@ss" } });
    using server = secureWeb(() => new Response(NEW));
    const lists = list(`https://dns.test:${server.port}`) + list(`https://other.test:${server.port}`, "misnamed");
    using home = secureSite(`${key} = '${proxy.url}'\n${lists}`);
    expect((await home.update({ ...TRUST, NO_PROXY: "*" })).stderr).toMatch(/lists\.misnamed[^]*1 of 2/);
    expect([home.read("ads.txt"), proxy.targets[0]]).toEqual([NEW, `dns.test:${server.port}`]);

    for (const broken of [`'${protocol}://127.0.0.1:${await freePort()}'`, "'nonsense'", "5"]) {
      using other = secureSite(`${key} = ${broken}\n${list(server.url)}`);
      expect((await other.update(TRUST)).status).toBe(1);
    }
    expect(server.requests).toHaveLength(1);
  });

  test.each(["bootstrap_resolvers", "listen_addresses"])("a host is found through %s", async (key) => {
    const dns = await mockUpstream(({ questions: [{ name }] }) => ({
      answers: [{ name, type: "A", ttl: 60, data: "127.0.0.1" }],
    }));
    using _ = { [Symbol.dispose]: () => dns.close() };
    using server = web((_, { headers }) => new Response(headers.get("host").startsWith("lists.test:") ? NEW : ""));
    using home = site(`${key} = ['127.0.0.1:${dns.port}']\n${list(`http://lists.test:${server.port}`)}`);
    expect((await home.update()).stderr).toBe("");
    expect(home.read("ads.txt")).toBe(NEW);
  });
});

describe.skipIf(lacks("minisign"))("a source", () => {
  const STAMP = `sdns://${Buffer.from("\0\0\0\0\0\0\0\0\0\x0b127.0.0.1:9").toString("base64url")}`;
  const daysAgo = (days) => Math.floor(Date.now() / 1000) - days * 86_400;

  async function publisher() {
    const folder = scratchFolder();
    const minisign = (...words) => run(["minisign", "-s", "key", ...words], { cwd: folder.root });
    await minisign("-G", "-W", "-p", "pub");
    const key = readFileSync(folder.path("pub"), "utf8").split("\n")[1];
    return {
      ...folder,
      toml: (...urls) => `[sources.s]\ncache_file = 's.md'\nminisign_key = '${key}'\nurls = ${JSON.stringify(urls)}\n`,
      async publish(name, comment = undefined) {
        const content = `## ${name}\n${STAMP}\n`;
        await minisign("-S", "-m", folder.write("s.md", content), ...(comment ? ["-t", comment] : []));
        return { "s.md": content, "s.md.minisig": readFileSync(folder.path("s.md.minisig"), "utf8") };
      },
    };
  }
  const mirror = (files) => web((path) => new Response(files[path.slice(1)]));
  const pairIn = (home) => ({ "s.md": home.read("s.md"), "s.md.minisig": home.read("s.md.minisig") });

  test("comes from the first mirror whose pair verifies, and only once", async () => {
    using signer = await publisher();
    const pair = await signer.publish("new");
    using altered = mirror({ ...pair, "s.md": `## other\n${STAMP}\n` });
    using good = mirror(pair);
    using home = site(signer.toml(`${altered.url}/s.md`, `${good.url}/s.md?v=3`));
    expect(await home.update()).toMatchObject({ stdout: expect.stringContaining("has changed since"), status: 0 });
    expect([pairIn(home), home.drafts()]).toEqual([pair, []]);
    expect((await home.update()).stdout).toContain("unchanged");
    expect([...altered.requests, ...good.requests].filter((path) => path === "/s.md")).toHaveLength(2);
  });

  test.each([`timestamp:${daysAgo(9)}\tfile:s.md`, "undated"])("is not rolled back to '%s'", async (comment) => {
    using signer = await publisher();
    const held = await signer.publish("held");
    using server = mirror(await signer.publish("older", comment));
    using home = site(signer.toml(`${server.url}/s.md`), held);
    expect(await home.update()).toMatchObject({ stderr: expect.stringContaining("older than"), status: 1 });
    expect(pairIn(home)).toEqual(held);
  });

  test("is limited in size after decompression", async () => {
    using signer = await publisher();
    const packed = (path) => Bun.gzipSync(Buffer.alloc(path === "/s.md" ? 9 << 20 : 100));
    using server = web((path) => new Response(packed(path), { headers: { "content-encoding": "gzip" } }));
    using home = site(signer.toml(`${server.url}/s.md`));
    expect((await home.update()).stderr).toContain("over the limit of 8 MiB");
  });

  test("loads at each step of an interrupted update, which the next one tidies up", async () => {
    using signer = await publisher();
    const [before, after] = [await signer.publish("before"), await signer.publish("after")];
    using server = web(() => new Response("", { status: 503 }));
    for (const pair of [before, after]) {
      const files = { ...before, "s.md": pair["s.md"], "s.md.minisig.next": after["s.md.minisig"] };
      expect(await problemsIn(signer.toml(), files)).toBe("");
      using home = site(signer.toml(`${server.url}/s.md`), files);
      await home.update();
      expect([pairIn(home), home.drafts()]).toEqual([pair, []]);
    }
  });

  test("draws a warning when months old, by its signature or else by its file", async () => {
    using signer = await publisher();
    const aged = async (days) => problemsIn(signer.toml(), await signer.publish("a", `timestamp:${daysAgo(days)}`));
    expect(await aged(80)).toBe("");
    expect(await aged(125)).toContain("is 4 months old");
    using home = site(`${signer.toml()}[static.u]\nurl = 'udp://127.0.0.1:9'`, await signer.publish("a", "undated"));
    utimesSync(home.path("s.md"), daysAgo(185), daysAgo(185));
    expect((await run([BINARY, "--check-config"], { cwd: home.root })).stderr).toContain("is 6 months old");
  });
});
