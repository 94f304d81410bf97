import { describe, expect, test } from "bun:test";
import * as fc from "fast-check";
import { parseSourceList } from "../../src/upstreams/catalog/source.ts";
import { parseStamp } from "../../src/upstreams/catalog/stamp.ts";
import { parseServerUrl } from "../../src/upstreams/catalog/url.ts";
import * as stamps from "../support/stamps.ts";

const SEEDED = { seed: 1, numRuns: 300 };
const bytes32 = fc.uint8Array({ minLength: 32, maxLength: 32 });
const ip = fc.oneof(fc.ipV4(), fc.ipV6());
const port = fc.integer({ min: 1, max: 65_535 });
const bracket = (host) => (host.includes(":") ? `[${host}]` : host);
const bytesOf = (stamp) => Buffer.from(stamp.slice(7), "base64url");
const stampOf = (bytes) => `sdns://${Buffer.from(bytes).toString("base64url")}`;
const dnscrypt = (fields) =>
  stamps.dnscryptStamp({ port: 1, providerName: "p.test", providerKey: new Uint8Array(32), ...fields });

/** A parser may refuse, but only in its own words: a `TypeError` or a `RangeError` is a crash. */
function expectNoCrash(parse) {
  try {
    parse();
  } catch (error) {
    expect(error.name).toBe("Error");
  }
}

describe("stamps", () => {
  test("published stamps", () => {
    expect(parseStamp("sdns://AgcAAAAAAAAABzEuMC4wLjEAEmRucy5jbG91ZGZsYXJlLmNvbQovZG5zLXF1ZXJ5").route).toEqual({
      protocol: "https",
      endpoint: { host: "dns.cloudflare.com", port: 443 },
      address: "1.0.0.1",
      pins: [],
      path: "/dns-query",
    });
    const { route } = parseStamp(
      "sdns://AQcAAAAAAAAADTkuOS45LjEwOjg0NDMgZ8hHuMh1jNEgJFVDvnVnRt803x2EwAuMRwNo34Idhj4ZMi5kbnNjcnlwdC1jZXJ0LnF1YWQ5Lm5ldA",
    );
    expect(route).toMatchObject({
      endpoint: { host: "9.9.9.10", port: 8443 },
      providerName: "2.dnscrypt-cert.quad9.net",
    });
    expect(route.providerKey.toHex()).toMatch(/^67c847b8.{48}821d863e$/);
    expect(parseStamp(" SDNS:gRMxMDIuMjA5LjIxLjE3Njo4NDQz\r\n").route).toEqual({
      protocol: "dnscrypt-relay",
      endpoint: { host: "102.209.21.176", port: 8443 },
    });
  });

  test.each([
    ["udp", 53, stamps.plainStamp({ address: "[::1]" })],
    ["dnscrypt", 443, dnscrypt({ address: "127.0.0.1" })],
    ["https", 443, stamps.dohStamp({ host: "dns.test" })],
    ["tls", 853, stamps.dotStamp({ host: "dns.test" })],
    ["quic", 853, stamps.doqStamp({ host: "dns.test", bootstrap: ["127.0.0.1"] })],
    ["odoh", 443, stamps.odohTargetStamp({ host: "dns.test" })],
    ["dnscrypt-relay", 443, stamps.relayStamp({ address: "127.0.0.1" })],
    ["odoh-relay", 443, stamps.odohRelayStamp({ host: "dns.test" })],
  ])("%s defaults to port %d, and survives any damaged byte", async (protocol, port, stamp) => {
    expect(parseStamp(stamp).route).toMatchObject({ protocol, endpoint: { port } });
    const damaged = fc.property(fc.nat(bytesOf(stamp).length - 1), fc.nat(255), (at, byte) =>
      expectNoCrash(() => parseStamp(stampOf(bytesOf(stamp).with(at, byte)))),
    );
    await fc.assert(damaged, SEEDED);
  });

  test("DNSCrypt fields come back, and every shortened stamp is refused", async () => {
    const property = fc.property(ip, port, bytes32, fc.nat(255), fc.nat(), (host, port, providerKey, props, cut) => {
      const stamp = dnscrypt({ address: `${bracket(host)}:${port}`, providerKey, props });
      expect(parseStamp(stamp)).toEqual({
        route: { protocol: "dnscrypt", endpoint: { host, port }, providerKey, providerName: "p.test" },
        claims: { dnssec: !!(props & 1), noLog: !!(props & 2), noFilter: !!(props & 4) },
        hexKey: false,
      });
      expect(() => parseStamp(stampOf(bytesOf(stamp).subarray(0, cut % bytesOf(stamp).length)))).toThrow("cut short");
    });
    await fc.assert(property, SEEDED);
  });

  test("DoH fields come back", async () => {
    const property = fc.property(ip, port, fc.array(bytes32, { maxLength: 4 }), (address, port, hashes) => {
      const stamp = stamps.dohStamp({
        address: bracket(address),
        host: `dns.test:${port}`,
        hashes,
        bootstrap: ["a", "b"],
      });
      const endpoint = { host: "dns.test", port };
      expect(parseStamp(stamp).route).toEqual({
        protocol: "https",
        endpoint,
        address,
        pins: hashes,
        path: "/dns-query",
      });
    });
    await fc.assert(property, SEEDED);
  });

  test.each([
    ["127.0.0.1:8443", "dns.test", "127.0.0.1", 8443],
    ["127.0.0.1:8443", "dns.test:444", "127.0.0.1", 444],
    [":8443", "dns.test", undefined, 8443],
    ["", "[::1]:444", "::1", 444],
  ])("address %j with host %j", (written, host, address, port) => {
    const { route } = parseStamp(stamps.dohStamp({ address: written, host }));
    expect([route.address, route.endpoint.port]).toEqual([address, port]);
  });

  test("a provider key in hexadecimal", () => {
    const { route, hexKey } = parseStamp(dnscrypt({ providerKey: Array(16).fill("ABcd").join(":") }));
    expect([route.providerKey.toHex(), hexKey]).toEqual(["abcd".repeat(16), true]);
  });

  test.each([
    ["starts with sdns://", "https://dns.test/"],
    ["base64url", `${dnscrypt()}=`],
    ["base64url", `${stamps.relayStamp({ port: 1 })}/${dnscrypt().slice(7)}!`],
    ["unknown protocol", stampOf([6])],
    ["stray bytes", stampOf([...bytesOf(dnscrypt()), 0])],
    ["over 4096", stampOf(new Uint8Array(4000))],
    ["31 bytes", dnscrypt({ providerKey: new Uint8Array(31) })],
    ["not a domain name", dnscrypt({ providerName: "" })],
    ["not an IP address", dnscrypt({ address: "dns.test" })],
    ["1 to 65535", dnscrypt({ port: 0 })],
    ["1 to 65535", stamps.dohStamp({ address: ":70000", host: "dns.test" })],
    ["20 bytes", stamps.dohStamp({ host: "dns.test", hashes: [new Uint8Array(20)] })],
    ["not a host name", stamps.dohStamp({ host: "a@dns.test" })],
    ["expected a path", stamps.dohStamp({ host: "dns.test", path: "/a\r\nb" })],
  ])("refused: %s", (cause, stamp) => expect(() => parseStamp(stamp)).toThrow(cause));
});

