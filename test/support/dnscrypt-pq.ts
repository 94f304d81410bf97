/** The server's side of post-quantum DNSCrypt. It shares no code with the client. */
import { createHash, createHmac, randomBytes } from "node:crypto";
import sodium from "libsodium-wrappers-sumo";

export const PQ_PROFILE = Buffer.from("505144010003010104c00460", "hex");
const join = (...parts) => Buffer.concat(parts.map((part) => Buffer.from(part)));
const u16 = (value) => Buffer.of(value >> 8, value);
const hmac = (key, data) => createHmac("sha256", key).update(data).digest();
const hkdf = (secret, salt, info) => hmac(hmac(salt, secret), join(info, [1]));

export function ticketBlock(ticket, lifetime) {
  return join("PQDR", [1], u16(lifetime >>> 16), u16(lifetime), u16(ticket.length), ticket);
}

export function pqResponse(key, nonce, control, reply, padded = control.length + reply.length + 3) {
  const plain = Buffer.concat([u16(control.length), control, reply, Buffer.of(0x80)], padded);
  return join("r6fnvWj8", nonce, sodium.crypto_box_curve25519xchacha20poly1305_easy_afternm(plain, nonce, key));
}

/** Undefined for an unknown ticket. `server` has `tickets`, a Map, `ticketLifetime`, and `renewsTickets`. */
export function decryptPq(packet, certificate, server) {
  const resumed = packet.toString("latin1", 0, 8) === "PQResume";
  const nonceAt = resumed ? 10 + packet.readUInt16BE(8) : 1128;
  const opening = packet.subarray(resumed ? 10 : 8, nonceAt);
  const nonce = packet.subarray(nonceAt, nonceAt + 12);
  const held = resumed ? server.tickets.get(opening.toHex()) : { certificate };
  if (!held?.certificate) return undefined;
  const { magic, secret, bytes } = held.certificate;
  const key = resumed
    ? hkdf(
        held.secret,
        join(magic, nonce),
        join("DNSCrypt-PQ-resumed-query-v1", createHash("sha256").update(opening).digest()),
      )
    : hkdf(
        sodium.crypto_kem_xwing_dec(opening, sodium.crypto_kem_xwing_seed_keypair(secret).privateKey),
        join([0, 3], magic),
        join("DNSCrypt-PQ-v1", bytes.subarray(4, 8), bytes.subarray(72), opening),
      );
  const box = packet.subarray(nonceAt + 12);
  const padded = sodium.crypto_box_curve25519xchacha20poly1305_open_easy_afternm(box, Buffer.concat([nonce], 24), key);
  const grant = () => {
    if (resumed && !server.renewsTickets) return Buffer.alloc(0);
    const ticket = randomBytes(130);
    const next = hkdf(key, join(magic, nonce), "DNSCrypt-PQ-resume-secret-v1");
    server.tickets.set(ticket.toHex(), { certificate: held.certificate, secret: next });
    return ticketBlock(ticket, server.ticketLifetime);
  };
  const encrypt = (reply) => {
    const control = grant();
    const block = server.padsToBlocks ? 64 : 1;
    const length = Math.ceil((control.length + reply.length + 3) / block) * block;
    return pqResponse(key, join(nonce, randomBytes(12)), control, reply, length);
  };
  return {
    message: padded.subarray(0, padded.lastIndexOf(0x80)),
    encrypt,
    nonce: nonce.toHex(),
    clientKey: opening.toHex(),
    certificate: held.certificate,
    resumed,
  };
}
