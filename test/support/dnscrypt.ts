/** DNSCrypt servers on loopback: real dnsdist, and a scripted one. */
import { createPrivateKey, createPublicKey, randomBytes, sign } from "node:crypto";
import dgram from "node:dgram";
import net from "node:net";
import sodium from "libsodium-wrappers-sumo";
import { framed, query, readFrames, sendTcp, TC } from "./dns.ts";
import { decryptPq, PQ_PROFILE } from "./dnscrypt-pq.ts";
import { eventually, freePort } from "./harness.ts";
import { a, encodeReply, isProbe, readRequest } from "./mock-upstream.ts";
import { startDnsdist } from "./peers.ts";

const providerName = "2.dnscrypt-cert.resolver.test";

/** dnsdist serving DNSCrypt on `port`, with keys of its own making, in front of the mock on `backendPort`. */
export async function dnsdistDnscrypt(backendPort, { version = 2 } = {}) {
  const port = await freePort();
  const now = Math.floor(Date.now() / 1000);
  const lua = `
    generateDNSCryptProviderKeys("provider.pub", "provider.key")
    generateDNSCryptCertificate("provider.key", "resolver.cert", "resolver.key", 1, ${now - 3600}, ${now + 86_400},
      DNSCryptExchangeVersion.VERSION${version})
    addDNSCryptBind("127.0.0.1:${port}", "${providerName}", "resolver.cert", "resolver.key")`;
  const peer = await startDnsdist(await freePort(), backendPort, lua);
  // The DNSCrypt port opens a little after the plain one.
  await eventually(() => sendTcp(port, query(providerName, "TXT")));
  return { ...peer, port, providerName, providerKey: await Bun.file(peer.folder.path("provider.pub")).bytes() };
}

const PKCS8_ED25519 = Buffer.from("302e020100300506032b657004220420", "hex");

/** A provider's `key`, and `issue`, which signs a certificate that is valid for a day unless told otherwise. */
export async function dnscryptProvider(seed = randomBytes(32)) {
  await sodium.ready;
  const signer = createPrivateKey({ key: Buffer.concat([PKCS8_ED25519, seed]), format: "der", type: "pkcs8" });
  const issue = (fields = {}) => {
    const now = Math.floor(Date.now() / 1000);
    const { version = 2, serial = 1, start = now - 60, end = now + 86_400 } = fields;
    const { secret = randomBytes(32), magic = randomBytes(8) } = fields;
    const { extensions = version === 3 ? PQ_PROFILE : Buffer.alloc(0) } = fields;
    const key =
      fields.key ??
      (version === 3 ? sodium.crypto_kem_xwing_seed_keypair(secret).publicKey : sodium.crypto_scalarmult_base(secret));
    const numbers = Buffer.alloc(12);
    [serial, start, end].forEach((value, index) => numbers.writeUInt32BE(value, 4 * index));
    const signed = Buffer.concat([key, magic, numbers, extensions]);
    const bytes = Buffer.concat([Buffer.from("DNSC"), Buffer.of(0, version, 0, 0), sign(null, signed, signer), signed]);
    return { version, serial, secret, magic, bytes };
  };
  return { key: createPublicKey(signer).export({ format: "der", type: "spki" }).subarray(-32), issue };
}

function decrypt(packet, { version, secret }) {
  const box = version === 1 ? "crypto_box" : "crypto_box_curve25519xchacha20poly1305";
  const [clientKey, clientNonce] = [packet.subarray(8, 40), packet.subarray(40, 52)];
  const key = sodium[`${box}_beforenm`](clientKey, secret);
  const padded = sodium[`${box}_open_easy_afternm`](packet.subarray(52), Buffer.concat([clientNonce], 24), key);
  const encrypt = (reply) => {
    const nonce = Buffer.concat([clientNonce, randomBytes(12)]);
    const sealed = sodium[`${box}_easy_afternm`](Buffer.concat([reply, Buffer.of(0x80, 0, 0)]), nonce, key);
    return Buffer.concat([Buffer.from("r6fnvWj8"), nonce, sealed]);
  };
  return {
    message: padded.subarray(0, padded.lastIndexOf(0x80)),
    clientKey: clientKey.toString("hex"),
    nonce: clientNonce.toHex(),
    encrypt,
  };
}

