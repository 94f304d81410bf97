/** A UDP relay on loopback that can lose every packet, with no ICMP error to tell of it. */
import dgram from "node:dgram";
import { freePort } from "./harness.ts";

/** While `dark` is set, nothing passes in either direction. */
export async function udpRelay(targetPort) {
  const open = () => dgram.createSocket("udp4").on("error", () => {});
  const front = open();
  const links = new Map();
  const pass = (socket, packet, port) => relay.dark || socket.send(packet, port, "127.0.0.1");
  front.on("message", (packet, { port }) => {
    if (!links.has(port)) {
      const link = open().on("message", (reply) => pass(front, reply, port));
      links.set(port, link.bind(0, "127.0.0.1"));
    }
    pass(links.get(port), packet, targetPort);
  });
  const close = () => {
    relay.dark = true;
    for (const socket of [front, ...links.values()]) socket.close();
  };
  const relay = { port: await freePort(), dark: false, [Symbol.dispose]: close };
  await new Promise((done) => front.bind(relay.port, "127.0.0.1", done));
  return relay;
}
