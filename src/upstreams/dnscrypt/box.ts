/**
 * Seals and opens whole packets in place, in libsodium's own memory. Its JavaScript wrappers allocate and copy each
 * argument, which adds about a quarter to the cost. Results are views of that memory, valid until the same method of
 * any box is next called.
 */
import { Construction, type Sodium } from "./sodium.ts";

export const enum ResponseAt {
  Nonce = 8,
  Box = 32,
}

/** A box is a Poly1305 tag and then the ciphertext. */
const TAG_BYTES = 16;
const KEY_BYTES = 32;
const NONCE_BYTES = 24;
const MAX_PACKET_BYTES = 0xffff;
const RESPONSE_MAGIC = Buffer.from("r6fnvWj8");
const PADDING_START = 0x80;

/** The client chooses the first half of the nonce. The second is zero in a query, and the server's in a response. */
export const CLIENT_NONCE_BYTES = 12;
/** What a query has besides its header and its padded message. */
export const SEAL_OVERHEAD = CLIENT_NONCE_BYTES + TAG_BYTES;
export const RESPONSE_OVERHEAD = ResponseAt.Box + TAG_BYTES;

/** Takes addresses, and a 64-bit length in two halves. Zero is success. */
type Cipher = (to: number, from: number, length: number, lengthHigh: 0, nonce: number, key: number) => number;

interface Wasm {
  /** Replaced whenever the memory grows. */
  HEAPU8: Uint8Array;
  _malloc(bytes: number): number;
  _crypto_box_easy_afternm: Cipher;
  _crypto_box_open_easy_afternm: Cipher;
  _crypto_box_curve25519xchacha20poly1305_easy_afternm: Cipher;
  _crypto_box_curve25519xchacha20poly1305_open_easy_afternm: Cipher;
}

/** A key, a nonce, a query and a response. The last two are apart, since whoever reads a response may send a query. */
let scratchAt: number | undefined;

export class Box {
  readonly #wasm: Wasm;
  readonly #seal: Cipher;
  readonly #open: Cipher;
  readonly #keyAt: number;
  readonly #nonceAt: number;
  readonly #packetAt: number;
  readonly #responseAt: number;
  /** Kept, since a view is slow to make and most packets have one size. It becomes empty when the memory grows. */
  #packet: Uint8Array = new Uint8Array(0);

  constructor(sodium: Sodium, construction: Construction) {
    // The package exports its WebAssembly module, but leaves it out of its types.
    const wasm = (this.#wasm = (sodium as Sodium & { libsodium: Wasm }).libsodium);
    const isSalsa = construction === Construction.XSalsa20;
    this.#seal = isSalsa ? wasm._crypto_box_easy_afternm : wasm._crypto_box_curve25519xchacha20poly1305_easy_afternm;
    this.#open = isSalsa
      ? wasm._crypto_box_open_easy_afternm
      : wasm._crypto_box_curve25519xchacha20poly1305_open_easy_afternm;
    this.#keyAt = scratchAt ??= wasm._malloc(KEY_BYTES + NONCE_BYTES + 2 * MAX_PACKET_BYTES);
    this.#nonceAt = this.#keyAt + KEY_BYTES;
    this.#packetAt = this.#nonceAt + NONCE_BYTES;
    this.#responseAt = this.#packetAt + MAX_PACKET_BYTES;
  }

  /** The header, the client's nonce and the sealed query, padded so that the packet has exactly `size` bytes. */
  seal(header: Uint8Array, query: Uint8Array, nonce: Uint8Array, size: number, key: Uint8Array): Uint8Array {
    const memory = this.#wasm.HEAPU8;
    const boxAt = this.#packetAt + header.length + CLIENT_NONCE_BYTES;
    const queryAt = boxAt + TAG_BYTES;
    const end = this.#packetAt + size;
    if (size > MAX_PACKET_BYTES || queryAt + query.length >= end) throw new Error("the query does not fit its packet");
    memory.fill(0, this.#nonceAt, end);
    memory.set(key, this.#keyAt);
    memory.set(nonce, this.#nonceAt);
    memory.set(header, this.#packetAt);
    memory.set(nonce, boxAt - CLIENT_NONCE_BYTES);
    memory.set(query, queryAt);
    memory[queryAt + query.length] = PADDING_START;
    this.#seal(boxAt, queryAt, end - queryAt, 0, this.#nonceAt, this.#keyAt);
    if (this.#packet.length !== size) this.#packet = memory.subarray(this.#packetAt, end);
    return this.#packet;
  }

  /** What `packet` holds, unpadded, if it is an authentic response to the query sealed with `nonce`. */
  open(packet: Uint8Array, nonce: Uint8Array, key: Uint8Array): Uint8Array | undefined {
    if (packet.length <= RESPONSE_OVERHEAD || packet.length > MAX_PACKET_BYTES) return undefined;
    for (let at = 0; at < ResponseAt.Nonce; at++) if (packet[at] !== RESPONSE_MAGIC[at]) return undefined;
    for (let at = 0; at < CLIENT_NONCE_BYTES; at++) if (packet[ResponseAt.Nonce + at] !== nonce[at]) return undefined;
    const memory = this.#wasm.HEAPU8;
    const boxAt = this.#responseAt + ResponseAt.Box;
    const start = boxAt + TAG_BYTES;
    let end = this.#responseAt + packet.length;
    memory.set(key, this.#keyAt);
    memory.set(packet, this.#responseAt);
    if (this.#open(start, boxAt, end - boxAt, 0, this.#responseAt + ResponseAt.Nonce, this.#keyAt) !== 0)
      return undefined;
    do end--;
    while (end > start && memory[end] === 0);
    return memory[end] === PADDING_START ? memory.subarray(start, end) : undefined;
  }
}
