import { describe, expect, test } from "bun:test";
import { X509Certificate } from "node:crypto";
import { rootCertificates } from "node:tls";
import { loadConfig } from "../../src/config/load.ts";
import { Problems } from "../../src/config/problems.ts";
import { loadServers } from "../../src/upstreams/catalog/servers.ts";
import { MAX_LIST_BYTES } from "../../src/upstreams/catalog/source.ts";
import { scratchFolder } from "../support/harness.ts";
import { dnscryptStamp, dohStamp, dotStamp, plainStamp, relayStamp } from "../support/stamps.ts";
import { signer } from "./signing.ts";

const dnscrypt = (fields) =>
  dnscryptStamp({ port: 1, providerName: "p.test", providerKey: Buffer.alloc(32), ...fields });
const LIST = Object.entries({
  crypt: dnscrypt(),
  doh: dohStamp({ address: "127.0.0.1", host: "dns.test" }),
  six: dnscrypt({ address: "[::1]" }),
  unsigned: dnscrypt({ props: 6 }),
  logs: dnscrypt({ props: 5 }),
  filters: dnscrypt({ props: 3 }),
  nameonly: dohStamp({ host: "dns.test" }),
  plain: plainStamp({ port: 1 }),
  dot: dotStamp({ address: "127.0.0.1", host: "dns.test" }),
  relay: relayStamp({ port: 1 }),
})
  .map(([name, stamp]) => `## ${name}\n${stamp}\n`)
  .join("\n");

const { key, sign } = signer();
const signed = (list) => ({ "list.md": list, "list.md.minisig": sign(list) });
const source = (name = "s") => `\n[sources.${name}]\ncache_file = 'list.md'\nminisign_key = '${key}'\n`;
const containing = (...texts) => texts.map((text) => expect.stringContaining(text));

function load(toml, files = signed(LIST)) {
  using folder = scratchFolder({ "resolver.toml": toml, ...files });
  const problems = new Problems(folder.path("resolver.toml"));
  const { defaults: servers, named } = loadServers(loadConfig(problems), problems);
  return { servers, named, names: servers.map(({ name }) => name).join(" "), ...problems };
}

describe("choosing from a source", () => {
  test.each([
    ["", "crypt doh unsigned"],
    ["ipv6_servers = true", "crypt doh six unsigned"],
    ["ipv6_servers = true\nipv4_servers = false", "six"],
    ["ipv4_servers = false", "crypt doh six unsigned"],
    ["dnscrypt_servers = false", "doh"],
    ["doh_servers = false", "crypt unsigned"],
    ["require_dnssec = true", "crypt doh"],
    ["require_nolog = false", "crypt doh unsigned logs"],
    ["require_nofilter = false", "crypt doh unsigned filters"],
    ["disabled_server_names = ['DOH']", "crypt unsigned"],
    ["server_names = ['logs', ' Crypt', 'logs']", "logs crypt"],
    ["bootstrap_resolvers = ['127.0.0.1:1']", "crypt doh unsigned nameonly"],
    ["fallback_resolvers = ['127.0.0.1:1']", "crypt doh unsigned nameonly"],
    ["ignore_system_dns = false", "crypt doh unsigned nameonly"],
    ["offline_mode = true", ""],
  ])("%j gives %j", (settings, names) => expect(load(settings + source())).toMatchObject({ names, errors: [] }));

  test("a name that gives no server is explained", () => {
    const { names, warnings } = load(`server_names = ['crypt', 'unsinged', 'six', 'plain', 'relay']${source()}`);
    expect(names).toBe("crypt");
    expect(warnings).toEqual(containing("did you mean 'unsigned'", "ipv6_servers", "unencrypted", "DNSCrypt relay"));
  });

  test("a host that nothing may look up is skipped, unless it was asked for", () => {
    expect(load(source()).warnings).toEqual(containing("skipped 1 known only by host name"));
    expect(load(`server_names = ['nameonly', 'doh']${source()}`).errors).toEqual(containing("bootstrap_resolvers"));
    expect(load("static.a.url = 'https://dns.test/q'").errors).toEqual(containing("static.a: 'a' has no address"));
  });

  test("the first stamp that can be used is taken", () => {
    const list = ["## a", dnscrypt({ address: "[::1]" }), dnscrypt({ port: 2 }), dnscrypt({ port: 3 })].join("\n");
    expect(load(source(), signed(list)).servers).toMatchObject([{ target: { endpoint: { port: 2 } } }]);
  });

  test("a prefix keeps two lists apart", () => {
    expect(load(source() + source("t")).warnings[0]).toContain("sources.t: skipped 10 whose name is already taken");
    expect(load(`server_names = ['x-doh', 'doh']${source()}${source("t")}prefix = 'x-'`).names).toBe("x-doh doh");
  });

  test("broken_implementations marks its servers", () => {
    const broken = "broken_implementations = { fragments_blocked = ['Crypt'], broken_query_padding = ['logs'] }";
    const { servers } = load(`server_names = ['crypt', 'logs', 'filters']\n${broken}${source()}`);
    expect(servers.map(({ target }) => target.fragmentsBlocked)).toEqual([true, true, false]);
  });

  test("a list signed with a BOM and CRLF reads like a clean one", () => {
    expect(load(source(), signed(`\ufeff${LIST.replaceAll("\n", "\r\n")}`)).servers).toEqual(load(source()).servers);
  });

  test.each([
    ["list.md does not exist", {}],
    ["list.md.minisig does not exist", { "list.md": LIST }],
    ["not a regular file", { "list.md/inside": "" }],
    ["has changed", { ...signed(LIST), "list.md": `${LIST} ` }],
    ["signed by key", { "list.md": LIST, "list.md.minisig": signer().sign(LIST) }],
    ["the limit is", { "list.md": Buffer.alloc(MAX_LIST_BYTES + 1) }],
    ["no '## name' line", signed("# Empty")],
  ])("fails closed: %s", (cause, files) => {
    const result = load(`server_names = ['crypt']${source()}`, files);
    expect(result).toMatchObject({ names: "", errors: containing(cause), warnings: [] });
  });
});

