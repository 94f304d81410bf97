/** A DoQ client for tests. It trusts `testCertificates()` unless given a `ca`. */
import { SocketAddress } from "node:net";
import { loadQuic } from "../../src/upstreams/quic/load.ts";
import { testCertificates } from "./certificates.ts";
import { framed } from "./dns.ts";

/** The socket outlives its connection by this much, so that the server is told of the end. */
const FAREWELL_MS = 100;
const ignore = () => {};

/** `from` is the local address. The other options are those of `connect` in `node:quic`. */
export async function connectDoq(port, options = {}) {
  const { host = "127.0.0.1", from = host, ca = testCertificates().ca, servername = "dns.test", ...rest } = options;
  const { connect, QuicEndpoint } = loadQuic();
  const family = host.includes(":") ? "ipv6" : "ipv4";
  const endpoint = new QuicEndpoint({ address: new SocketAddress({ address: from, family }) });
  endpoint.closed.catch(ignore);
  const settings = { endpoint, alpn: "doq", servername, ca: Buffer.from(ca), verifyPeer: "auto", ...rest };
  const session = await connect(new SocketAddress({ address: host, family, port }), settings);
  const client = {
    session,
    /** The error that ended the connection, if any. */
    closed: session.closed.catch((error) => error),
    /** A stream that carries these bytes, and then FIN unless `fin` is false. */
    async open(bytes, { fin = true } = {}) {
      const stream = await session.createBidirectionalStream(fin ? { body: bytes } : {});
      stream.closed.catch(ignore);
      if (!fin) stream.writer.writeSync(bytes);
      return stream;
    },
    /** The reply's bytes. The ID is 0 on the wire, and the message's own in the reply. */
    async send(message) {
      const reply = await readDoq(await client.open(framed(Buffer.from(message).fill(0, 0, 2))));
      reply.set(message.subarray(0, 2));
      return reply;
    },
    [Symbol.dispose]() {
      session.destroy();
      setTimeout(() => endpoint.destroy(), FAREWELL_MS).unref();
    },
  };
  await session.opened.catch((error) => {
    client[Symbol.dispose]();
    throw error;
  });
  return client;
}

export async function readDoq(stream) {
  const frame = Buffer.concat((await Array.fromAsync(stream)).flat());
  if (frame.length < 4 || frame.readUint16BE(0) !== frame.length - 2) throw new Error("no whole reply came");
  if (frame.readUint16BE(2) !== 0) throw new Error("the reply's ID is not 0");
  return frame.subarray(2);
}

/** One query on a connection of its own. */
export async function sendDoq(port, message, options = {}) {
  using client = await connectDoq(port, options);
  return await client.send(message);
}
