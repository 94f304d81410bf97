/**
 * Runs the files that the recipes print. recipes.test.ts starts this in namespaces that have only loopback, where
 * stand-ins take the addresses of the public servers. A recipe is changed in two ways: it trusts the test's own
 * root, and its DoT listener takes one address, since the stand-ins have port 853 on others.
 */
import { afterAll, afterEach, expect, test } from "bun:test";
import { randomBytes } from "node:crypto";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import net from "node:net";
import { networkInterfaces } from "node:os";
import { join } from "node:path";
import tls from "node:tls";
import { issueCertificate } from "./support/certificates.ts";
import { AD, ask, RD, times } from "./support/dns.ts";
import { BINARY, eventually, ROOT, run, scratchFolder } from "./support/harness.ts";
import { startPeer } from "./support/peers.ts";
import { startTree } from "./support/signed-zones.ts";

if (Object.keys(networkInterfaces()).length > 0) throw new Error("this needs a new network namespace");

async function succeed(command, options = {}) {
  const { status, stdout, stderr } = await run(command, options);
  expect(status, stderr).toBe(0);
  return stdout;
}

const UPSTREAMS = { "1.1.1.1": "one.one.one.one", "9.9.9.10": "dns10.quad9.net" };
const WEB = "192.0.2.80";
const [SERVER, CHILD, ADULT, STRANGER] = ["192.168.1.2", "192.168.1.50", "192.168.1.10", "198.51.100.7"];
await succeed(["ip", "link", "set", "lo", "up"]);
for (const address of [...Object.keys(UPSTREAMS), WEB, SERVER, CHILD, ADULT, STRANGER, "192.0.2.53", "10.0.0.1/8"])
  await succeed(["ip", "address", "add", address, "dev", "lo"]);
for (const folder of ["/var/lib", "/run"]) await succeed(["mount", "-n", "-t", "tmpfs", "tmpfs", folder]);

const site = { records: `@ A ${WEB}\n* A ${WEB}`, unsigned: true };
const sites = "githubusercontent.com doubleclick.net google.com roblox.com adult.example.org";
const tree = await startTree({
  ...Object.fromEntries(sites.split(" ").map((name) => [name, site])),
  "example.com": { records: `@ A ${WEB}\nwww A ${WEB}\ncart A ${WEB}\nrebind A 192.168.1.1` },
  "dnssec-failed.org": { records: `@ A ${WEB}`, editZone: (text) => text.replace(WEB, "192.0.2.66") },
});
const upstream = Object.assign(await tree.relay(), { answersProbes: false });

const authority = issueCertificate("Test CA");
const certificateFor = (name) => issueCertificate(name, { issuer: authority, names: `DNS:${name}` });
const shared = scratchFolder({ "ca.pem": authority.cert, anchor: tree.anchor });
const env = { ...process.env, NODE_EXTRA_CA_CERTS: shared.path("ca.pem") };

for (const [address, name] of Object.entries(UPSTREAMS)) {
  const { cert, key } = certificateFor(name);
  const server = tls.createServer({ cert, key, ALPNProtocols: ["dot"] }, (client) => {
    const backend = net.connect(upstream.port, "127.0.0.1").on("error", () => client.destroy());
    client.on("error", () => backend.destroy());
    client.pipe(backend).pipe(client);
  });
  await new Promise((done) => server.listen(853, address, done));
}

const LISTS = {
  "/StevenBlack/hosts/master/hosts": "0.0.0.0 ad.doubleclick.net\n0.0.0.0 cart.example.com\n",
  "/StevenBlack/hosts/master/alternates/porn-only/hosts": "0.0.0.0 adult.example.org\n",
};
const { cert, key } = certificateFor("raw.githubusercontent.com");
const listServer = () =>
  Bun.serve({
    hostname: WEB,
    port: 443,
    tls: { cert, key },
    routes: Object.fromEntries(Object.entries(LISTS).map(([path, text]) => [path, new Response(text)])),
  });