/**
 * `script` is that of `mockUpstream`. These can be changed at any time: `certificates`, which it offers and accepts;
 * `drops(request)`, for silence; and `noise(packet)`, the datagrams to send ahead of an encrypted reply.
 * With `padsToBlocks`, a post-quantum answer that fits its datagram only unpadded is dropped.
 */
export async function mockDnscrypt(script = (request) => ({ answers: [a(request.name)] }), { port = 0 } = {}) {
  port ||= await freePort();
  const { key: providerKey, issue } = await dnscryptProvider();
  const connections = new Set();
  const offerCertificates = (packet, tcp) => {
    const request = readRequest(packet, { tcp, plaintext: true, size: packet.length });
    mock.plaintext.push(request);
    const record = ({ bytes }) => ({
      name: request.name,
      type: "TXT",
      data: Array.from({ length: Math.ceil(bytes.length / 100) }, (_, n) => bytes.subarray(100 * n, 100 * n + 100)),
    });
    const reply = encodeReply(request, { answers: mock.certificates.map(record) });
    if (mock.drops(request)) return [];
    const answers = mock.certificates
      .filter(({ version }) => version !== 3)
      .slice(0, 1)
      .map(record);
    return [tcp || reply.length <= packet.length ? reply : encodeReply(request, { flags: TC, answers })];
  };
  const respond = async (packet, tcp) => {
    if (packet.readUInt32BE(4) === 0x0001_0000) return offerCertificates(packet, tcp);
    const certificate = mock.certificates.find(({ magic }) => magic.equals(packet.subarray(0, 8)));
    const opened =
      certificate && certificate.version !== 3 ? decrypt(packet, certificate) : decryptPq(packet, certificate, mock);
    if (!opened) return [];
    const { message, encrypt, ...keys } = opened;
    const request = readRequest(message, { tcp, certificate, ...keys, size: packet.length });
    if (!isProbe(request)) mock.requests.push(request);
    const result = !mock.drops(request) && (isProbe(request) ? {} : await mock.script(request));
    if (!result) return [];
    const answer = encodeReply(request, result);
    const reply = encrypt(answer);
    if (tcp) return [reply];
    if (mock.padsToBlocks && reply.length > packet.length && answer.length + 48 < packet.length) return [];
    return [...mock.noise(reply), reply.length <= packet.length ? reply : encrypt(encodeReply(request, { flags: TC }))];
  };
  const udp = dgram.createSocket("udp4").on("error", () => {});
  udp.on("message", async (packet, peer) => {
    for (const reply of await respond(packet, false)) if (open) udp.send(reply, peer.port, peer.address);
  });
  const tcp = net.createServer((socket) => {
    connections.add(socket.on("error", () => {}).on("close", () => connections.delete(socket)));
    readFrames(socket, async (packet) => {
      for (const reply of await respond(packet, true)) socket.end(framed(reply));
    });
  });
  let open = true;
  const close = () => {
    if (!open) return;
    open = false;
    udp.close();
    tcp.close();
    for (const socket of connections) socket.destroy();
  };
  const mock = {
    port,
    providerName,
    providerKey,
    issue,
    script,
    certificates: [issue()],
    drops: () => false,
    noise: () => [],
    tickets: new Map(),
    ticketLifetime: 300,
    renewsTickets: false,
    padsToBlocks: false,
    requests: [],
    plaintext: [],
    close,
    [Symbol.dispose]: close,
  };
  await new Promise((done) => udp.bind(port, "127.0.0.1", done));
  await new Promise((done) => tcp.listen(port, "127.0.0.1", done));
  return mock;
}
