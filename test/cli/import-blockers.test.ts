import { Database } from "bun:sqlite";
import { expect, test } from "bun:test";
import { eventually } from "../support/harness.ts";
import { imported, serve } from "../support/importing.ts";
import { a, mockUpstream } from "../support/mock-upstream.ts";

const answering = (ip) =>
  mockUpstream(({ name, questionType }) => ({ answers: questionType === "A" ? [a(name, ip)] : [] }));
const listServer = (text) => Bun.serve({ hostname: "127.0.0.1", port: 0, fetch: () => new Response(text) });

/** Each key is `NAME [TYPE [CLIENT]]`, and each value the answers' data, or a response code. */
async function expectAnswers(server, expected) {
  const found = {};
  for (const question of Object.keys(expected)) {
    const [name, type = "A", from = "127.0.0.1"] = question.split(" ");
    const { rcode, data } = await server.ask(name, type, { from });
    found[question] = rcode === "NOERROR" ? data.join(" ") : rcode;
  }
  expect(found).toEqual(expected);
}

test("an imported AdGuard Home downloads its lists and serves", async () => {
  using outside = await answering("192.0.2.1");
  using router = await answering("192.0.2.2");
  await using lists = listServer("||ads.example.com^\nbare.example.com\n");
  const result = await imported({
    "AdGuardHome.yaml": `
users: [{ name: admin, password: secret-hash }]
dns:
  bind_hosts: [0.0.0.0]
  ratelimit: 0
  upstream_dns:
    - '# a comment'
    - 127.0.0.1:${outside.port}
    - '[/lan/corp.example.com/]udp://127.0.0.1:${router.port}'
    - '[/www.corp.example.com/]#'
    - '[/*.sub.example.com/]tcp://127.0.0.1:${router.port}'
  fallback_dns: [192.0.2.53]
  use_private_ptr_resolvers: true
  local_ptr_upstreams: ['127.0.0.1:${router.port}']
  blocked_hosts: [version.bind]
tls: { enabled: false, port_https: 443 }
dhcp: { enabled: false, local_domain_name: lan }
filters:
  - { enabled: true, url: '${lists.url}ads.txt', name: Ads, id: 1 }
  - { enabled: false, url: '${lists.url}off.txt', name: Unused, id: 2 }
user_rules: ['@@||good.ads.example.com^', '||x.example.com^$ctag=device_tv', '', '||kids.example.com^$client=Tablet']
filtering:
  blocked_services: { schedule: { time_zone: Local }, ids: [tiktok] }
  safe_search: { enabled: false, bing: true }
  parental_enabled: false
  rewrites:
    - { domain: '*.home.example.com', answer: 10.0.0.1 }
    - { domain: nas.home.example.com, answer: 10.0.0.2 }
    - { domain: nas.home.example.com, answer: 'fd00::2' }
    - { domain: real.home.example.com, answer: real.home.example.com }
    - { domain: four.home.example.com, answer: A }
    - { domain: alias.example.com, answer: nas.home.example.com }
    - { domain: off.example.com, answer: 10.0.0.3, enabled: false }
clients:
  persistent:
    - { name: Work laptop, ids: [127.0.0.2], use_global_settings: false, filtering_enabled: false,
        upstreams: ['127.0.0.1:${router.port}'] }
    - { name: Tablet, ids: ['02:00:00:00:00:0A', tablet, 127.0.0.3], use_global_settings: false,
        filtering_enabled: true, safe_search: { enabled: true, youtube: false } }
schema_version: 29`,
  });
  expect(result.config.clients.Tablet).toMatchObject({
    devices: ["02:00:00:00:00:0a"],
    ids: ["tablet"],
    safe_search: true,
  });
  expect(result.stderr.match(/(?<=^left out: )[^:]+/gm).toSorted()).toEqual([
    "clients.persistent[2].safe_search.youtube",
    "dns.fallback_dns",
    "filtering.blocked_services",
    "filtering.rewrites[7]",
    "filters[2]",
    "lists.user-rules",
    "users",
  ]);
  expect(result.stdout + result.stderr).not.toMatch(/secret-hash|to do:/);
  await using server = await serve(result);
  await eventually(() => expectAnswers(server, { "x.ads.example.com": "0.0.0.0" }), 20_000);
  await expectAnswers(server, {
    "good.ads.example.com": "192.0.2.1",
    "bare.example.com": "0.0.0.0",
    "x.bare.example.com": "192.0.2.1",
    "ads.example.com A 127.0.0.2": "192.0.2.2",
    "ads.example.com A 127.0.0.3": "0.0.0.0",
    "kids.example.com": "192.0.2.1",
    "kids.example.com A 127.0.0.3": "0.0.0.0",
    "pc.lan": "192.0.2.2",
    "a.corp.example.com": "192.0.2.2",
    "www.corp.example.com": "192.0.2.1",
    "sub.example.com": "192.0.2.1",
    "a.sub.example.com": "192.0.2.2",
    "1.0.31.172.in-addr.arpa": "192.0.2.2",
    "1.0.32.172.in-addr.arpa": "192.0.2.1",
    "home.example.com": "192.0.2.1",
    "a.b.home.example.com": "10.0.0.1",
    "nas.home.example.com AAAA": "fd00::2",
    "real.home.example.com": "192.0.2.1",
    "four.home.example.com": "192.0.2.1",
    "alias.example.com": "nas.home.example.com 10.0.0.2",
    "off.example.com": "192.0.2.1",
  });
});

