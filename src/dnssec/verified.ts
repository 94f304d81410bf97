/** Signatures that have been found to hold. A zone's denials repeat the same few records, whatever name is asked. */
import { joined, writeU16 } from "../wire/bytes.ts";
import type { DnsKey } from "../wire/dnssec.ts";
import { verifies } from "./algorithms.ts";

const MAX_REMEMBERED = 8192;

/** A digest of all that a verification depends on. Dates and trust in the key are not part of it, and are checked anew. */
const remembered = new Set<string>();
const lengths = new Uint8Array(4);

/** The same as `verifies`, at the cost of a hash if it has been true before. */
export function verifiesOnce(key: DnsKey, signed: Uint8Array, signature: Uint8Array): boolean {
  writeU16(lengths, 0, key.data.length);
  writeU16(lengths, 2, signature.length);
  const digest = Bun.SHA256.hash(joined([lengths, key.data, signature, signed]), "base64");
  if (remembered.has(digest)) return true;
  if (!verifies(key, signed, signature)) return false;
  if (remembered.size >= MAX_REMEMBERED) remembered.clear();
  remembered.add(digest);
  return true;
}
