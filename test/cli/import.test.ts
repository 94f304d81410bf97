import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { parse } from "smol-toml";
import { TomlDraft } from "../../src/config/import/draft.ts";
import { eventually } from "../support/harness.ts";
import { imported, serve } from "../support/importing.ts";
import { a, mockUpstream } from "../support/mock-upstream.ts";
import { startResolver } from "../support/resolver.ts";

const blocky = (yaml, upstream = "127.0.0.1:5300") =>
  imported({ "config.yml": `upstreams: { groups: { default: ['${upstream}'] } }\n${yaml}` });
const data = async (server, ...question) => (await server.ask(...question)).answers.map((record) => record.data);

test("Blocky's validation and its anchors carry over", async () => {
  const anchor = `example.net. IN DS 55648 13 2 ${"ab".repeat(32)}`;
  const { config, stderr } = await blocky(`dnssec: { validate: true, maxChainDepth: 5, trustAnchors: ['${anchor}'] }`);
  expect(config.dnssec).toEqual({ validate: true, trust_anchors: [anchor] });
  expect(stderr).toContain("left out: dnssec.maxChainDepth: the limits of validation are fixed");
  expect((await blocky("dnssec: { validate: false }")).config.dnssec).toBeUndefined();
});

test("a tuned Blocky carries over whole", async () => {
  const { config, stderr } = await imported({
    "config.yml": `
upstreams:
  groups: { default: [1.1.1.1, 1.0.0.1, 9.9.9.11, 149.112.112.11] }
  strategy: parallel_best
  timeout: 200ms
caching: { minTime: 4h, maxTime: 72h, maxItemsCount: 500000, cacheTimeNegative: 5m, prefetching: true,
  prefetchExpires: 24h, prefetchThreshold: 1, prefetchMaxItemsCount: 100000 }
queryLog: { type: none }
ede: { enable: false }
filtering: { queryTypes: [AAAA] }`,
  });
  expect(stderr).not.toMatch(/left out:|to do:/);
  expect(config.server_names).toHaveLength(4);
  expect(config).toMatchObject({
    lb_strategy: "race",
    lb_race_size: 2,
    timeout: 600,
    cache_size: 500_000,
    cache_min_ttl: 14_400,
    cache_max_ttl: 259_200,
    cache_neg_max_ttl: 300,
    cache_prefetch_threshold: 1,
    cache_prefetch_window: 86_400,
    extended_errors: false,
    blocked_query_types: ["AAAA"],
  });
});

test("an imported Blocky serves", async () => {
  using upstream = await mockUpstream();
  using router = await mockUpstream(({ name }) => ({ answers: [a(name, "10.0.0.9")] }));
  const yaml = String.raw`
blocking:
  denylists: { ads: ["ads.example.com\n"], games: ["*.games.example.com\n"], other: ["other.example.com\n"] }
  clientGroupsBlock: { default: [other], 127.0.0.0/8: [ads], 127.0.0.1: [games] }
customDNS:
  mapping: { nas.lan: 10.0.0.5 }
  zone: "$ORIGIN home.example.\n$TTL 60\nwww A 10.0.0.6\n"
conditional: { mapping: { lan: '127.0.0.1:${router.port}', .: '127.0.0.1:${router.port}' } }`;
  await using server = await serve(await blocky(yaml, `127.0.0.1:${upstream.port}`));
  const expected = {
    "ads.example.com": "0.0.0.0",
    "x.ads.example.com": "192.0.2.1",
    "x.games.example.com": "0.0.0.0",
    "other.example.com": "192.0.2.1",
    "x.nas.lan": "10.0.0.5",
    "pc.lan": "10.0.0.9",
    pc: "10.0.0.9",
    "www.home.example": "10.0.0.6",
  };
  for (const [name, address] of Object.entries(expected))
    expect([name, await data(server, name)]).toEqual([name, [address]]);
  expect(await data(server, "5.0.0.10.in-addr.arpa", "PTR")).toEqual(["nas.lan"]);
  expect(router.count("other.example.com") + upstream.count("pc.lan")).toBe(0);
});

test("a folder merges, old keys work, and unread keys are named without their values", async () => {
  const { config, stderr } = await imported(
    {
      "d/1.yml":
        "upstream: { default: ['tcp-tls:127.0.0.1#dns.example'], 10.0.0.0/8: [127.0.0.2] }\ncaching: { minTime: 1 }",
      "d/2.yaml": "\uFEFFcaching:\r\n  minTime: 5\r\n  surprise: hunter2\r\nport: 5353\r\n",
    },
    "d",
  );
  expect(config).toMatchObject({
    cache_min_ttl: 300,
    listen_addresses: ["[::]:5353"],
    server_names: ["tls-dns-example"],
  });
  expect(config.clients["at-10-0-0-0-8"].servers).toEqual(["udp-127-0-0-2"]);
  expect(stderr).toContain("left out: caching.surprise");
  expect(stderr).not.toMatch(/hunter2|to do:/);
});

