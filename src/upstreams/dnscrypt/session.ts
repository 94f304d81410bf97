/** DNSCrypt's encrypted packets, and the keys that seal and open them. */
import { copyOf } from "../../wire/bytes.ts";
import type { Certificate } from "./certificate.ts";
import { type Cipher, cipherFor, type Sodium } from "./sodium.ts";

const enum QueryAt {
  ClientKey = 8,
  Nonce = 40,
  Box = 52,
}

export const enum ResponseAt {
  Nonce = 8,
  Box = 32,
}

const RESPONSE_MAGIC = Buffer.from("r6fnvWj8");
const TAG_BYTES = 16;
const PADDING_START = 0x80;

export const NONCE_BYTES = 24;
/** The client chooses the first half of the nonce. The second is zero in a query, and the server's in a response. */
export const CLIENT_NONCE_BYTES = 12;
export const QUERY_OVERHEAD = QueryAt.Box + TAG_BYTES;
export const RESPONSE_OVERHEAD = ResponseAt.Box + TAG_BYTES;

/** A client key, and the key that it shares with the holder of one certificate. */
export class Session {
  readonly #cipher: Cipher;
  readonly #sharedKey: Uint8Array;
  readonly #header = new Uint8Array(QueryAt.Nonce);

  constructor(
    private readonly sodium: Sodium,
    readonly certificate: Certificate,
    secretKey: Uint8Array = crypto.getRandomValues(new Uint8Array(sodium.crypto_box_SECRETKEYBYTES)),
  ) {
    this.#cipher = cipherFor(sodium, certificate.construction);
    this.#sharedKey = this.#cipher.sharedKey(certificate.resolverKey, secretKey);
    this.#header.set(certificate.clientMagic);
    this.#header.set(sodium.crypto_scalarmult_base(secretKey), QueryAt.ClientKey);
  }

  withNewKey(): Session {
    return new Session(this.sodium, this.certificate);
  }

  /** A packet of exactly `size` bytes, which must leave room for one byte of padding. */
  seal(query: Uint8Array, nonce: Uint8Array, size: number): Uint8Array {
    const padded = new Uint8Array(size - QUERY_OVERHEAD);
    padded.set(query);
    padded[query.length] = PADDING_START;
    const packet = new Uint8Array(size);
    packet.set(this.#header);
    packet.set(nonce, QueryAt.Nonce); // The box overwrites its second half.
    packet.set(this.#cipher.seal(padded, nonce, this.#sharedKey), QueryAt.Box);
    return packet;
  }

  /** The message in `packet`, if that is an authentic response to the query sealed with `nonce`. */
  open(packet: Uint8Array, nonce: Uint8Array): Uint8Array | undefined {
    if (packet.length <= RESPONSE_OVERHEAD) return undefined;
    for (let at = 0; at < ResponseAt.Nonce; at++) if (packet[at] !== RESPONSE_MAGIC[at]) return undefined;
    for (let at = 0; at < CLIENT_NONCE_BYTES; at++) if (packet[ResponseAt.Nonce + at] !== nonce[at]) return undefined;
    const fullNonce = copyOf(packet, ResponseAt.Nonce, ResponseAt.Box);
    try {
      return unpad(this.#cipher.open(packet.slice(ResponseAt.Box), fullNonce, this.#sharedKey));
    } catch {
      return undefined;
    }
  }
}

function unpad(padded: Uint8Array): Uint8Array | undefined {
  let end = padded.length - 1;
  while (end > 0 && padded[end] === 0) end--;
  return padded[end] === PADDING_START ? padded.slice(0, end) : undefined;
}
