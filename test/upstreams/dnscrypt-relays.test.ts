import { describe, expect, test } from "bun:test";
import { Problems } from "../../src/config/problems.ts";
import { applyRoutes, checkRoutes } from "../../src/upstreams/catalog/relays.ts";
import { parseStamp } from "../../src/upstreams/catalog/stamp.ts";
import { relayHeader } from "../../src/upstreams/dnscrypt/path.ts";
import { client, sized } from "../support/dnscrypt-client.ts";
import { mockRelay } from "../support/dnscrypt-relay.ts";
import { dnsdistDnscrypt, mockDnscrypt } from "../support/dnscrypt.ts";
import { lacks } from "../support/harness.ts";
import { mockUpstream } from "../support/mock-upstream.ts";
import { mockProxy } from "../support/proxy.ts";
import { startResolver } from "../support/resolver.ts";
import { dnscryptStamp, plainStamp, relayStamp } from "../support/stamps.ts";

const ADDRESS = ["192.0.2.1"];

test("the relay header names the server", () => {
  expect(relayHeader({ host: "192.0.2.1", port: 443 }).toHex()).toBe(
    "ffffffffffffffff000000000000000000000000ffffc000020101bb",
  );
});

describe.skipIf(lacks("dnsdist"))("dnsdist", () => {
  test("answers small and large through a relay", async () => {
    using backend = await mockUpstream(sized);
    await using peer = await dnsdistDnscrypt(backend.port);
    using relay = await mockRelay();
    using socks = await mockProxy();
    for (const mode of [{ pqdnscrypt: true }, { force_tcp: true }, { proxy: socks.proxy }]) {
      using crypt = client(peer, { relays: [relay.endpoint], ...mode });
      for (const size of [10, 900, 1150]) expect((await crypt.ask(`${size}.test`)).data[0].length).toBe(size);
    }
  });
});

/** The stamp names `decoy`, and only the relays know the way to `mock`. So whatever reaches the decoy went around. */
async function network(count, settings = {}) {
  const [mock, decoy] = [await mockDnscrypt(sized), await mockDnscrypt()];
  decoy.certificates = mock.certificates;
  const reroute = (port) => (port === decoy.port ? mock.port : port);
  const relays = [];
  while (relays.length < count) relays.push(await mockRelay({ reroute }));
  const crypt = client({ ...mock, port: decoy.port }, { relays: relays.map(({ endpoint }) => endpoint), ...settings });
  const close = () => [crypt.transport, mock, decoy, ...relays].forEach((each) => each.close());
  return { mock, decoy, relays, crypt, direct: () => [...decoy.plaintext, ...decoy.requests], [Symbol.dispose]: close };
}

describe("relays", () => {
  test.each([
    [2, false],
    [2, true],
    [3, false],
    [3, true],
  ])("carry everything, with construction %d and force_tcp %p", async (version, force_tcp) => {
    using net = await network(1, { force_tcp, pqdnscrypt: true });
    net.mock.certificates.push(net.mock.issue({ version }));
    for (const size of [10, 900, 3500]) expect((await net.crypt.ask(`${size}.test`)).data[0].length).toBe(size);
    expect(net.mock.requests[0].certificate.version).toBe(version);
    expect(net.relays[0].packets.every(({ tcp }) => tcp)).toBe(force_tcp);
    expect(net.direct()).toEqual([]);
  });

  test("get only small packets for a server that loses fragments", async () => {
    using net = await network(1, { fragmentsBlocked: true, pqdnscrypt: true });
    net.mock.certificates.push(net.mock.issue({ version: 3 }));
    expect((await net.crypt.ask("1100.test")).data[0].length).toBe(1100);
    await expect(net.crypt.ask("2000.test")).rejects.toThrow("truncated");
    expect(Math.max(...net.relays[0].packets.map(({ size }) => size))).toBe(1252);
  });

  test.each(["silent", "gone"])("take over from one that is %s in time for the retry", async (fate) => {
    using net = await network(2);
    await net.crypt.ask();
    for (const relay of net.relays) relay.packets.length = 0;
    await net.crypt.ask();
    const used = net.relays.find(({ packets }) => packets.length > 0);
    if (fate === "gone") used.close();
    else used.drops = () => true;
    const lost = net.crypt.ask("a.test", 400).catch(() => "lost");
    net.crypt.clock.advance(0.2);
    expect((await net.crypt.ask()).data).toEqual(ADDRESS);
    expect(await lost).toBe("lost");
    const sent = used.packets.length;
    await net.crypt.ask();
    expect(used.packets.length).toBe(sent);
    expect(net.direct()).toEqual([]);
  });

  test("are tried in turn for the certificate", async () => {
    using net = await network(3);
    net.relays[0].drops = () => true;
    net.relays[1].close();
    expect((await net.crypt.ask()).data).toEqual(ADDRESS);
  });

  test.each([false, true])(
    "that fail are bypassed for the certificate alone, with direct_cert_fallback %p",
    async (direct_cert_fallback) => {
      using net = await network(2, { anonymized_dns: { direct_cert_fallback } });
      for (const relay of net.relays) relay.close();
      await expect(net.crypt.ask()).rejects.toThrow();
      expect(net.decoy.plaintext.length > 0).toBe(direct_cert_fallback);
      expect(net.crypt.warnings.join().includes("asked directly")).toBe(direct_cert_fallback);
      expect(net.decoy.requests).toEqual([]);
    },
  );
});

