import { describe, expect, test } from "bun:test";
import { parseServerUrl } from "../../src/upstreams/catalog/url.ts";
import { testCertificates } from "../support/certificates.ts";
import { dnsdistDot, mockDot } from "../support/dot.ts";
import { lacks } from "../support/harness.ts";
import { dnsdistDoh } from "../support/mock-doh.ts";
import { mockUpstream } from "../support/mock-upstream.ts";
import { problemsIn, startResolver } from "../support/resolver.ts";

const files = { "ca.pem": testCertificates().ca };
const start = (keys) => startResolver(`timeout = 1000\n[static.s]\nca_file = 'ca.pem'\n${keys}`, [], { files });

test.each([
  ["tls://192.0.2.53@8853#dns.test", "192.0.2.53", 8853],
  ["tls://192.0.2.53#DNS.test", "192.0.2.53", 853],
  ["tls://192.0.2.53:8853#dns.test", "192.0.2.53", 8853],
  ["quic://2001:db8::53@8853#dns.test", "2001:db8::53", 8853],
  ["tls://[2001:db8::53]:8853#dns.test", "2001:db8::53", 8853],
])("%s", (url, address, port) => {
  expect(parseServerUrl(url)).toMatchObject({ address, endpoint: { host: "dns.test", port } });
});

test("the name is what the server is told", async () => {
  using server = await mockDot();
  await using resolver = await start(`url = 'tls://127.0.0.1@${server.port}#dns.test'`);
  expect((await resolver.ask("a.example")).rcode).toBe("NOERROR");
  expect(server.requests[0].sni).toBe("dns.test");
});

describe.skipIf(lacks("dnsdist"))("the name is verified, though the certificate has the address too", () => {
  test.each([
    ["tls://127.0.0.1:PORT", dnsdistDot],
    ["https://127.0.0.1:PORT/dns-query", dnsdistDoh],
  ])("%s", async (url, startPeer) => {
    using backend = await mockUpstream();
    await using peer = await startPeer(backend.port);
    const rcodes = [];
    for (const name of ["dns.test", "other.test"]) {
      await using resolver = await start(`url = '${url.replace("PORT", peer.port)}'\nserver_name = '${name}'`);
      rcodes.push((await resolver.ask("a.example")).rcode);
    }
    expect(rcodes).toEqual(["NOERROR", "SERVFAIL"]);
  });
});

test.each([
  ["url = 'udp://127.0.0.1:9'\nserver_name = 'dns.test'", "does not use TLS"],
  ["url = 'tls://dns.test'\nserver_name = 'dns.test'", "must be the IP address"],
  ["url = 'tls://127.0.0.1#a.test'\nserver_name = 'dns.test'", "remove that or server_name"],
  ["url = 'tls://127.0.0.1'\nserver_name = 'dns.test:853'", "a host name alone"],
  ["url = 'tls://127.0.0.1@99999#dns.test'", "port from 1 to 65535"],
  ["stamp = 'sdns://AAAAAAAAAAAACzEyNy4wLjAuMTo5'\nserver_name = 'dns.test'", "a stamp has its own"],
])("%j is refused", async (keys, message) => {
  expect(await problemsIn(`[static.s]\n${keys}`)).toContain(message);
});
