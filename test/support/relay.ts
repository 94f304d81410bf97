/** A TCP relay on loopback that can lose connections, as a NAT box that forgets them does. */
import net from "node:net";

/** `blackHole()` discards the bytes of every open connection without closing it. `dark` does so for new ones, and `targetPort` redirects them. */
export async function tcpRelay(targetPort) {
  const links = new Set();
  const server = net.createServer({ noDelay: true }, (client) => {
    const target = net.connect({ port: relay.targetPort, host: "127.0.0.1", noDelay: true });
    const link = { client, target, lost: relay.dark };
    links.add(link);
    relay.accepted++;
    client.on("data", (chunk) => link.lost || target.write(chunk));
    target.on("data", (chunk) => link.lost || client.write(chunk));
    client.on("error", () => {}).on("close", () => links.delete(link) && target.destroy());
    target.on("error", () => {}).on("close", () => link.lost || client.end());
  });
  await new Promise((done) => server.listen(0, "127.0.0.1", done));
  const cut = () => links.forEach(({ client }) => client.destroy());
  const close = () => {
    server.close();
    cut();
  };
  const relay = {
    port: server.address().port,
    targetPort,
    accepted: 0,
    dark: false,
    open: () => links.size,
    blackHole: () => links.forEach((link) => (link.lost = true)),
    cut,
    close,
    [Symbol.dispose]: close,
  };
  return relay;
}