describe("a proxy", () => {
  test("carries everything, and nothing goes around it when it is gone", async () => {
    using mock = await mockDnscrypt();
    using socks = await mockProxy();
    using crypt = client(mock, { proxy: socks.proxy });
    await crypt.ask();
    expect(socks.targets).toEqual([`127.0.0.1:${mock.port}`, `127.0.0.1:${mock.port}`]);
    socks.close();
    await expect(crypt.ask()).rejects.toThrow();
    expect([...mock.plaintext, ...mock.requests].map(({ tcp }) => tcp)).toEqual([true, true]);
  });

  test.skipIf(lacks("dnsdist"))("is not left for UDP when TCP gives no certificate", async () => {
    using backend = await mockUpstream();
    await using peer = await dnsdistDnscrypt(backend.port);
    using socks = await mockProxy();
    using crypt = client(peer, { proxy: socks.proxy });
    await expect(crypt.ask()).rejects.toThrow("empty message");
  });
});

describe("routes", () => {
  const entry = (name, stamp) => [name, { name, origin: "static", variants: [parseStamp(stamp)] }];
  const catalog = new Map([
    entry("home", plainStamp({ port: 1 })),
    entry("near", relayStamp({ address: "127.0.0.1:2" })),
    entry("faraway", relayStamp({ address: "127.0.0.2:3" })),
  ]);
  function route(routes, flags = {}, target = {}) {
    const problems = new Problems("test.toml");
    const anonymized_dns = {
      routes: Object.entries(routes).map(([server_name, via]) => ({ server_name, via })),
      ...flags,
    };
    const config = { anonymized_dns, server_names: [] };
    const server = {
      name: "home",
      target: {
        protocol: "dnscrypt",
        endpoint: { host: "127.0.0.1", port: 1 },
        providerName: "2.dnscrypt-cert.home",
        ...target,
      },
    };
    checkRoutes(catalog, config, problems);
    const result = applyRoutes(server, catalog, config, problems);
    const ports = result.target?.relays?.map(({ port }) => port);
    return { ...result, ports, errors: problems.errors.join(), warnings: problems.warnings.join() };
  }

  test("take names, stamps and wildcards", () => {
    expect(route({ " HOME": ["Near", "near", relayStamp({ port: 9 })], "*": ["faraway"] }).ports).toEqual([2, 9]);
    expect(route({ "*": ["*"] })).toMatchObject({ ports: [3], errors: "", warnings: "" });
  });

  test.each([
    [["home"], {}],
    [["near"], { protocol: "https" }],
  ])("that cannot be honoured go direct only if allowed", (via, target) => {
    expect(route({ home: via }, {}, target).unusable).toContain("allow_direct");
    expect(route({ home: via }, { allow_direct: true }, target).warnings).toContain("asked directly");
    expect(route({ home: via }, { allow_direct: true, skip_incompatible: true }, target).unusable).toContain("skip_");
  });

  test("still relay a server that loses fragments, unless it is skipped", () => {
    expect(route({ home: ["near"] }, { allow_direct: true }, { fragmentsBlocked: true }).ports).toEqual([2]);
    expect(route({ home: ["near"] }, { skip_incompatible: true }, { fragmentsBlocked: true }).unusable).toBeString();
  });

  test("warn of a provider name whose certificate relays drop", () => {
    const named = (providerName, flags = {}, routes = { home: ["near"] }) => route(routes, flags, { providerName });
    for (const odd of ["home.example", "2.dnscrypt-certs.example", "x.2.dnscrypt-cert.example"])
      expect(named(odd)).toMatchObject({
        ports: [2],
        warnings: expect.stringContaining("provider name does not start"),
      });
    expect(named("home.example").warnings).toContain("set anonymized_dns.direct_cert_fallback = true");
    expect(named("home.example", { direct_cert_fallback: true }).warnings).toContain("this host's address");
    expect(named("2.DNSCrypt-Cert.example").warnings).toBe("");
    expect(named("home.example", {}, {}).warnings).toBe("");
  });

  test("have their mistakes named", () => {
    expect(route({ hone: ["near"] }).errors).toContain("did you mean 'home'?");
    expect(route({ home: ["farway"] }).warnings).toContain("did you mean 'faraway'?");
    expect(route({ home: [] }).errors).toContain("via is empty");
    expect(route({ home: ["near"], Home: ["near"] }).errors).toContain("two routes");
    expect(route({ home: [plainStamp({ port: 1 })] }).errors).toContain("not a DNSCrypt relay");
  });
});

test("a configured route takes a client's query through its relay, with post-quantum keys", async () => {
  using net = await network(1);
  net.mock.certificates.push(net.mock.issue({ version: 3 }));
  await using resolver = await startResolver(`
    anonymized_dns.routes = [{ server_name = 'home', via = ['hop'] }]
    static.home.stamp = '${dnscryptStamp({ ...net.mock, port: net.decoy.port })}'
    static.hop.stamp = '${relayStamp(net.relays[0])}'`);
  expect((await resolver.ask("a.test")).data).toEqual(ADDRESS);
  expect(net.mock.requests[0].certificate.version).toBe(3);
  expect(net.direct()).toEqual([]);
});