afterEach(() => rmSync("/var/lib/resolver", { recursive: true, force: true }));
afterAll(async () => {
  await tree[Symbol.asyncDispose]();
  shared[Symbol.dispose]();
});

const textOf = (page) => readFileSync(join(ROOT, "docs", page), "utf8");

/** The page's code blocks whose first line names a file in /etc/resolver. */
function filesOf(page) {
  const blocks = textOf(page).matchAll(/^```\w+\n# \/etc\/resolver\/(\S+)\n([^]*?)^```/gm);
  const files = Object.fromEntries([...blocks].map(([, name, text]) => [name, text]));
  const anchored = `[dnssec]\ntrust_anchor_file = '${shared.path("anchor")}'`;
  const toml = files["resolver.toml"].replace("[dnssec]", anchored).replace("[::]:853", `${SERVER}:853`);
  return { ...files, "resolver.toml": toml };
}

/** The binary, serving `files` from a folder of their own. */
async function serve(files, variables = {}) {
  const folder = scratchFolder(files);
  const options = { cwd: folder.root, env: { ...env, ...variables } };
  const log = Bun.file(folder.write("log", ""));
  const child = Bun.spawn([BINARY], { ...options, stderr: log });
  await eventually(() => expect(readFileSync(folder.path("log"), "utf8")).toContain("listening on"), 20_000);
  return {
    folder,
    command: (words) => succeed([BINARY, ...words.split(" ")], options),
    async [Symbol.asyncDispose]() {
      child.kill();
      await child.exited;
      folder[Symbol.dispose]();
    },
  };
}

