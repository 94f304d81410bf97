/** DoH servers on loopback: a scripted one, and real dnsdist. */
import http2 from "node:http2";
import https from "node:https";
import { testCertificates } from "./certificates.ts";
import { eventually, freePort } from "./harness.ts";
import { a, encodeReply, isProbe, readRequest } from "./mock-upstream.ts";
import { startDnsdist } from "./peers.ts";

/**
 * `script(request, response)` is that of `mockUpstream`. It may also write the HTTP response itself and return nothing.
 * `http1` makes a server that speaks nothing newer; the other options are those of a TLS server.
 */
export async function mockDoh(script = (request) => ({ answers: [a(request.name)] }), options = {}) {
  const { http1 = false, host = "127.0.0.1", port = 0, ...tls } = options;
  const { cert, key } = testCertificates();
  const sockets = new Set();
  const respond = async (incoming, response, body) => {
    const { method, url, headers, httpVersion, socket } = incoming;
    const bytes = method === "GET" ? Buffer.from(/[?&]dns=([\w-]*)/.exec(url)[1], "base64url") : body;
    const request = readRequest(bytes, { method, url, headers, httpVersion, sni: socket.servername });
    (isProbe(request) ? mock.probes : mock.requests).push(request);
    const result = isProbe(request) ? {} : await mock.script(request, response);
    if (result)
      response.writeHead(200, { "content-type": "application/dns-message" }).end(encodeReply(request, result));
  };
  const server = (http1 ? https.createServer : http2.createSecureServer)(
    { cert, key, ...tls },
    (incoming, response) => {
      const chunks = [];
      incoming.on("error", () => {}).on("data", (chunk) => chunks.push(chunk));
      incoming.on("end", () => respond(incoming, response, Buffer.concat(chunks)));
    },
  );
  server.on("secureConnection", (socket) => sockets.add(socket.on("close", () => sockets.delete(socket))));
  await new Promise((done, fail) => server.once("error", fail).listen(port, host, done));
  const close = () => {
    server.close();
    for (const socket of sockets) socket.destroy();
  };
  const mock = {
    port: server.address().port,
    server,
    script,
    requests: [],
    probes: [],
    close,
    [Symbol.dispose]: close,
  };
  return mock;
}

/** dnsdist serving DoH on `port` at `/dns-query`, with `testCertificates()`, in front of the mock on `backendPort`. */
export async function dnsdistDoh(backendPort) {
  const { cert, key } = testCertificates();
  const port = await freePort();
  const lua = `addDOHLocal("127.0.0.1:${port}", "cert.pem", "key.pem", "/dns-query")`;
  const peer = await startDnsdist(await freePort(), backendPort, lua, { "cert.pem": cert, "key.pem": key });
  // The DoH port opens a little after the plain one.
  await eventually(() =>
    Bun.connect({ hostname: "127.0.0.1", port, socket: { open: (s) => void s.end(), data() {} } }),
  );
  return { ...peer, port };
}