describe("URLs", () => {
  test("any address and port, in any letter case", async () => {
    const property = fc.property(fc.mixedCase(fc.constantFrom("udp", "tcp")), ip, port, (scheme, host, port) => {
      const protocol = scheme.toLowerCase();
      expect(parseServerUrl(` ${scheme}://${bracket(host)}:${port} `)).toEqual({ protocol, endpoint: { host, port } });
      expect(parseServerUrl(`${scheme}://${bracket(host)}/`).endpoint).toEqual({ host, port: 53 });
    });
    await fc.assert(property, SEEDED);
  });

  test("HTTPS keeps the path's case and its query", () => {
    const endpoint = { host: "dns.test", port: 443 };
    expect(parseServerUrl("HTTPS://DNS.test/Q?a=b")).toEqual({ protocol: "https", endpoint, pins: [], path: "/Q?a=b" });
    expect(parseServerUrl("https://[::1]:8443/q")).toMatchObject({ address: "::1", endpoint: { port: 8443 } });
  });

  test.each([
    ["127.0.0.1:53", "expected udp://"],
    ["http://dns.test/q", "expected udp://"],
    ["udp://127.1", "not a host name or an IP address"],
    ["udp://::1:53", "[brackets]"],
    ["tcp://127.0.0.1:65536", "1 to 65535"],
    ["tcp://127.0.0.1/q", "takes no path"],
    ["https://dns.test", "/dns-query"],
    ["https://dns.test/q{?dns}", "/dns-query"],
    ["https://127.1/q", "not a host name"],
    ["https://me:secret@dns.test/q", "password"],
    ["sdns://AA", "this is a stamp"],
  ])("%s is refused", (url, cause) => expect(() => parseServerUrl(url)).toThrow(cause));

  test("no text crashes the parser", async () => {
    const scheme = fc.constantFrom("", "udp://", "https://", "tls://");
    const property = fc.property(scheme, fc.string(), (start, rest) =>
      expectNoCrash(() => parseServerUrl(start + rest)),
    );
    await fc.assert(property, SEEDED);
  });
});

describe("source lists", () => {
  const stamp = dnscrypt();

  test("entries come back, whatever the line endings and spacing", async () => {
    const entry = fc.record({ name: fc.stringMatching(/^[a-z][\w.-]{0,20}$/), description: fc.lorem() });
    const property = fc.property(fc.array(entry), fc.constantFrom("\n", "\r\n", " \r\n\r\n\t"), (entries, gap) => {
      const lines = entries.flatMap(({ name, description }) => [`## ${name}`, description, "// note", stamp]);
      const list = parseSourceList(["# Title", stamp, ...lines].join(gap));
      expect(list).toMatchObject({ entries, faults: [] });
    });
    await fc.assert(property, SEEDED);
  });

  test("a bad entry is reported by line, and costs no other", () => {
    const lines = ["## bare", "##", stamp, "## a\u001b[2J", stamp, "## ok", "see ## this", "sdns://!", stamp];
    const { entries, faults } = parseSourceList(lines.join("\n"));
    expect(entries).toMatchObject([{ name: "ok", description: "see ## this", variants: [{ text: stamp }] }]);
    expect(faults.map((fault) => fault.split(":")[0])).toEqual(["line 1", "line 2", "line 4", "line 8"]);
  });

  test("every entry of any text has a name and a stamp", async () => {
    const line = fc.oneof(fc.string(), fc.constantFrom("## a", "##", stamp, "sdns:"));
    const property = fc.property(fc.array(line), (lines) =>
      parseSourceList(lines.join("\n")).entries.every(({ name, variants }) => name !== "" && variants.length > 0),
    );
    await fc.assert(property, SEEDED);
  });
});