/** Runs each line of the page that is a `resolver` command. All must succeed. */
async function runCommands(page, resolver) {
  const lines = textOf(page).match(/(?<=^(\$ |sudo )?resolver )[^#\n]*/gm);
  let output = "";
  for (const line of lines) output += await resolver.command(line.trim());
  return output;
}

const askFrom = (from, name, type = "A", options = {}) => ask(53, name, type, { host: SERVER, from, ...options });
const untilBlocked = (name) =>
  eventually(async () => expect((await askFrom(CHILD, name)).error?.text).toStartWith("blocked by list"), 20_000);
const VALIDATED = { data: [WEB], flag_ad: true };
const askSigned = (from, options = {}) => askFrom(from, "example.com", "A", { flags: RD | AD, ...options });

/** kdig, verifying the certificate of dns.example.com against `ca`. */
const kdig = (ca, from, ...words) =>
  succeed(["kdig", `@${SERVER}`, "-b", from, `+tls-ca=${ca}`, "+tls-hostname=dns.example.com", ...words]);

test("getting started: validates, blocks, and keeps an allowed name through a restart", async () => {
  const page = "guides/getting-started.md";
  await using _ = listServer();
  {
    await using resolver = await serve(filesOf(page));
    await untilBlocked("cart.example.com");
    expect(await askSigned(CHILD)).toMatchObject(VALIDATED);
    expect(await askFrom(CHILD, "dnssec-failed.org")).toMatchObject({ rcode: "SERVFAIL", error: { code: 6 } });
    expect((await askFrom(STRANGER, "example.com")).rcode).toBe("REFUSED");
    expect(await runCommands(page, resolver)).toMatch(/192\.168\.1\.50 .* blocked .* cart\.example\.com/);
  }
  await using __ = await serve(filesOf(page));
  expect((await askFrom(CHILD, "cart.example.com")).data).toEqual([WEB]);
  expect((await askFrom(CHILD, "ad.doubleclick.net")).rcode).toBe("NXDOMAIN");
});

test.each([
  [12, "NOERROR"],
  [23, "NXDOMAIN"],
])("a home with children: at %d o'clock a child's game gets %s", async (hour, rcode) => {
  const page = "recipes/home-with-children.md";
  await using _ = listServer();
  await using resolver = await serve(filesOf(page), { TZ: `HOME${new Date().getUTCHours() - hour}` });
  await untilBlocked("adult.example.org");
  await untilBlocked("ad.doubleclick.net");
  expect((await askFrom(CHILD, "www.roblox.com")).rcode).toBe(rcode);
  expect((await askFrom(CHILD, "www.google.com")).data).toEqual(["forcesafesearch.google.com", WEB]);
  for (const name of ["www.roblox.com", "www.google.com", "adult.example.org"])
    expect((await askFrom(ADULT, name)).data).toEqual([WEB]);
  expect((await askFrom(ADULT, "ad.doubleclick.net")).rcode).toBe("NXDOMAIN");
  expect(await askFrom(ADULT, "rebind.example.com")).toMatchObject({ data: [], error: { code: 15 } });
  await runCommands(page, resolver);
  expect((await askFrom(CHILD, "www.roblox.com")).data).toEqual([WEB]);
});

test("split DNS: internal names go to their own servers, and never to the public ones", async () => {
  const page = "recipes/split-dns.md";
  const authoritative = (address, zones) => {
    const tables = Object.entries(zones).map(([origin, text]) => `[[zone]]\norigin = '${origin}'\nrecords = '${text}'`);
    const top = [`listen_addresses = ['${address}:53']`, "offline_mode = true", "workers = 1"];
    return serve({ "resolver.toml": [...top, ...tables].join("\n") });
  };
  // The first domain controller is down.
  await using _ = await authoritative("10.0.0.11", {
    "corp.example.com": "dc1 A 10.0.0.10",
    "_msdcs.corp.example.com": "_ldap._tcp.dc SRV 0 100 389 dc1.corp.example.com.",
    "10.in-addr.arpa": "10.0.0 PTR dc1.corp.example.com.",
  });
  await using __ = await authoritative("10.8.0.1", { "lab.example.net": "* A 10.8.0.80" });
  await using resolver = await serve(filesOf(page));
  expect((await askFrom(CHILD, "dc1.corp.example.com")).data).toEqual(["10.0.0.10"]);
  expect((await askFrom(CHILD, "10.0.0.10.in-addr.arpa", "PTR")).data).toEqual(["dc1.corp.example.com"]);
  expect(await askSigned(CHILD)).toMatchObject(VALIDATED);
  expect((await askFrom(CHILD, "printer.lan")).rcode).toBe("NXDOMAIN");
  expect(await runCommands(page, resolver)).toContain("0 100 389 dc1.corp.example.com");

  expect((await askFrom(CHILD, "wiki.lab.example.net")).rcode).toBe("SERVFAIL");
  mkdirSync("/run/vpn");
  writeFileSync("/run/vpn/resolv.conf", "nameserver 10.8.0.1\n");
  await eventually(async () => expect((await askFrom(CHILD, "wiki.lab.example.net")).data).toEqual(["10.8.0.80"]));
  expect(upstream.requests.map(({ name }) => name).filter((name) => /corp|lab|lan$|arpa$/.test(name))).toEqual([]);
});

test("a public edge: strangers get DoH and DoT within a rate limit, and no plain DNS", async () => {
  const page = "recipes/public-edge.md";
  const own = certificateFor("dns.example.com");
  await using resolver = await serve({ ...filesOf(page), "fullchain.pem": own.cert, "privkey.pem": own.key });
  await runCommands(page, resolver);
  const ca = shared.path("ca.pem");
  for (const protocol of ["+https", "+tls"])
    expect(await kdig(ca, STRANGER, protocol, "example.com")).toMatch(/Flags: qr rd ra ad;[^]*192\.0\.2\.80/);
  await expect(askFrom(STRANGER, "example.com", "A", { wait: 500 })).rejects.toThrow();
  const names = times(3000, () => "example.com");
  expect(await kdig(ca, STRANGER, "+keepopen", "+edns", ...names)).toContain("rate limit exceeded");
  expect(await (await fetch("http://127.0.0.1:5380/metrics")).text()).toContain("resolver_certificate_expiry");
});

test("Let's Encrypt: lego gets a certificate from pebble, and the listeners then serve it", async () => {
  const files = filesOf("recipes/lets-encrypt.md");
  await using resolver = await serve({ ...files, "acme.key": randomBytes(32).toString("base64") });
  expect((await askFrom(STRANGER, "dns.example.com")).data).toEqual(["192.0.2.53"]);
  expect((await askFrom(STRANGER, "example.com")).rcode).toBe("REFUSED");

  const api = certificateFor("localhost");
  const addresses = { listenAddress: "127.0.0.1:14000", managementListenAddress: "127.0.0.1:15000" };
  const config = JSON.stringify({ pebble: { ...addresses, certificate: "cert.pem", privateKey: "key.pem" } });
  await using _ = await startPeer(15_000, { config, "cert.pem": api.cert, "key.pem": api.key }, () =>
    "env PEBBLE_VA_NOSLEEP=1 PEBBLE_WFE_NONCEREJECT=0 pebble -config config -dnsserver 192.0.2.53:53".split(" "),
  );
  const script = files["certificate.sh"].replace("/etc/resolver", resolver.folder.root);
  // lego's check of the name servers would look them up through the host's resolv.conf.
  const lego = ["sh", "-c", script, "sh", "--server", "https://localhost:14000/dir", "--dns.disable-cp"];
  const noWaits = { RFC2136_SEQUENCE_INTERVAL: "0", RFC2136_POLLING_INTERVAL: "1" };
  const options = { env: { ...env, ...noWaits, LEGO_CA_CERTIFICATES: shared.path("ca.pem") } };
  await succeed([...lego, "run"], options);
  await succeed([...lego, "renew"], options);

  const root = await fetch("https://localhost:15000/roots/0", { tls: { ca: authority.cert } });
  const ca = resolver.folder.write("root.pem", await root.text());
  for (const protocol of ["+https", "+tls"])
    await eventually(async () => expect(await kdig(ca, CHILD, protocol, "+short", "example.com")).toContain(WEB));
});

test("a cluster: shares answers and blocks, and outlasts Redis", async () => {
  const page = "recipes/cluster.md";
  const password = randomBytes(32).toString("hex");
  const [settings] = /^bind [^`]*/m.exec(textOf(page));
  // startPeer waits for the port on 127.0.0.1.
  const config = settings.replace("THE_PASSWORD", password).replace("bind", "bind 127.0.0.1");
  await using redis = await startPeer(6379, { config }, (folder) => ["redis-server", folder.path("config")]);
  await using _ = listServer();
  const files = { ...filesOf(page), "redis.password": password };
  await using first = await serve(files);
  // On one host, the second also needs a state folder and an admin port of its own.
  const changes = { "10.0.0.21": "10.0.0.22", "dns-1": "dns-2", "/var/lib/resolver": "state", ":5380": ":5381" };
  const toml = Object.entries(changes).reduce((text, [from, to]) => text.replace(from, to), files["resolver.toml"]);
  await using second = await serve({ ...files, "resolver.toml": toml });
  const metrics = async (port) => (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
  for (const port of [5380, 5381]) await eventually(async () => expect(await metrics(port)).toContain("redis_up 1\n"));

  const askHost = (host, name) => ask(53, name, "A", { host });
  expect((await askHost("10.0.0.21", "www.example.com")).data).toEqual([WEB]);
  await eventually(async () => expect(await second.command("explain www.example.com")).toMatch(/^cached/m));
  await runCommands(page, first);
  await eventually(async () =>
    expect((await askHost("10.0.0.22", "example.com")).error?.text).toBe("blocked by the operator"),
  );
  await redis.stop();
  expect((await askHost("10.0.0.22", "www.google.com")).data).toEqual([WEB]);
});
