/** An Anonymized DNSCrypt relay that forwards only to loopback, and like a real one, only over UDP. */
import dgram from "node:dgram";
import net from "node:net";
import { framed, readFrames } from "./dns.ts";
import { freePort } from "./harness.ts";

const TO_LOOPBACK = Buffer.from("ffffffffffffffff0000" + "00000000000000000000ffff7f000001", "hex");

/** `packets` holds what it was sent. `drops(packet)` can be changed, and `reroute` maps one server port to another. */
export async function mockRelay({ reroute = (port) => port } = {}) {
  const port = await freePort();
  const closers = [];
  const forward = (bytes, tcp, respond) => {
    const inner = bytes.subarray(28);
    const packet = { tcp, size: inner.length };
    relay.packets.push(packet);
    if (!TO_LOOPBACK.equals(bytes.subarray(0, 26)) || relay.drops(packet)) return;
    const onward = dgram.createSocket("udp4").on("error", () => {});
    closers.push(() => onward.close());
    onward.on("message", (reply) => reply.length <= inner.length && respond(reply));
    onward.bind(0, "127.0.0.1", () => onward.send(inner, reroute(bytes.readUInt16BE(26)), "127.0.0.1"));
  };
  const udp = dgram.createSocket("udp4").on("error", () => {});
  udp.on("message", (bytes, peer) => forward(bytes, false, (reply) => udp.send(reply, peer.port, peer.address)));
  const tcp = net.createServer((socket) => {
    closers.push(() => socket.destroy());
    readFrames(
      socket.on("error", () => {}),
      (bytes) => forward(bytes, true, (reply) => socket.end(framed(reply))),
    );
  });
  closers.push(
    () => udp.close(),
    () => tcp.close(),
  );
  const close = () => closers.splice(0).forEach((closer) => closer());
  const endpoint = { host: "127.0.0.1", port };
  const relay = { port, endpoint, packets: [], drops: () => false, close, [Symbol.dispose]: close };
  await new Promise((done) => udp.bind(port, "127.0.0.1", done));
  await new Promise((done) => tcp.listen(port, "127.0.0.1", done));
  return relay;
}