test("an overnight schedule is split at midnight, and a URL is refreshed", async () => {
  const { config, stderr } = await blocky(`blocking:
  denylists: { ads: ['https://lists.example/ads'] }
  clientGroupsBlock: { default: [ads] }
  schedules: { night: { weekdays: [sun], start: '22:00', end: '07:00' } }
  listSchedules: { ads: [night] }`);
  expect(config.schedules["when-ads"]).toEqual({
    sun: [{ after: "22:00", before: "23:59" }],
    mon: [{ after: "0:00", before: "6:59" }],
  });
  expect(config.clients.default.schedules).toEqual({ "block-ads": "when-ads" });
  expect(config.lists["block-ads"]).toMatchObject({ url: "https://lists.example/ads", refresh: "4h" });
  expect(stderr).not.toContain("to do:");
});

test("an imported Blocky finds a container, downloads its lists and rewrites names, in one start", async () => {
  using upstream = await mockUpstream();
  let address = "127.0.0.1";
  using docker = await mockUpstream(({ name }) => ({ answers: [a(name, address)] }));
  using web = Bun.serve({ hostname: "127.0.0.1", port: 0, fetch: () => new Response("ads.example.com\n") });
  const yaml = String.raw`
bootstrapDns: ['127.0.0.1:${docker.port}']
blocking: { denylists: { ads: ['${web.url}'] }, clientGroupsBlock: { default: [ads] }, loading: { strategy: fast } }
customDNS:
  mapping: { nas.lan: 10.0.0.5, box: 10.0.0.7 }
  rewrite: { home: lan, all: box }
  zone: "$ORIGIN site.example.\n$TTL 60\n@ CNAME www\nwww A 10.0.0.6\n$ORIGIN only.example.\n@ 30 IN CNAME nas.lan.\n"`;
  const result = await blocky(yaml, `unbound:${upstream.port}`);
  expect(result.stderr).not.toMatch(/left out:|to do:/);
  await using server = await startResolver(result.stdout.replace(/^listen_addresses.*/m, ""));
  await server.logged(/lists reloaded/);
  const expected = {
    "ads.example.com": ["0.0.0.0"],
    "other.example.com": ["192.0.2.1"],
    "nas.home": ["10.0.0.5"],
    "x.all": ["10.0.0.7"],
    "site.example": ["www.site.example", "10.0.0.6"],
    "only.example": ["nas.lan", "10.0.0.5"],
  };
  for (const [name, records] of Object.entries(expected))
    expect([name, await data(server, name)]).toEqual([name, records]);

  // The container is made again, at another address.
  const socket = { data: (own, query, port, host) => own.send(query.fill(0x81, 2, 3).fill(0x83, 3, 4), port, host) };
  const moved = await Bun.udpSocket({ hostname: (address = "127.0.0.2"), port: upstream.port, socket });
  using _ = { [Symbol.dispose]: () => moved.close() };
  server.clock.advance(11);
  let asked = 0;
  await eventually(async () => expect((await server.ask(`n${asked++}.example.com`)).rcode).toBe("NXDOMAIN"));
});

test("Blocky's loading and privacy carry over, and a loss is told from a setting that was not in use", async () => {
  const yaml = `
blocking: { denylists: { ads: ['https://lists.example/ads'] }, loading: { refreshPeriod: 90m, strategy: failOnError } }
bootstrapDns: [{ upstream: 'https://dns.example/dns-query', ips: [127.0.0.1] }]
log: { privacy: true, format: json }
queryLog: { type: csv, target: /logs }
caching: { prefetchThreshold: 3 }`;
  const { config, stderr } = await blocky(yaml, "https://dns.example/dns-query");
  expect(config.lists["block-ads"]).toMatchObject({ refresh: "90m", required: true });
  expect(config.query_log).toBeUndefined();
  expect(stderr).toContain("caching.prefetchThreshold: was not in use");
  expect(config.log_format).toBe("json");
  expect(stderr).not.toContain("bootstrap");
});

test("the names that Blocky looks up become lease names", async () => {
  const { config, stderr } = await blocky(`clientLookup: { upstream: 127.0.0.1 }
blocking: { denylists: { ads: ["a.example\\n"] }, clientGroupsBlock: { Tablet: [ads], tv.fritz.box: [ads] } }`);
  expect(config.clients["id-tablet"]).toEqual({ ids: ["tablet"], devices: ["tablet"], lists: ["block-ads"] });
  expect(config.clients["id-tv-fritz-box"]).toEqual({ devices: ["tv"], lists: ["block-ads"] });
  expect(stderr).toMatch(/to do: clientLookup.upstream: .*lease_files/);
});

