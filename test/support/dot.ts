/** DoT servers on loopback, with `testCertificates()`: a scripted one, and real dnsdist and Unbound. */
import tls from "node:tls";
import { testCertificates } from "./certificates.ts";
import { framed, readFrames } from "./dns.ts";
import { eventually, freePort } from "./harness.ts";
import { a, encodeReply, isProbe, readRequest } from "./mock-upstream.ts";
import { startDnsdist, startPeer } from "./peers.ts";

/** `script(request)` is that of `mockUpstream`; `options` are those of a TLS server. `sockets` lists every connection. */
export async function mockDot(script = (request) => ({ answers: [a(request.name)] }), options = {}) {
  const { cert, key } = testCertificates();
  const server = tls.createServer({ cert, key, ALPNProtocols: ["dot"], ...options }, (socket) => {
    mock.sockets.push(socket.on("error", () => {}));
    readFrames(socket, async (bytes) => {
      const request = readRequest(bytes, { sni: socket.servername, alpn: socket.alpnProtocol });
      (isProbe(request) ? mock.probes : mock.requests).push(request);
      const result = isProbe(request) ? {} : await mock.script(request);
      if (result) socket.write(framed(encodeReply(request, result)));
    });
  });
  await new Promise((done) => server.listen(0, "127.0.0.1", done));
  const close = () => {
    server.close();
    for (const socket of mock.sockets) socket.destroy();
  };
  const mock = {
    port: server.address().port,
    script,
    requests: [],
    probes: [],
    sockets: [],
    close,
    [Symbol.dispose]: close,
  };
  return mock;
}

/** dnsdist serving DoT on `port`, in front of the mock on `backendPort`. */
export async function dnsdistDot(backendPort) {
  const { cert, key } = testCertificates();
  const port = await freePort();
  const lua = `addTLSLocal("127.0.0.1:${port}", "cert.pem", "key.pem")`;
  const peer = await startDnsdist(await freePort(), backendPort, lua, { "cert.pem": cert, "key.pem": key });
  // The DoT port opens a little after the plain one.
  await eventually(() =>
    Bun.connect({ hostname: "127.0.0.1", port, socket: { open: (s) => void s.end(), data() {} } }),
  );
  return { ...peer, port };
}

/** Unbound serving DoT on `port`, and forwarding everything to the mock on `backendPort`. */
export async function unboundDot(backendPort) {
  const { cert, key } = testCertificates();
  const port = await freePort();
  const config = `server:
    interface: 127.0.0.1@${port}
    tls-port: ${port}
    tls-service-pem: cert.pem
    tls-service-key: key.pem
    username: ""
    chroot: ""
    directory: ""
    pidfile: ""
    use-syslog: no
    module-config: iterator
    do-not-query-localhost: no
forward-zone:
    name: .
    forward-addr: 127.0.0.1@${backendPort}\n`;
  const files = { "cert.pem": cert, "key.pem": key, "unbound.conf": config };
  return startPeer(port, files, (folder) => ["unbound", "-d", "-c", folder.path("unbound.conf")]);
}
