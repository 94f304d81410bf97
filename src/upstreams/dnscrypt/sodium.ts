import type library from "libsodium-wrappers-sumo";

export type Sodium = typeof library;

/** Loaded on first use, since it costs about 10 MB and 20 ms. */
export async function loadSodium(): Promise<Sodium> {
  const { default: sodium } = await import("libsodium-wrappers-sumo");
  await sodium.ready;
  return sodium;
}

/** A certificate's `es-version`. */
export enum Construction {
  XSalsa20 = 1,
  XChaCha20 = 2,
}

/** A box is a Poly1305 tag and then the ciphertext. `sharedKey` throws for a weak key, and `open` for a forgery. */
export interface Cipher {
  sharedKey(publicKey: Uint8Array, secretKey: Uint8Array): Uint8Array;
  seal(message: Uint8Array, nonce: Uint8Array, key: Uint8Array): Uint8Array;
  open(box: Uint8Array, nonce: Uint8Array, key: Uint8Array): Uint8Array;
}

export function cipherFor(sodium: Sodium, construction: Construction): Cipher {
  if (construction === Construction.XSalsa20) {
    return {
      sharedKey: sodium.crypto_box_beforenm,
      seal: sodium.crypto_box_easy_afternm,
      open: sodium.crypto_box_open_easy_afternm,
    };
  }
  return {
    sharedKey: sodium.crypto_box_curve25519xchacha20poly1305_beforenm,
    seal: sodium.crypto_box_curve25519xchacha20poly1305_easy_afternm,
    open: sodium.crypto_box_curve25519xchacha20poly1305_open_easy_afternm,
  };
}