describe("static entries", () => {
  test("win over a source, even when in error, and pass no filter", () => {
    const stamp = plainStamp({ address: "[::1]:9", props: 0 });
    const { servers, names } = load(`static.DOH.stamp = '${stamp}'${source()}`);
    expect(names).toBe("DOH crypt unsigned");
    expect(servers[0]).toMatchObject({
      validates: false,
      target: { protocol: "udp", endpoint: { host: "::1", port: 9 } },
    });
    expect(servers[1].validates).toBe(true);
    expect(load(`static.doh.stamp = 'sdns://'${source()}`).names).toBe("crypt unsigned");
  });

  test("disabled_server_names says that it does not apply", () => {
    const result = load("disabled_server_names = ['a']\nstatic.a.url = 'tcp://127.0.0.1'");
    expect(result).toMatchObject({ names: "a", warnings: containing("sources only") });
  });

  test("ca_file gives its certificates and nothing else", () => {
    const roots = rootCertificates.slice(0, 2);
    const files = { "ca.pem": `\ufeff${roots.join("\nA comment\n").replaceAll("\n", "\r\n")}` };
    const { servers } = load("static.a = { url = 'https://127.0.0.1/q', ca_file = 'ca.pem' }", files);
    expect(servers[0].target.ca).toBe(roots.map((pem) => new X509Certificate(pem).toString()).join(""));
  });

  test("all errors are reported at once, by key", () => {
    const toml = `[static]
      a = {}
      b = { url = 'udp://127.0.0.1', stamp = '${dnscrypt()}' }
      c = { stamp = 'sdns://AQ' }
      d = { url = 'udp://127.0.0.1', ca_file = 'text.pem' }
      e = { url = 'https://127.0.0.1/q', ca_file = 'text.pem' }
      f = { url = 'https://127.0.0.1/q', ca_file = 'cut.pem' }
      g = { url = 'tls://127.0.0.1' }
      G = { url = 'udp://127.0.0.1' }
      h = { stamp = '${relayStamp({ port: 1 })}' }
      [sources.s]
      cache_file = 'absent.md'
      minisign_key = 'RW'`;
    const { errors } = load(toml, { "text.pem": "hello", "cut.pem": rootCertificates[0].slice(0, 300) });
    expect(errors).toEqual(
      containing(
        "static.a: needs a stamp or a url",
        "static.b: has both",
        "static.c.stamp: the stamp is cut short",
        "static.d.ca_file: this server does not use TLS",
        "it must be PEM",
        "static.f.ca_file: certificate 1",
        "static.G: differs from static.g",
        "sources.s.minisign_key: expected",
        "sources.s.cache_file: cannot use",
        "static.g: DNS over TLS is not supported",
        "static.h: a DNSCrypt relay is not supported",
      ),
    );
  });
});

test.each([
  ["", "add a [static] entry"],
  [`server_names = ['absent']${source()}`, "none of these names"],
  [`dnscrypt_servers = false\ndoh_servers = false${source()}`, "filters"],
])("ending with no server is an error (%#)", (toml, fix) => expect(load(toml).errors).toEqual(containing(fix)));
