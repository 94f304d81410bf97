/** Reads the TLS server name out of a QUIC client's first packets, as anyone on the path can (RFC 9001 §5.2). */
import { createCipheriv, createDecipheriv, createHmac } from "node:crypto";
import dgram from "node:dgram";

const INITIAL_SALT = Buffer.from("38762cf7f55934b34d179ae6a4c80cadccbb7f0a", "hex");
const CRYPTO_FRAME = 6;
const SERVER_NAME = 0;

const hmac = (key, data) => createHmac("sha256", key).update(data).digest();
const expand = (secret, label, length) =>
  hmac(secret, Buffer.from([0, length, 6 + label.length, ...Buffer.from(`tls13 ${label}`), 0, 1])).subarray(0, length);

function reader(bytes) {
  const self = {
    at: 0,
    take: (length) => bytes.subarray(self.at, (self.at += length)),
    counted: (size) => self.take(self.take(size).readUIntBE(0, size)),
    varint: () =>
      self.take(1 << (bytes[self.at] >> 6)).reduce((sum, byte, at) => sum * 256 + (at ? byte : byte & 63), 0),
    more: () => self.at < bytes.length,
  };
  return self;
}

function decrypt(packet) {
  const header = reader(packet);
  header.take(5);
  const secret = expand(hmac(INITIAL_SALT, header.counted(1)), "client in", 32);
  header.counted(1);
  header.take(header.varint());
  const end = header.varint() + header.at;
  const sample = packet.subarray(header.at + 4, header.at + 20);
  const mask = createCipheriv("aes-128-ecb", expand(secret, "quic hp", 16), null).update(sample);
  const number = header.take(((packet[0] ^ mask[0]) & 3) + 1);
  const nonce = expand(secret, "quic iv", 12);
  number.forEach((byte, at) => (nonce[12 - number.length + at] ^= byte ^ mask[1 + at]));
  return createDecipheriv("aes-128-gcm", expand(secret, "quic key", 16), nonce).update(
    packet.subarray(header.at, end - 16),
  );
}

function serverNameIn(clientHello) {
  const hello = reader(clientHello);
  hello.take(38);
  for (const size of [1, 2, 1]) hello.counted(size);
  for (const extensions = reader(hello.counted(2)); extensions.more();) {
    const [type, data] = [extensions.take(2).readUint16BE(), extensions.counted(2)];
    if (type === SERVER_NAME) return data.toString("latin1", 5);
  }
  return undefined;
}

/** A port that answers nothing. `serverName` resolves to what the first client asks for, if anything. */
export async function quicHello(host = "127.0.0.1") {
  const { promise: serverName, resolve } = Promise.withResolvers();
  const hello = Buffer.alloc(8192);
  const seen = new Set();
  const socket = dgram.createSocket(host.includes(":") ? "udp6" : "udp4").on("message", (packet) => {
    for (const frames = reader(decrypt(packet)); frames.more();) {
      if (frames.varint() !== CRYPTO_FRAME) continue;
      const offset = frames.varint();
      frames.take(frames.varint()).forEach((byte, at) => (seen.add(offset + at), (hello[offset + at] = byte)));
    }
    if (seen.size === 4 + hello.readUIntBE(1, 3)) resolve(serverNameIn(hello));
  });
  await new Promise((done) => socket.bind(0, host, done));
  return { port: socket.address().port, serverName, [Symbol.dispose]: () => void socket.close() };
}
