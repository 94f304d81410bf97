import { describe, expect, test } from "bun:test";
import { X509Certificate } from "node:crypto";
import { rootCertificates } from "node:tls";
import { loadConfig } from "../../src/config/load.ts";
import { Problems } from "../../src/config/problems.ts";
import { loadServers } from "../../src/upstreams/catalog/servers.ts";
import { MAX_LIST_BYTES } from "../../src/upstreams/catalog/source.ts";
import { issueCertificate } from "../support/certificates.ts";
import { scratchFolder } from "../support/harness.ts";
import { dnscryptStamp, dohStamp, dotStamp, odohTargetStamp, plainStamp, relayStamp } from "../support/stamps.ts";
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
    ["", "crypt doh unsigned dot"],
    ["ipv6_servers = true", "crypt doh six unsigned dot"],
    ["ipv6_servers = true\nipv4_servers = false", "six"],
    ["ipv4_servers = false", "crypt doh six unsigned dot"],
    ["dnscrypt_servers = false", "doh dot"],
    ["doh_servers = false", "crypt unsigned dot"],
    ["require_dnssec = true", "crypt doh dot"],
    ["require_nolog = false", "crypt doh unsigned logs dot"],
    ["require_nofilter = false", "crypt doh unsigned filters dot"],
    ["disabled_server_names = ['DOH']", "crypt unsigned dot"],
    ["server_names = ['logs', ' Crypt', 'logs']", "logs crypt"],
    ["bootstrap_resolvers = ['127.0.0.1:1']", "crypt doh unsigned nameonly dot"],
    ["fallback_resolvers = ['127.0.0.1:1']", "crypt doh unsigned nameonly dot"],
    ["ignore_system_dns = false", "crypt doh unsigned nameonly dot"],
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
    expect(names).toBe("DOH crypt unsigned dot");
    expect(servers[0]).toMatchObject({
      validates: false,
      target: { protocol: "udp", endpoint: { host: "::1", port: 9 } },
    });
    expect(servers[1].validates).toBe(true);
    expect(load(`static.doh.stamp = 'sdns://'${source()}`).names).toBe("crypt unsigned dot");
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
      g = { url = 'tcp://127.0.0.1' }
      G = { url = 'udp://127.0.0.1' }
      h = { stamp = '${odohTargetStamp({ host: "dns.test" })}' }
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
        "static.h: Oblivious DoH is not supported",
      ),
    );
  });
});

test.each([
  ["", "add a [static] entry"],
  [`server_names = ['absent']${source()}`, "none of these names"],
  [`dnscrypt_servers = false\ndoh_servers = false\ndisabled_server_names = ['dot']${source()}`, "filters"],
])("ending with no server is an error (%#)", (toml, fix) => expect(load(toml).errors).toEqual(containing(fix)));

describe("a server by name", () => {
  test("ignores the filters, and is always the same object", () => {
    const { named, servers } = load(`server_names = ['crypt']\ndisabled_server_names = ['six']${source()}`);
    expect(named(" CRYPT")).toBe(servers[0]);
    expect(named("six")).toBe(named("Six"));
    expect(named("six").target.endpoint.host).toBe("::1");
  });

  test.each([
    ["crpyt", "did you mean 'crypt'"],
    ["relay", "a DNSCrypt relay"],
    ["nameonly", "bootstrap_resolvers"],
  ])("%s is refused", (name, cause) => expect(() => load(source()).named(name)).toThrow(cause));

  test("takes its route, and is left out if it cannot", () => {
    const { named, names, warnings } = load(
      `anonymized_dns.routes = [{ server_name = '*', via = ['relay'] }]${source()}`,
    );
    expect(names).toBe("crypt unsigned");
    expect(warnings).toContainEqual(expect.stringMatching(/skipped 2 .* only DNSCrypt can be relayed/));
    expect(named("logs").target.relays).toHaveLength(1);
    expect(() => named("doh")).toThrow("only DNSCrypt can be relayed");
  });
});

