/** No variable in the environment turns verification off. The tests of Redis and of downloads try the same. */
import { expect, test } from "bun:test";
import { issueCertificate, testCertificates } from "../support/certificates.ts";
import { mockDot } from "../support/dot.ts";
import { mockDoh } from "../support/mock-doh.ts";
import { mockDoh3, mockDoq } from "../support/mock-quic.ts";
import { mockProxy } from "../support/proxy.ts";
import { startBinary } from "../support/resolver.ts";

const files = { "right.pem": testCertificates().ca, "wrong.pem": issueCertificate("Other CA").cert };
const wrap = (command) => ["env", "NODE_TLS_REJECT_UNAUTHORIZED=0", ...command];

test.each([
  ["DoT", "tls", mockDot, false],
  ["DoH", "https", mockDoh, false],
  ["DoH through a proxy", "https", mockDoh, true],
  ["HTTP/3", "h3", mockDoh3, false],
  ["DoQ", "quic", mockDoq, false],
])("NODE_TLS_REJECT_UNAUTHORIZED=0 leaves %s verified", async (_, scheme, serve, proxied) => {
  using proxy = await mockProxy();
  using mock = await serve();
  const url = `${scheme}://127.0.0.1:${mock.port}${scheme.startsWith("h") ? "/dns-query" : ""}`;
  const top = `timeout = 2000\n${proxied ? `proxy = 'socks5://127.0.0.1:${proxy.port}'` : ""}`;
  const start = (ca) => startBinary(`${top}\n[static.a]\nurl = '${url}'\nca_file = '${ca}'`, [], { files, wrap });
  await using wrong = await start("wrong.pem");
  expect((await wrong.ask("example.com")).rcode).toBe("SERVFAIL");
  expect([...mock.requests, ...mock.probes]).toEqual([]);
  await using right = await start("right.pem");
  expect((await right.ask("example.com")).rcode).toBe("NOERROR");
});
