/** A SOCKS5 or HTTP CONNECT proxy that records where it is asked to go, and only ever connects to loopback. */
import net from "node:net";

/**
 * `targets` holds each `host:port` asked for. Whatever the host, the tunnel leads to that port on 127.0.0.1.
 * `url` is for the configuration, and `proxy` for a target. With `login`, `{ user, password }`, it demands that one.
 */
export async function mockProxy(protocol = "socks5", { login = undefined } = {}) {
  const sockets = new Set();
  const targets = [];
  const track = (socket) => {
    sockets.add(socket);
    return socket.on("error", () => {}).on("close", () => sockets.delete(socket));
  };
  const server = net.createServer(async (client) => {
    const next = () => new Promise((resolve) => client.once("data", resolve));
    const asked = await (protocol === "socks5" ? socks : http)(track(client), next, login);
    if (!asked) return;
    targets.push(`${asked.host}:${asked.port}`);
    const onward = track(net.connect(asked.port, "127.0.0.1"));
    onward.on("close", () => client.end()).once("error", () => client.end(asked.refused));
    onward.on("connect", () => {
      client.on("close", () => onward.destroy()).write(asked.granted);
      client.pipe(onward).pipe(client);
    });
  });
  await new Promise((done) => server.listen(0, "127.0.0.1", done));
  const { port } = server.address();
  const close = () => {
    server.close();
    for (const socket of sockets) socket.destroy();
  };
  const userinfo = login ? `${encodeURIComponent(login.user)}:${encodeURIComponent(login.password)}@` : "";
  const proxy = { protocol, endpoint: { host: "127.0.0.1", port }, login };
  return { port, url: `${protocol}://${userinfo}127.0.0.1:${port}`, proxy, targets, close, [Symbol.dispose]: close };
}

const socksReply = (status) => Buffer.of(5, status, 0, 1, 0, 0, 0, 0, 0, 0);
const counted = (text) => [Buffer.byteLength(text), ...Buffer.from(text)];

async function socks(client, next, login) {
  const method = login ? 2 : 0;
  if (!(await next()).subarray(2).includes(method)) return void client.end(Buffer.of(5, 0xff));
  client.write(Buffer.of(5, method));
  if (login) {
    const expected = Buffer.of(1, ...counted(login.user), ...counted(login.password));
    if (!expected.equals(await next())) return void client.end(Buffer.of(1, 1));
    client.write(Buffer.of(1, 0));
  }
  const request = await next();
  const address = request.subarray(4, -2);
  const host = {
    1: () => address.join("."),
    3: () => address.toString("latin1", 1),
    4: () => new URL(`http://[${address.toHex().match(/.{4}/g).join(":")}]`).host,
  }[request[3]]();
  return { host, port: request.readUInt16BE(request.length - 2), granted: socksReply(0), refused: socksReply(5) };
}

const httpReply = (status) => `HTTP/1.1 ${status}\r\n\r\n`;

async function http(client, next, login) {
  const head = String(await next());
  const basic = login && `Proxy-Authorization: Basic ${Buffer.from(`${login.user}:${login.password}`).toBase64()}\r\n`;
  if (basic && !head.includes(basic)) return void client.end(httpReply("407 Proxy Authentication Required"));
  const [, host, port] = /^CONNECT (\S+):(\d+) HTTP\/1\.1\r\n/.exec(head);
  return { host, port: Number(port), granted: httpReply("200 OK"), refused: httpReply("502 Bad Gateway") };
}
