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
  /** The post-quantum key exchange, with XChaCha20. */
  XWing = 3,
}