test("an older AdGuard Home keeps its filtering in dns", async () => {
  const { config } = await imported({
    "old.yaml": `
dns: { bind_host: 127.0.0.1, port: 5353, blocking_mode: nxdomain, safesearch_enabled: true, all_servers: true,
  upstream_dns: ['tls://dns.example'], bootstrap_dns: [192.0.2.53], edns_client_subnet: false }
clients: [{ name: tv, ids: [192.0.2.9], use_global_settings: true }]
schema_version: 7`,
  });
  expect(config).toMatchObject({
    listen_addresses: ["127.0.0.1:5353"],
    blocked_query_response: "nxdomain",
    lb_strategy: "race",
    bootstrap_resolvers: ["192.0.2.53:53"],
    clients: { default: { safe_search: true }, tv: { match: ["192.0.2.9"], safe_search: true } },
  });
});

function gravity(listUrl) {
  using database = new Database();
  database.run(String.raw`
    CREATE TABLE "group" (id, enabled, name);
    CREATE TABLE adlist (id, address, enabled, type, comment);
    CREATE TABLE domainlist (id, domain, enabled, type, comment);
    CREATE TABLE client (id, ip, comment);
    CREATE TABLE adlist_by_group (adlist_id, group_id);
    CREATE TABLE domainlist_by_group (domainlist_id, group_id);
    CREATE TABLE client_by_group (client_id, group_id);
    INSERT INTO "group" VALUES (0, 1, 'Default'), (1, 1, 'Kids'), (2, 0, 'Off');
    INSERT INTO adlist VALUES (1, '${listUrl}', 1, 0, NULL), (2, '${listUrl}off', 0, 0, NULL);
    INSERT INTO adlist_by_group VALUES (1, 0), (2, 0);
    INSERT INTO domainlist VALUES (1, 'good.example.com', 1, 0, NULL), (2, 'exact.example.com', 1, 1, NULL),
      (3, '(\.|^)games\.example\.com$', 1, 3, NULL), (4, 'track', 1, 3, NULL), (5, '^six\.;querytype=AAAA', 1, 3, NULL),
      (6, 'x;invert', 1, 3, NULL), (7, 'off.example.com', 1, 1, NULL);
    INSERT INTO domainlist_by_group VALUES (1, 0), (2, 0), (3, 1), (4, 0), (5, 0), (6, 0), (7, 2);
    INSERT INTO client VALUES (1, '127.0.0.2', 'Kid'), (2, '127.0.0.3', NULL), (3, ':eth1', NULL),
      (4, '02:00:00:00:00:0A', 'Tablet');
    INSERT INTO client_by_group VALUES (1, 0), (1, 1), (4, 1);`);
  return database.serialize();
}

