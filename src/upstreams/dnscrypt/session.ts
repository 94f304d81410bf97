/** The keys that seal queries to the holder of one certificate, and open its responses. */
import { Box, SEAL_OVERHEAD } from "./box.ts";
import type { DnsCryptCertificate } from "./certificate.ts";
import type { PacketShape } from "./padding.ts";
import { Construction, type Sodium } from "./sodium.ts";

export interface Session {
  readonly certificate: DnsCryptCertificate;
  /** For one packet, which is about to be sent, and its response. */
  sealer(timeoutMs: number): Sealer;
  /** A session that shares nothing with this one but the certificate. */
  withNewKey(): Session;
  noteFailure?(): void;
}

/** `nonce` is the client's half. Results are valid only until the next call, as with `Box`. */
export interface Sealer {
  readonly shape: PacketShape;
  /** A packet of exactly `size` bytes, which must leave room for one byte of padding. */
  seal(query: Uint8Array, nonce: Uint8Array, size: number): Uint8Array;
  /** The message in `packet`, if that is an authentic response to the query sealed with `nonce`. */
  open(packet: Uint8Array, nonce: Uint8Array): Uint8Array | undefined;
}

/** An X25519 client key, and the key that it shares with the server. Throws if the server's key is weak. */
export class ClassicSession implements Session, Sealer {
  readonly shape: PacketShape;
  readonly #box: Box;
  readonly #sharedKey: Uint8Array;
  readonly #header: Uint8Array;

  constructor(
    private readonly sodium: Sodium,
    readonly certificate: DnsCryptCertificate,
    secretKey: Uint8Array = crypto.getRandomValues(new Uint8Array(sodium.crypto_box_SECRETKEYBYTES)),
  ) {
    const { construction, resolverKey, clientMagic } = certificate;
    this.#box = new Box(sodium, construction);
    this.#sharedKey =
      construction === Construction.XSalsa20
        ? sodium.crypto_box_beforenm(resolverKey, secretKey)
        : sodium.crypto_box_curve25519xchacha20poly1305_beforenm(resolverKey, secretKey);
    this.#header = Buffer.concat([clientMagic, sodium.crypto_scalarmult_base(secretKey)]);
    this.shape = { overhead: this.#header.length + SEAL_OVERHEAD, leastPadded: 0, aligns: "packet" };
  }

  sealer(): Sealer {
    return this;
  }

  withNewKey(): Session {
    return new ClassicSession(this.sodium, this.certificate);
  }

  seal(query: Uint8Array, nonce: Uint8Array, size: number): Uint8Array {
    return this.#box.seal(this.#header, query, nonce, size, this.#sharedKey);
  }

  open(packet: Uint8Array, nonce: Uint8Array): Uint8Array | undefined {
    return this.#box.open(packet, nonce, this.#sharedKey);
  }
}
