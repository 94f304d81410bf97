/** Client addresses as the logs show them: plain, or encrypted by draft-denis-ipcrypt. */
import type { Config } from "../../config/schema.ts";
import { type Address, addressFromBytes, addressToBytes, formatAddress } from "../../wire/address.ts";

const ND_TWEAK_BYTES = 8;
const NDX_TWEAK_BYTES = 16;

export type ShowClient = (address: Address) => string;

export async function clientFormatter({ algorithm, key: hex }: Config["ip_encryption"]): Promise<ShowClient> {
  if (algorithm === "none") return formatAddress;
  const { default: sodium } = await import("libsodium-wrappers-sumo");
  await sodium.ready;
  const key = Uint8Array.fromHex(hex);
  const encrypt: (bytes: Uint8Array) => string = {
    "ipcrypt-deterministic": (bytes: Uint8Array) => asAddress(sodium.crypto_ipcrypt_encrypt(bytes, key)),
    "ipcrypt-pfx": (bytes: Uint8Array) => asAddress(sodium.crypto_ipcrypt_pfx_encrypt(bytes, key)),
    "ipcrypt-nd": (bytes: Uint8Array) => sodium.crypto_ipcrypt_nd_encrypt(bytes, tweak(ND_TWEAK_BYTES), key).toHex(),
    "ipcrypt-ndx": (bytes: Uint8Array) => sodium.crypto_ipcrypt_ndx_encrypt(bytes, tweak(NDX_TWEAK_BYTES), key).toHex(),
  }[algorithm];
  return (address) => encrypt(addressToBytes(address));
}

function asAddress(bytes: Uint8Array): string {
  return formatAddress(addressFromBytes(bytes));
}

function tweak(bytes: number): Uint8Array {
  return crypto.getRandomValues(new Uint8Array(bytes));
}