test("an encrypted bootstrap is not replaced by a plain one", async () => {
  const { config, stderr } = await blocky("bootstrapDns: ['tcp-tls:127.0.0.1']", "https://dns.example/dns-query");
  expect([config.ignore_system_dns, config.bootstrap_resolvers]).toEqual([undefined, undefined]);
  expect(stderr).toMatch(/to do: .*bootstrap_resolvers/);
});

test.each([
  ["caching: { minTime: soon }", "caching.minTime: expected a duration"],
  ["filtering: { queryTypes: [NOPE] }", "expected a record type"],
  ["caching: [", "config.yml"],
])("%s prints only an error", async (yaml, cause) => {
  expect(await blocky(yaml)).toMatchObject({ status: 1, stdout: "", stderr: expect.stringContaining(cause) });
});

test("an imported KittenDNS serves", async () => {
  using parent = await mockUpstream();
  const result = await imported({
    "config.toml": `
      settings.parent.address = '127.0.0.1:${parent.port}'
      rule = [{ condition = "host startsWith 'hidden.'", action = 'drop' }]
      plugin = [{ enabled = true, path = 'jsscript.so' }]
      [[zone]]
      origin = 'example.com.'
      TTL = 60
      auth = { ns = 'ns.example.com', email = 'root.example.com', serial = 7 }
      mailer = [{ host = 'mail', priority = 5 }]
      record = [
        { Host = '@', ipv4 = '10.0.0.1' }, { host = 'www', aliased = '@' }, { host = 'hidden', ipv4 = '10.0.0.2' },
        { text = 'note', target = "it's \\"so\\"; é" }, { service = 'sip', port = 5060, target = 'www' },
      ]`,
    "secret.toml": `key = 'acme.'\nsignature = '${btoa("0123456789abcdef")}'`,
  });
  expect(result.stderr).toContain("left out: plugin[1]");
  expect(result.config.zone[0]).toMatchObject({ public: true, update_keys: ["acme"] });
  await using server = await serve(result);
  expect(await data(server, "www.example.com")).toEqual(["example.com", "10.0.0.1"]);
  expect(await data(server, "hidden.example.com")).toEqual([]);
  expect(await data(server, "hidden.example.org")).toEqual(["192.0.2.1"]);
  expect(String(await data(server, "note.example.com", "TXT"))).toBe(`it's "so"; é`);
  expect(await data(server, "_sip._tcp.example.com", "SRV")).toMatchObject([{ port: 5060, target: "www.example.com" }]);
});

test("an imported KittenDNS zone serves outsiders, within its rules", async () => {
  const result = await imported({
    "config.toml": `
      rule = [
        { condition = "host startsWith 'hidden.'", action = 'drop' },
        { condition = "host startsWith 'moved.'", action = "rewrite '10.0.0.9'" },
      ]
      [[zone]]
      origin = 'example.com.'
      record = [
        { host = 'hidden', ipv4 = '10.0.0.2' }, { host = 'moved', ipv4 = '10.0.0.3' },
        { host = 'www', aliased = 'hidden' }, { text = '_acme-challenge', target = 'token' },
      ]`,
  });
  expect(result.stderr).toMatch(/changed: rule\[2\].action.*REFUSED/);
  await using server = await serve({ stdout: `allowed_clients = ['127.0.0.1']\n${result.stdout}` });
  const outside = { from: "127.0.0.2" };
  expect(String(await data(server, "_acme-challenge.example.com", "TXT", outside))).toBe("token");
  expect(await data(server, "hidden.example.com", "A", outside)).toEqual([]);
  expect(await data(server, "www.example.com", "A", outside)).toEqual(["hidden.example.com"]);
  expect((await server.ask("moved.example.com", "A", outside)).rcode).toBe("REFUSED");
  expect(await data(server, "moved.example.com")).toEqual(["10.0.0.9"]);
});

test("any text survives quoting", async () => {
  const text = fc.string({
    unit: fc.constantFrom("'", "'''", '"', "\\", "\n", "\r", "\0", "\x7f", "\x85", "é", "#", "a"),
  });
  const survives = fc.property(text, (value) => {
    const draft = new TomlDraft();
    draft.table(["keys", value], { value });
    expect(parse(draft.toToml("title"))).toEqual({ keys: { [value]: { value } } });
  });
  await fc.assert(survives, { seed: 1, numRuns: 500 });
});
