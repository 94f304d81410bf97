/** Scripted DoQ and DoH-over-HTTP/3 servers on loopback, with `testCertificates()`. */
import { createPrivateKey } from "node:crypto";
import { loadQuic } from "../../src/upstreams/quic/load.ts";
import { testCertificates } from "./certificates.ts";
import { framed } from "./dns.ts";
import { freePort } from "./harness.ts";
import { a, encodeReply, isProbe, readRequest } from "./mock-upstream.ts";

const answer = (request) => ({ answers: [a(request.name)] });
const ignore = () => {};

function scripted(script, port, url, close) {
  const mock = {
    port,
    url,
    script,
    silent: false,
    requests: [],
    probes: [],
    count: (name) => mock.requests.filter((request) => request.name.toLowerCase() === name).length,
    async respond(request, ...rest) {
      (isProbe(request) ? mock.probes : mock.requests).push(request);
      if (mock.silent) return undefined;
      return isProbe(request) ? {} : mock.script(request, ...rest);
    },
    close,
    [Symbol.dispose]: close,
  };
  return mock;
}

/**
 * `script(request, stream)` and `silent` are those of `mockUpstream`. A script may also write to the stream itself.
 * `request.connection` counts from 1. The other options are those of `listen` in `node:quic`.
 */
export async function mockDoq(script = answer, options = {}) {
  const { host = "127.0.0.1", port = await freePort(), identity = testCertificates(), ...rest } = options;
  const sessions = [];
  const serve = async (stream, extra) => {
    stream.closed.catch(ignore);
    const bytes = Buffer.concat((await Array.fromAsync(stream)).flat());
    const request = readRequest(bytes.subarray(2), { ...extra, size: bytes.readUint16BE(0) });
    const result = await mock.respond(request, stream);
    if (result) stream.setBody(framed(encodeReply(request, result)));
  };
  const endpoint = await loadQuic().listen(
    (session) => {
      const connection = sessions.push(session);
      session.closed.catch(ignore);
      session.opened.catch(ignore);
      session.onstream = (stream) => void serve(stream, { connection }).catch(ignore);
    },
    {
      endpoint: { address: { address: host, family: host.includes(":") ? "ipv6" : "ipv4", port } },
      alpn: ["doq"],
      sni: { "*": { certs: Buffer.from(identity.cert), keys: createPrivateKey(identity.key) } },
      ...rest,
    },
  );
  endpoint.closed.catch(ignore);
  const close = () => {
    for (const session of sessions) session.destroy();
    endpoint.destroy();
  };
  const mock = Object.assign(scripted(script, port, `quic://127.0.0.1:${port}`, close), { sessions });
  return mock;
}

/** The same over HTTP/3, where a script may also return a `Response`. The other options are those of TLS. */
export async function mockDoh3(script = answer, options = {}) {
  const { host = "127.0.0.1", port = await freePort(), ...tls } = options;
  const { cert, key } = testCertificates();
  const server = Bun.serve({
    hostname: host,
    port,
    tls: { cert, key, ...tls },
    http3: true,
    http1: false,
    async fetch(incoming) {
      const { method, url, headers } = incoming;
      const encoded = new URL(url).searchParams.get("dns");
      const bytes = encoded ? Buffer.from(encoded, "base64url") : Buffer.from(await incoming.arrayBuffer());
      const sourcePort = server.requestIP(incoming)?.port;
      const request = readRequest(bytes, { method, url, headers: headers.toJSON(), size: bytes.length, sourcePort });
      const result = (await mock.respond(request)) ?? (await new Promise(ignore));
      if (result instanceof Response) return result;
      return new Response(encodeReply(request, result), { headers: { "content-type": "application/dns-message" } });
    },
  });
  const mock = scripted(script, port, `h3://127.0.0.1:${port}/dns-query`, () => void server.stop(true));
  return mock;
}