describe("proxies", () => {
  test.each(["proxy = 'socks5://a%40:b:c@localhost:9'", "http_proxy = 'HTTP://a%40:b:c@127.0.0.1:9/'"])(
    "%s carries every server",
    (line) => {
      const { servers, names, errors } = load(`${line}\nhttp3 = true\nstatic.t.url = 'tcp://127.0.0.1:1'${source()}`);
      expect([names, errors]).toEqual(["t crypt doh unsigned nameonly dot", []]);
      for (const { target } of servers) {
        expect(target.proxy).toMatchObject({
          endpoint: { host: "127.0.0.1", port: 9 },
          login: { user: "a@", password: "b:c" },
        });
        expect(target.http3).toBeUndefined();
      }
      for (const url of ["udp://127.0.0.1:1", "quic://127.0.0.1:1", "h3://127.0.0.1:1/q"]) {
        expect(load(`${line}\nstatic.a.url = '${url}'`).errors).toEqual(containing("static.a: it needs UDP"));
      }
    },
  );

  test.each([
    "http://u:secret@127.0.0.1",
    "u:secret@127.0.0.1:9",
    "socks5://u:secret%@127.0.0.1",
    `socks5://u:${"secret".repeat(50)}@127.0.0.1`,
  ])("a bad one is an error that hides its password (%#)", (url) => {
    const { errors } = load(`proxy = '${url}'${source()}`);
    expect(errors).toEqual(containing(": proxy: "));
    expect(errors[0]).not.toContain("secret");
  });
});

describe("TLS settings", () => {
  const doh = "\nstatic.a.url = 'https://127.0.0.1:1/q'";
  const [one, two] = ["one", "two"].map((name) => issueCertificate(name));
  const files = {
    "1.pem": one.cert,
    "1.key": `\ufeff${one.key.replaceAll("\n", "\r\n")}`,
    "2.pem": two.cert + two.key,
  };
  const creds = (...entries) => `doh_client_x509_auth.creds = [${entries.map((entry) => `{ ${entry} }`).join()}]${doh}`;

  test.each([
    ["", undefined, []],
    ["http3 = true", "offered", []],
    ["http3 = true\nhttp3_probe = true", "first", []],
    ["http3_probe = true", undefined, ["without http3"]],
    ["http3 = true\ntls_prefer_rsa = true", undefined, ["stay on HTTP/2"]],
    ["keepalive = 30", undefined, []],
    ["keepalive = 45", undefined, ["keepalive: does not apply"]],
    ["tls_prefer_rsa = true\nstatic.q.url = 'quic://127.0.0.1:1'", undefined, ["over QUIC, such as 'q'"]],
  ])("%j", (settings, http3, warned) => {
    const { named, warnings } = load(settings + doh);
    expect([named("a").target.http3, warnings]).toEqual([http3, containing(...warned)]);
  });

  test("a server's own credentials win over '*', and root_ca adds to the roots", () => {
    const toml = creds(
      "client_cert = '2.pem', client_key = '2.pem'",
      "server_name = 'A', client_cert = '1.pem', client_key = '1.key', root_ca = '2.pem'",
    );
    const { named, errors } = load(`${toml}\nstatic.b.url = 'tls://127.0.0.1:1'`, files);
    expect(errors).toEqual([]);
    expect(named("a").target.identity).toEqual({ cert: one.cert, key: one.key });
    expect(named("a").target.ca).toStartWith(two.cert + rootCertificates[0]);
    expect(named("b").target).toMatchObject({ identity: { cert: two.cert }, ca: undefined });
  });

  test.each([
    ["client_cert = '1.pem', client_key = '2.pem'", "is not the key of"],
    ["client_cert = '1.pem', client_key = '1.pem'", "has no private key"],
    ["client_cert = '1.pem'", "needs both"],
    ["root_ca = 'absent.pem'", "does not exist"],
  ])("%s is an error", (entry, cause) => expect(load(creds(entry), files).errors).toEqual(containing(cause)));
});
