/** The signature algorithms and DS digests that this resolver knows. A zone that uses only others is insecure. */
import { createPublicKey, hash, type KeyObject, verify, type webcrypto } from "node:crypto";
import { copyOf, readU16 } from "../wire/bytes.ts";
import { type DelegationSigner, type DnsKey, Dnskey } from "../wire/dnssec.ts";
import type { Name } from "../wire/name.ts";

/** RFC 3110 §2 and RFC 5702 §2. A longer key would let a zone use up our processor time. */
const MAX_RSA_MODULUS_BYTES = 512;
/** A key with a longer exponent never verifies, and would only take up memory. */
const MAX_RSA_EXPONENT_BYTES = 8;
const MAX_IMPORTED_KEYS = 4096;

type JsonWebKey = webcrypto.JsonWebKey;

interface Algorithm {
  hash: string | null;
  toJwk(publicKey: Uint8Array): JsonWebKey;
}

const base64url = (bytes: Uint8Array): string => bytes.toBase64({ alphabet: "base64url", omitPadding: true });

/** RFC 3110 §2: the exponent's length in one byte, or in two after a zero, then the exponent and the modulus. */
function rsaKey(key: Uint8Array): JsonWebKey {
  const exponentAt = key[0] === 0 ? 3 : 1;
  const modulusAt = exponentAt + (key[0] || readU16(key, 1));
  if (modulusAt - exponentAt > MAX_RSA_EXPONENT_BYTES || key.length - modulusAt > MAX_RSA_MODULUS_BYTES)
    throw new Error("the key is too long");
  return { kty: "RSA", e: base64url(key.subarray(exponentAt, modulusAt)), n: base64url(key.subarray(modulusAt)) };
}

/** RFC 6605 §4. */
function curveKey(crv: string): Algorithm["toJwk"] {
  return (key) => {
    const half = key.length >> 1;
    return { kty: "EC", crv, x: base64url(key.subarray(0, half)), y: base64url(key.subarray(half)) };
  };
}

const ALGORITHMS = new Map<number, Algorithm>([
  [5, { hash: "sha1", toJwk: rsaKey }],
  [7, { hash: "sha1", toJwk: rsaKey }],
  [8, { hash: "sha256", toJwk: rsaKey }],
  [10, { hash: "sha512", toJwk: rsaKey }],
  [13, { hash: "sha256", toJwk: curveKey("P-256") }],
  [14, { hash: "sha384", toJwk: curveKey("P-384") }],
  [15, { hash: null, toJwk: (key) => ({ kty: "OKP", crv: "Ed25519", x: base64url(key) }) }],
]);

export const enum DigestType {
  Sha1 = 1,
  Sha256 = 2,
  Sha384 = 4,
}

const DIGESTS = new Map<number, string>([
  [DigestType.Sha1, "sha1"],
  [DigestType.Sha256, "sha256"],
  [DigestType.Sha384, "sha384"],
]);

/** RFC 9905: signatures over SHA-1 prove nothing, unless the operator says that they do. */
export function supportsAlgorithm(algorithm: number, allowSha1: boolean): boolean {
  const known = ALGORITHMS.get(algorithm);
  return known !== undefined && (allowSha1 || known.hash !== "sha1");
}

export function supportsDigest(digestType: number): boolean {
  return DIGESTS.has(digestType);
}

/** RFC 4034 §5.1.4. `zone` is in lower case, and the digest type is a supported one. */
export function digestOf(zone: Name, key: DnsKey, digestType: number): Uint8Array {
  return hash(DIGESTS.get(digestType) ?? "", Buffer.concat([zone, key.data]), "buffer");
}

/** Whether a DS record is this key's. */
export function isDigestOf(
  { keyTag, algorithm, digestType, digest }: DelegationSigner,
  zone: Name,
  key: DnsKey,
): boolean {
  if (keyTag !== key.tag || algorithm !== key.algorithm || !supportsDigest(digestType)) return false;
  return Buffer.compare(digestOf(zone, key, digestType), digest) === 0;
}

/** A malformed key or signature verifies nothing. */
export function verifies(key: DnsKey, signed: Uint8Array, signature: Uint8Array): boolean {
  const algorithm = ALGORITHMS.get(key.algorithm);
  if (algorithm === undefined) return false;
  try {
    return verify(algorithm.hash, signed, { key: imported(key, algorithm), dsaEncoding: "ieee-p1363" }, signature);
  } catch {
    return false;
  }
}

/** By the key's bytes. An RSA key does its set-up on first use, which costs about as much as a verification. */
const importedKeys = new Map<string, KeyObject>();

function imported({ data }: DnsKey, algorithm: Algorithm): KeyObject {
  const id = data.toBase64();
  let key = importedKeys.get(id);
  if (key !== undefined) return key;
  if (importedKeys.size >= MAX_IMPORTED_KEYS) importedKeys.clear();
  key = createPublicKey({ format: "jwk", key: algorithm.toJwk(copyOf(data, Dnskey.PublicKey)) });
  importedKeys.set(id, key);
  return key;
}
