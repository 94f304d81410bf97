import { describe, expect, test } from "bun:test";
import { issueCertificate, testCertificates } from "../support/certificates.ts";
import { framed, query } from "../support/dns.ts";
import { eventually, lacks, run } from "../support/harness.ts";
import { gated } from "../support/mock-upstream.ts";
import { connect, streamResolver } from "./streams.ts";

describe.skipIf(lacks("kdig"))("kdig", () => {
  test("gets a miss and a hit over one verified connection", async () => {
    await using resolver = await streamResolver("tls");
    const tls = [`+tls-ca=${resolver.folder.path("ca.pem")}`, "+tls-hostname=dns.test", "+keepopen", "+short"];
    const { stdout } = await run(["kdig", "@127.0.0.1", "-p", `${resolver.tlsPort}`, ...tls, "a.test", "a.test"]);
    expect(stdout.trim().split(/\s+/)).toEqual(["192.0.2.1", "192.0.2.1"]);
    expect(resolver.upstream.requests).toHaveLength(1);
  });
});

test.each(["TLSv1.2", "TLSv1.3"])("%s negotiates ALPN and resumes sessions", async (maxVersion) => {
  await using resolver = await streamResolver("tls");
  using first = await resolver.connect({ secure: { maxVersion, ALPNProtocols: ["h2", "dot"] } });
  expect((await first.ask("a.test")).rcode).toBe("NOERROR");
  expect([first.socket.getProtocol(), first.socket.alpnProtocol]).toEqual([maxVersion, "dot"]);
  using second = await resolver.connect({ secure: { maxVersion, session: first.socket.getSession() } });
  expect((await second.ask("a.test")).rcode).toBe("NOERROR");
  expect(second.socket.isSessionReused()).toBe(true);
});

test("a renewed certificate is served while older connections and their queries go on", async () => {
  const script = gated();
  await using resolver = await streamResolver("tls", script);
  using older = await resolver.connect();
  older.send(query("slow.test"));
  await eventually(() => expect(resolver.upstream.requests).toHaveLength(1));
  const renewed = issueCertificate("Renewed", { issuer: testCertificates().issuer, names: "DNS:dns.test" });
  resolver.folder.write("cert.pem", renewed.cert);
  resolver.folder.write("key.pem", renewed.key);
  await resolver.service.reload();
  await eventually(async () => {
    using newer = await resolver.connect();
    expect(newer.socket.getPeerCertificate().subject.CN).toBe("Renewed");
  });
  script.open();
  await older.received(1);
  expect((await older.ask("a.test")).rcode).toBe("NOERROR");
});

const HALF_A_HELLO = Buffer.of(0x16, 3, 1, 2, 0, 1);

test("a handshake that stalls or never starts is closed in time", async () => {
  await using resolver = await streamResolver("tls");
  using silent = await connect(resolver.tlsPort);
  using stalled = await connect(resolver.tlsPort, { header: HALF_A_HELLO });
  using witness = await resolver.connect();
  await witness.ask("a.test");
  resolver.clock.advance(11);
  await Promise.all([silent.closed(), stalled.closed()]);
});

test("handshakes count against the limit", async () => {
  await using resolver = await streamResolver("tls", undefined, "max_clients = 1");
  using stalled = await connect(resolver.tlsPort, { header: HALF_A_HELLO });
  using client = await resolver.connect();
  await stalled.closed();
  expect((await client.ask("a.test")).rcode).toBe("NOERROR");
});

test("failed and abandoned handshakes are closed, and free their room", async () => {
  await using resolver = await streamResolver("tls", undefined, "max_clients = 2");
  using client = await resolver.connect();
  for (const header of [framed(query("a.test")), Buffer.from("GET / HTTP/1.1\r\n\r\n"), HALF_A_HELLO]) {
    using stranger = await connect(resolver.tlsPort, { header });
    if (header === HALF_A_HELLO) stranger.socket.end();
    await stranger.closed();
  }
  expect((await client.ask("a.test")).rcode).toBe("NOERROR");
});