test("an imported Pi-hole downloads its lists and serves", async () => {
  using outside = await answering("192.0.2.1");
  using router = await answering("192.0.2.2");
  await using lists = listServer("0.0.0.0 ads.example.com\ngood.example.com\n");
  const files = {
    "pihole.toml": `
[dns]
  upstreams = ["127.0.0.1#${outside.port}", "unbound#53"] ### CHANGED, default = []
  hosts = ["10.0.0.5 nas", "fd00::5 nas"]
  expandHosts = true
  cnameRecords = ["a.example.com,b.example.com,nas.lan,300"]
  revServers = ["true,192.168.2.0/23,127.0.0.1#${router.port},fritz.box"]
  [dns.domain]
    name = "lan"
    local = true
[dhcp]
  active = true
[webserver.api]
  pwhash = "secret-hash"`,
    "gravity.db": gravity(lists.url),
  };
  const result = await imported(files, ".");
  expect((await imported(files, "gravity.db")).stdout).toBe(result.stdout);
  expect(result.config.clients["client-tablet"].devices).toEqual(["02:00:00:00:00:0a"]);
  expect(result.stderr.match(/(?<=^left out: )[^:]+/gm).toSorted()).toEqual([
    "dhcp",
    "dns.upstreams[2]",
    ...["adlist 2", "client 3", "domainlist 6", "domainlist 7"].map((row) => `gravity.db ${row}`),
    "webserver",
  ]);
  expect(result.stdout + result.stderr).not.toMatch(/secret-hash|to do:/);
  await using server = await serve(result);
  await eventually(() => expectAnswers(server, { "ads.example.com": "0.0.0.0" }), 20_000);
  await expectAnswers(server, {
    "good.example.com": "192.0.2.1",
    "exact.example.com": "0.0.0.0",
    "x.exact.example.com": "192.0.2.1",
    "mytracker.example.com": "0.0.0.0",
    "six.example.com": "192.0.2.1",
    "six.example.com AAAA": "::",
    "off.example.com": "192.0.2.1",
    "x.games.example.com": "192.0.2.1",
    "x.games.example.com A 127.0.0.2": "0.0.0.0",
    "ads.example.com A 127.0.0.2": "0.0.0.0",
    "ads.example.com A 127.0.0.3": "192.0.2.1",
    "nas AAAA": "fd00::5",
    "5.0.0.10.in-addr.arpa PTR": "nas.lan",
    "b.example.com": "nas.lan 10.0.0.5",
    "other.lan": "NXDOMAIN",
    "pc.fritz.box": "192.0.2.2",
    "1.3.168.192.in-addr.arpa": "192.0.2.2",
    "1.4.168.192.in-addr.arpa": "NXDOMAIN",
    "mask.icloud.com": "NXDOMAIN",
  });
});

test("a Pi-hole without a usable gravity.db says so", async () => {
  const files = { "pihole.toml": "[dns]\nupstreams = ['192.0.2.53']" };
  expect((await imported(files)).stderr).toMatch(/to do: gravity.db: .* is missing, so nothing is blocked/);
  const damaged = await imported({ ...files, "gravity.db": "text" });
  expect([damaged.status, damaged.stdout]).toEqual([1, ""]);
  expect(damaged.stderr).toContain("cannot be read as the database of Pi-hole 6");
});

test.each([
  ["setupVars.conf", "PIHOLE_DNS_1=192.0.2.1", "looks like Pi-hole 5"],
  ["dnscrypt-proxy.toml", "listen_addresses = []", "needs no import"],
  ["compose.yml", "services:\n  dns:\n    image: x", "looks like a Compose file"],
  ["dnsmasq.conf", "no-resolv\nserver=192.0.2.1", "looks like dnsmasq"],
  ["Corefile", ".:53 {\n  forward . 192.0.2.1\n}", "looks like CoreDNS"],
  ["named.conf", "options {\n  forwarders { 192.0.2.1; };\n};", "looks like BIND"],
  ["backup.zip", "PK\x03\x04\0\0", "Teleporter"],
  ["hosts", "0.0.0.0 ads.example", "looks like a block list"],
  ["notes", "hello", "is of no kind that is known"],
])("%s is named for what it seems to be", async (name, text, cause) => {
  const { status, stdout, stderr } = await imported({ [name]: text });
  expect([status, stdout]).toEqual([1, ""]);
  expect(stderr).toContain(cause);
});
