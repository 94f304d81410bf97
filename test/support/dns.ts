/** A DNS client for tests. It reads and writes with dns-packet, as a second opinion on the wire module. */
import dgram from "node:dgram";
import net from "node:net";
import packet from "dns-packet";
import tls from "node:tls";

export const RD = packet.RECURSION_DESIRED;
export const AD = packet.AUTHENTIC_DATA;
export const CD = packet.CHECKING_DISABLED;
export const TC = packet.TRUNCATED_RESPONSE;

let nextId = 1;

/** `edns: false` leaves out the OPT record; an object overrides its fields. */
export function query(name, type = "A", { flags = RD, edns = {}, dnssecOk = false, ...rest } = {}) {
  const opt = { type: "OPT", name: ".", udpPayloadSize: 1232, flags: dnssecOk ? packet.DNSSEC_OK : 0, ...edns };
  return packet.encode({
    type: "query",
    id: nextId++ & 0xffff,
    flags,
    questions: [{ name, type, class: rest.class }],
    additionals: edns ? [opt] : [],
  });
}

/** The decoded reply, with its `bytes`, its `opt` record, its answers' `data` and its extended `error`. */
export function decode(bytes) {
  const message = packet.decode(Buffer.from(bytes));
  const opt = message.additionals.find((record) => record.type === "OPT");
  const error = opt?.options.find((option) => option.code === 15)?.data;
  return {
    ...message,
    bytes: Buffer.from(bytes),
    opt,
    data: message.answers.map((record) => record.data),
    error: error && { code: error.readUInt16BE(0), text: error.toString("utf8", 2) },
  };
}

export function framed(message) {
  return Buffer.concat([Buffer.of(message.length >> 8, message.length & 0xff), message]);
}

/** Calls `onMessage` with each length-prefixed message that arrives on a stream. */
export function readFrames(stream, onMessage) {
  let pending = Buffer.alloc(0);
  stream.on("data", (chunk) => {
    pending = Buffer.concat([pending, chunk]);
    while (pending.length >= 2 && pending.length >= 2 + pending.readUInt16BE(0)) {
      const end = 2 + pending.readUInt16BE(0);
      onMessage(pending.subarray(2, end));
      pending = pending.subarray(end);
    }
  });
}

/** A UDP socket that calls `onConnected`. `within(make)` can have it made in another network namespace. */
export function connectUdp(port, options, onConnected) {
  const { host = "127.0.0.1", from, within = (make) => make() } = options;
  // With nothing to look up, the descriptor is made before `bind` returns.
  const lookup = (address, family, found) => found(null, address, family);
  const socket = dgram.createSocket({ type: host.includes(":") ? "udp6" : "udp4", recvBufferSize: 1 << 22, lookup });
  within(() => socket.bind(0, from, () => process.nextTick(() => socket.connect(port, host, onConnected))));
  return socket;
}

/** The reply's bytes, or `undefined` after `wait` milliseconds of silence. */
export async function sendUdp(port, message, { wait = 8000, ...options } = {}) {
  const socket = connectUdp(port, options, () => socket.send(message));
  const { promise, resolve, reject } = Promise.withResolvers();
  const timer = setTimeout(resolve, wait);
  socket.on("message", resolve).on("error", reject);
  return promise.finally(() => {
    clearTimeout(timer);
    socket.close();
  });
}

/** The reply's bytes, or `undefined` if the connection closes or stays silent. With `ca`, it is over TLS. */
export async function sendTcp(port, message, options = {}) {
  const { host = "127.0.0.1", from, wait = 8000, ca, servername } = options;
  const to = { port, host, localAddress: from, ca, servername };
  const socket = (ca ? tls : net).connect(to, () => socket.write(framed(message)));
  const { promise, resolve, reject } = Promise.withResolvers();
  const timer = setTimeout(resolve, wait);
  readFrames(socket, resolve);
  socket.on("error", reject).on("close", () => resolve(undefined));
  return promise.finally(() => {
    clearTimeout(timer);
    socket.destroy();
  });
}

/** Asks and decodes. The options are those of `query` and `sendUdp`, and `tcp`. */
export async function ask(port, name, type = "A", options = {}) {
  const reply = await (options.tcp ? sendTcp : sendUdp)(port, query(name, type, options), options);
  if (!reply) throw new Error(`no reply for ${name} ${type}`);
  return decode(reply);
}

/** Sends all the messages at once from one socket, and collects replies until it has `expected` of them. */
export async function burst(port, messages, expected = messages.length, options = {}) {
  const socket = connectUdp(port, options, () => messages.forEach((message) => socket.send(message)));
  const replies = [];
  const { promise, resolve } = Promise.withResolvers();
  const timer = setTimeout(resolve, 8000);
  socket.on("message", (reply) => replies.push(reply) === expected && resolve());
  await promise;
  clearTimeout(timer);
  socket.close();
  return replies;
}

export const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
