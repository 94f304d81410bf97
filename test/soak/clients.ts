/** A client for each listener, and garbage for each. */
import { randomBytes } from "node:crypto";
import net from "node:net";
import tls from "node:tls";
import { testCertificates } from "../support/certificates.ts";
import { framed, query, readFrames, sendTcp, sendUdp } from "../support/dns.ts";
import { askDoh, sendDoh } from "../support/doh-client.ts";
import { connectDoq } from "../support/doq-client.ts";
import { below } from "./names.ts";

const host = "127.0.0.1";

function overStream(socket) {
  let pending = Promise.withResolvers();
  readFrames(socket, (reply) => pending.resolve(reply));
  socket.on("error", () => {}).on("close", () => pending.resolve(undefined));
  return {
    send(message) {
      pending = Promise.withResolvers();
      socket.write(framed(message));
      return pending.promise;
    },
    [Symbol.dispose]: () => socket.destroy(),
  };
}

function overHttps(port, protocol) {
  const session = new Bun.FetchSession();
  return { send: (message) => sendDoh(port, message, { session, protocol }), [Symbol.dispose]: () => session.close() };
}

/** Each opens a connection, whose `send` takes one query at a time and never retries. */
export const connectors = (ports) => ({
  UDP: () => ({ send: (message) => sendUdp(ports.plain, message), [Symbol.dispose]() {} }),
  TCP: () => overStream(net.connect(ports.plain, host)),
  DoT: () => overStream(tls.connect({ host, port: ports.dot, ca: testCertificates().ca })),
  DoH: () => overHttps(ports.doh, below(2) ? "http2" : "http1.1"),
  DoQ: () => connectDoq(ports.doq),
});

const junk = () => (below(2) ? randomBytes(1 + below(600)) : query("cut.example").subarray(0, 1 + below(38)));

/** Noise and cut-off queries, both inside each protocol and in place of it. Any reply, or none, will do. */
export function sendGarbage(ports) {
  const wait = 200;
  const { ca } = testCertificates();
  return Promise.allSettled([
    ...[ports.plain, ports.doq].map((port) => sendUdp(port, junk(), { wait })),
    ...[ports.plain, ports.dot, ports.doh].map((port) => sendTcp(port, junk(), { wait })),
    sendTcp(ports.dot, junk(), { wait, ca }),
    askDoh(ports.doh, junk(), { wait }),
    connectDoq(ports.doq).then(async (connection) => {
      using client = connection;
      await client.open(junk());
      await Bun.sleep(wait);
    }),
  ]);
}
