/** A scripted plain DNS server on loopback, over UDP and TCP. */
import assert from "node:assert";
import dgram from "node:dgram";
import net from "node:net";
import packet from "dns-packet";
import { decode, framed, readFrames, TC } from "./dns.ts";
import { eventually, freePort } from "./harness.ts";

export const SERVFAIL = 2;
export const NXDOMAIN = 3;
export const REFUSED = 5;

export const a = (name, data = "192.0.2.1", ttl = 300) => ({ name, type: "A", ttl, data });

export function soa(name, ttl = 300, minimum = ttl) {
  return { name, type: "SOA", ttl, data: { mname: "ns.example", rname: "admin.example", serial: 1, minimum } };
}

/** The resolver measures its upstreams with `. NS`, probes for signatures and checks for loops. Mocks answer those uncounted. */
export const isProbe = (request) =>
  (request.name === "." && request.questionType === "NS") ||
  (request.name === "." && request.questionType === "SOA" && request.flag_cd && !request.flag_ad) ||
  request.name.endsWith(".loop-check.example.com");

/** A decoded query, with its `name` and `questionType` at hand. */
export function readRequest(bytes, extra = {}) {
  const message = decode(bytes);
  return { ...message, name: message.questions[0].name, questionType: message.questions[0].type, ...extra };
}

/** Encodes what a script returned: bytes as they are, or `{ rcode, flags, answers, … }` as a reply. */
export function encodeReply(request, script) {
  if (script instanceof Uint8Array) return script;
  const { rcode = 0, flags = 0, ...sections } = script;
  return packet.encode({
    type: "response",
    id: request.id,
    flags: packet.RECURSION_DESIRED | packet.RECURSION_AVAILABLE | flags | rcode,
    questions: request.questions,
    additionals: request.opt ? [{ type: "OPT", name: ".", udpPayloadSize: 1232, flags: request.opt.flags }] : [],
    ...sections,
  });
}

/**
 * `script(request)` gives the reply, a promise of it, or `undefined` for silence. It can be replaced at any time.
 * While `silent` is set nothing is answered, not even a probe.
 */
export async function mockUpstream(script = (request) => ({ answers: [a(request.name)] }), { port = 0 } = {}) {
  port ||= await freePort();
  const connections = new Set();
  const respond = async (bytes, extra) => {
    const request = readRequest(bytes, extra);
    if (!isProbe(request)) mock.requests.push(request);
    if (mock.silent) return undefined;
    // Probes are timed by `performance.now()`, which the injected clock does not move.
    const result =
      isProbe(request) && mock.answersProbes
        ? await Bun.sleep(mock.probeDelay).then(() => ({}))
        : await mock.script(request);
    const reply = result && encodeReply(request, result);
    const tooBig = !extra.tcp && reply?.length > (request.opt?.udpPayloadSize ?? 512);
    return tooBig ? encodeReply(request, { flags: TC }) : reply;
  };
  const udp = dgram.createSocket({ type: "udp4", recvBufferSize: 1 << 22 }).on("error", () => {});
  udp.on("message", async (bytes, peer) => {
    const reply = await respond(bytes, { tcp: false, sourcePort: peer.port });
    if (reply && tcp.listening) udp.send(reply, peer.port, peer.address);
  });
  const tcp = net.createServer((socket) => {
    connections.add(socket.on("error", () => {}).on("close", () => connections.delete(socket)));
    readFrames(socket, async (bytes) => {
      const reply = await respond(bytes, { tcp: true, sourcePort: socket.remotePort });
      if (reply) socket.write(framed(reply));
    });
  });
  const close = () => {
    if (!tcp.listening) return;
    udp.close();
    tcp.close();
    for (const socket of connections) socket.destroy();
  };
  const mock = {
    port,
    url: `udp://127.0.0.1:${port}`,
    script,
    silent: false,
    answersProbes: true,
    probeDelay: 0,
    requests: [],
    count: (name) => mock.requests.filter((request) => request.name.toLowerCase() === name).length,
    close,
    [Symbol.dispose]: close,
  };
  await new Promise((done) => udp.bind(port, "127.0.0.1", done));
  await new Promise((done) => tcp.listen(port, "127.0.0.1", done));
  return mock;
}

/** `count` distinct TXT records of `bytes` bytes each. */
export function texts(name, count, bytes) {
  return Array.from({ length: count }, (_, n) => ({ name, type: "TXT", ttl: 300, data: String(n).padEnd(bytes, "x") }));
}

/** A script that holds its replies back until `open()` is called. */
export function gated(script = (request) => ({ answers: [a(request.name)] })) {
  const { promise, resolve } = Promise.withResolvers();
  return Object.assign((request) => promise.then(() => script(request)), { open: resolve });
}

/** A script that replies only after `other` has been asked the same name. */
export function laterThan(other, script) {
  return async (request) => {
    await eventually(() => assert(other.count(request.name) > 0));
    return script(request);
  };
}

export function rrsig(name, typeCovered = "A") {
  const dates = { expiration: 2, inception: 1 };
  const data = { typeCovered, algorithm: 13, labels: 3, originalTTL: 300, ...dates, keyTag: 1, signersName: "example" };
  return { name, type: "RRSIG", ttl: 300, data: { ...data, signature: Buffer.alloc(64) } };
}

export async function mockUpstreams(count, script = undefined) {
  const mocks = [];
  while (mocks.length < count) mocks.push(await mockUpstream(script));
  return Object.assign(mocks, { [Symbol.dispose]: () => mocks.forEach((mock) => mock.close()) });
}
