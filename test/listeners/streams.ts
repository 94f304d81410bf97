/** A resolver with a DoT listener, and clients that keep their connection. */
import { expect } from "bun:test";
import net from "node:net";
import tls from "node:tls";
import { addressToBytes, parseAddress } from "../../src/wire/address.ts";
import { testCertificates } from "../support/certificates.ts";
import { decode, framed, query, readFrames } from "../support/dns.ts";
import { eventually, freePort } from "../support/harness.ts";
import { resolverWith } from "../support/resolver.ts";

/** A PROXY v2 header for `client`, whose destination and ports are zero. */
export function proxyHeader(client, { command = 0x21, tlvs = new Uint8Array(0) } = {}) {
  const ipv6 = client.includes(":");
  const source = addressToBytes(parseAddress(client)).subarray(ipv6 ? 0 : 12);
  const body = Buffer.concat([source, Buffer.alloc(source.length + 4), tlvs]);
  return Buffer.concat([
    Buffer.from("0d0a0d0a000d0a515549540a", "hex"),
    Buffer.of(command, ipv6 ? 0x21 : 0x11),
    framed(body),
  ]);
}

/** Returns once it is connected or refused. `secure` holds TLS options, and `header` is sent before anything else. */
export async function connect(port, { from = undefined, header = undefined, secure = undefined } = {}) {
  const until = (socket, event) =>
    new Promise((resolve) => socket.on(event, resolve).on("error", resolve).on("close", resolve));
  let socket = net.connect({ port, host: "127.0.0.1", localAddress: from, noDelay: true });
  await until(socket, "connect");
  if (header) await new Promise((resolve) => socket.write(header, resolve));
  if (secure && !socket.destroyed) {
    socket = tls.connect({ socket, ca: testCertificates().ca, servername: "dns.test", ...secure });
    await until(socket, "secureConnect");
  }
  const replies = [];
  readFrames(socket, (reply) => replies.push(reply));
  const client = {
    socket,
    replies,
    send: (...messages) => socket.write(Buffer.concat(messages.map(framed))),
    received: (count) => eventually(() => expect(replies.length).toBe(count)),
    closed: () => eventually(() => expect(socket.closed).toBe(true)),
    async ask(name) {
      client.send(query(name));
      await client.received(replies.length + 1);
      return decode(replies.at(-1));
    },
    [Symbol.dispose]: () => socket.destroy(),
  };
  return client;
}

/** Its `connect` speaks `protocol`, which is "tcp" or "tls". */
export async function streamResolver(protocol, script = undefined, toml = "", files = {}) {
  const { cert, key, ca } = testCertificates();
  const tlsPort = await freePort();
  const dot = `[local_dot]\nlisten_addresses=['127.0.0.1:${tlsPort}']\ncert_file='cert.pem'\ncert_key_file='key.pem'`;
  const resolver = await resolverWith(script, `${toml}\n${dot}`, {
    files: { "cert.pem": cert, "key.pem": key, "ca.pem": ca, ...files },
  });
  const [port, defaults] = protocol === "tls" ? [tlsPort, { secure: {} }] : [resolver.port, {}];
  return { ...resolver, tlsPort, connect: (options = {}) => connect(port, { ...defaults, ...options }) };
}
