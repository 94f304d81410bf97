/** DNSCrypt's parsers refuse by giving nothing. Inputs are signed or sealed after the mutation, as by a bad server. */
import assert from "node:assert/strict";
import packet from "dns-packet";
import { Box } from "../../src/upstreams/dnscrypt/box.ts";
import { outOfDateError, readCertificates } from "../../src/upstreams/dnscrypt/certificate.ts";
import { splitControl } from "../../src/upstreams/dnscrypt/control.ts";
import { Construction, loadSodium } from "../../src/upstreams/dnscrypt/sodium.ts";
import { MalformedMessage } from "../../src/wire/bytes.ts";
import { query } from "../support/dns.ts";
import { throwing } from "./fuzz.ts";

const hex = (text) => Buffer.from(text, "hex");
const message = () => query("example.com").fill(0, 0, 2);

export async function certificates() {
  // Every signature passes, which costs less than signing each input. libsodium would throw at a short one.
  const trusting = { crypto_sign_verify_detached: (signature) => (assert.equal(signature.length, 64), true) };
  const replyWith = (construction, keyBytes, extensions = "") => {
    const fields = hex(`${"11".repeat(8)}000000016000000070000000${extensions}`);
    const bytes = Buffer.concat([hex(`444e5343000${construction}0000`), Buffer.alloc(64 + keyBytes, 7), fields]);
    const data = Array.from({ length: Math.ceil(bytes.length / 255) }, (_, at) =>
      bytes.subarray(255 * at, 255 * (at + 1)),
    );
    const question = { name: "2.dnscrypt-cert.test", type: "TXT" };
    return packet.encode({ type: "response", questions: [question], answers: [{ ...question, data }] });
  };
  return {
    seeds: [replyWith(1, 32), replyWith(2, 32), replyWith(3, 1216, "505144010003010104c00460")],
    refusal: throwing(MalformedMessage),
    run(reply) {
      const found = readCertificates(trusting, reply, new Uint8Array(32));
      for (const certificate of found) {
        assert.equal(certificate.resolverKey.length, certificate.construction === Construction.XWing ? 1216 : 32);
        assert(certificate.clientMagic.length === 8 && certificate.start < certificate.end);
        outOfDateError(certificate, 0);
      }
      return found.length > 0;
    },
  };
}

/** An input is the magic, the nonce and the padded message, in the clear. */
export async function responses() {
  const sodium = await loadSodium();
  const [key, nonce] = [Buffer.alloc(32, 1), Buffer.alloc(24, 2)];
  const ciphers = [
    [new Box(sodium, Construction.XSalsa20), sodium.crypto_box_easy_afternm],
    [new Box(sodium, Construction.XChaCha20), sodium.crypto_box_curve25519xchacha20poly1305_easy_afternm],
  ];
  let turn = 0;
  return {
    seeds: [0, 23].map((zeros) =>
      Buffer.concat([Buffer.from("r6fnvWj8"), nonce, message(), hex("80"), Buffer.alloc(zeros)]),
    ),
    run(input) {
      const [box, seal] = ciphers[++turn % 2];
      assert.equal(box.open(input, nonce, key), undefined);
      if (input.length < 32) return false;
      const padded = input.subarray(32);
      const opened = box.open(
        Buffer.concat([input.subarray(0, 32), seal(padded, input.subarray(8, 32), key)]),
        nonce,
        key,
      );
      if (opened)
        assert(Buffer.concat([opened, hex("80")], padded.length).equals(padded) && opened.length < padded.length);
      return opened;
    },
  };
}

export function tickets() {
  return {
    seeds: ["0000", `001b50514452010000012c0010${"ab".repeat(16)}`].map((block) =>
      Buffer.concat([hex(block), message()]),
    ),
    run(plain) {
      const split = splitControl(plain);
      if (split) assert(plain.subarray(2 + plain.readUInt16BE(0)).equals(split.message));
      if (split?.grant) assert(split.grant.lifetimeSeconds > 0 && split.grant.ticket.length === plain.readUInt16BE(11));
      return split;
    },
  };
}
