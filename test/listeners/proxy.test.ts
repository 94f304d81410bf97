import { describe, expect, test } from "bun:test";
import * as fc from "fast-check";
import { MAX_PROXY_HEADER_BYTES, ProxyHeader, readProxyHeader } from "../../src/listeners/proxy-protocol.ts";
import { parseAddress } from "../../src/wire/address.ts";
import { ask, burst, decode, framed, query, sendUdp, times } from "../support/dns.ts";
import { freePort, lacks } from "../support/harness.ts";
import { startPeer } from "../support/peers.ts";
import { resolverWith } from "../support/resolver.ts";
import { proxyHeader, streamResolver } from "./streams.ts";

const INSIDER = "127.0.0.5";
/** The proxy itself is an outsider, so an answer shows that a header was believed. */
const TOML = `proxy_protocol_from = ['127.0.0.1']\nallowed_clients = ['${INSIDER}', 'fd01::5']`;
const LOCAL = proxyHeader(INSIDER, { command: 0x20 });
const MALFORMED = [proxyHeader(INSIDER, { command: 0x31 }), proxyHeader(INSIDER, { tlvs: Buffer.alloc(3000) })];

describe("the parser", () => {
  const client = fc.oneof(fc.ipV4(), fc.ipV6());

  test("reads any client, skips TLVs, and waits for the last byte", async () => {
    const property = fc.property(client, fc.uint8Array(), fc.uint8Array(), fc.nat(), (text, tlvs, rest, cut) => {
      const header = proxyHeader(text, { tlvs });
      const bytes = Buffer.concat([header, rest]);
      const address = new Int32Array(4);
      expect(readProxyHeader(bytes, cut % header.length, address)).toBe(ProxyHeader.Incomplete);
      expect(address).toEqual(new Int32Array(4));
      expect(readProxyHeader(bytes, bytes.length, address)).toBe(header.length);
      expect(address).toEqual(parseAddress(text));
    });
    await fc.assert(property, { seed: 1, numRuns: 300 });
  });

  test("stays within a damaged header, and takes no address from one that it refuses", async () => {
    const property = fc.property(client, fc.nat(15), fc.nat(255), fc.nat(60), (text, at, byte, cut) => {
      const bytes = proxyHeader(text).fill(byte, at, at + 1);
      const length = Math.min(cut, bytes.length);
      const [address, alone] = [new Int32Array(4), new Int32Array(4)];
      const result = readProxyHeader(bytes, length, address);
      expect(result).toBeLessThanOrEqual(Math.min(length, MAX_PROXY_HEADER_BYTES));
      expect([readProxyHeader(bytes.subarray(0, length), length, alone), alone]).toEqual([result, address]);
      if (result <= 0) expect(address).toEqual(new Int32Array(4));
    });
    await fc.assert(property, { seed: 1, numRuns: 2000 });
  });
});

describe.each(["udp_batching = true", "udp_batching = false"])("%s", (batching) => {
  test("each datagram is judged by its own header, and the reply goes to the proxy", async () => {
    await using resolver = await resolverWith(undefined, `${batching}\n${TOML}`);
    const kinds = [
      [proxyHeader(INSIDER), "NOERROR"],
      [proxyHeader("fd01::5", { tlvs: Buffer.of(0xe0, 0, 2, 1, 2) }), "NOERROR"],
      [proxyHeader("127.0.0.6"), "REFUSED"],
      [LOCAL, "REFUSED"],
      [Buffer.alloc(0), "REFUSED"],
      ...MALFORMED.map((header) => [header, undefined]),
    ];
    for (const _ of ["misses", "hits"]) {
      const cases = times(70, (n) => [query(`${n}.test`), ...kinds[n % kinds.length]]);
      const expected = cases
        .filter(([, , rcode]) => rcode)
        .map(([message, , rcode]) => [message.readUInt16BE(0), rcode]);
      const datagrams = cases.map(([message, header]) => Buffer.concat([header, message]));
      const replies = (await burst(resolver.port, datagrams, expected.length)).map(decode);
      expect(new Map(replies.map(({ id, rcode }) => [id, rcode]))).toEqual(new Map(expected));
    }
  });

  test("nobody else's header is believed", async () => {
    await using resolver = await resolverWith(undefined, `${batching}\n${TOML}`);
    await sendUdp(resolver.port, Buffer.concat([proxyHeader(INSIDER), query("a.test")]), {
      from: "127.0.0.2",
      wait: 100,
    });
    await resolver.ask("b.test", "A", { from: INSIDER });
    expect(resolver.upstream.requests.map(({ name }) => name)).toEqual(["b.test"]);
  });
});

describe.each(["tcp", "tls"])("%s", (protocol) => {
  test("a proxy's header is optional, and a bad one ends the connection", async () => {
    await using resolver = await streamResolver(protocol, undefined, TOML);
    for (const [header, rcode] of [
      [proxyHeader(INSIDER), "NOERROR"],
      [LOCAL, "REFUSED"],
      [undefined, "REFUSED"],
    ]) {
      using client = await resolver.connect({ header });
      expect((await client.ask("a.test")).rcode).toBe(rcode);
    }
    for (const header of MALFORMED) await (await resolver.connect({ header })).closed();
  });
});

test("a header may come in pieces, but not slowly, and not from a stranger", async () => {
  await using resolver = await streamResolver("tcp", undefined, TOML);
  const bytes = Buffer.concat([proxyHeader(INSIDER), framed(query("a.test"))]);
  using stalled = await resolver.connect({ header: bytes.subarray(0, 20) });
  using stranger = await resolver.connect({ header: bytes, from: "127.0.0.2" });
  using client = await resolver.connect();
  for (let at = 0; at < bytes.length; at += 5) {
    client.socket.write(bytes.subarray(at, at + 5));
    await resolver.ask("turn.test");
  }
  await client.received(1);
  expect(decode(client.replies[0]).rcode).toBe("NOERROR");
  resolver.clock.advance(11);
  await Promise.all([stalled.closed(), stranger.closed()]);
  expect(stranger.replies).toBeEmpty();
});

describe.skipIf(lacks("dnsdist"))("dnsdist in front", () => {
  test("passes its clients' addresses over UDP and TCP", async () => {
    await using resolver = await resolverWith(undefined, TOML);
    const port = await freePort();
    const config = `
      setSecurityPollSuffix("")
      setLocal("127.0.0.1:${port}")
      newServer({ address = "127.0.0.1:${resolver.port}", useProxyProtocol = true }):setUp()
      addAction(AllRule(), SetProxyProtocolValuesAction({ ["224"] = "a value to skip" }))`;
    const command = (folder) => ["dnsdist", "--supervised", "--disable-syslog", "-C", folder.path("dnsdist.conf")];
    await using _ = await startPeer(port, { "dnsdist.conf": config }, command);
    for (const tcp of [false, true]) {
      expect((await ask(port, `${tcp}.test`, "A", { tcp, from: INSIDER })).data).toEqual(["192.0.2.1"]);
      expect((await ask(port, `${tcp}.test`, "A", { tcp, from: "127.0.0.6" })).rcode).toBe("REFUSED");
    }
  });
});
