/** Checks minisign signatures, both legacy and prehashed. */
import { createHash, createPublicKey, type KeyObject, verify } from "node:crypto";

export interface SignatureInfo {
  /** In seconds since 1970. Absent if the signer replaced minisign's usual trusted comment. */
  timestamp: number | undefined;
}

export interface MinisignKey {
  /** As the minisign tool prints it. */
  id: string;
  key: KeyObject;
}

// A key and a signature both start with two letters for the algorithm, then the key's ID.
const ID_AT = 2;
const BODY_AT = 10;
const KEY_BYTES = 32;
const SIGNATURE_BYTES = 64;
const LEGACY = "Ed";
const PREHASHED = "ED";
const TRUSTED_LABEL = "trusted comment: ";

function decode(line: string, length: number): Buffer | undefined {
  const bytes = Buffer.from(line, "base64");
  return bytes.length === length && bytes.toString("base64") === line.trim() ? bytes : undefined;
}

function algorithmOf(bytes: Buffer): string {
  return bytes.toString("latin1", 0, ID_AT);
}

function idOf(bytes: Buffer): string {
  return bytes.readBigUInt64LE(ID_AT).toString(16).toUpperCase().padStart(16, "0");
}

export function parseMinisignKey(text: string): MinisignKey {
  const bytes = decode(text.trim(), BODY_AT + KEY_BYTES);
  if (bytes === undefined || algorithmOf(bytes) !== LEGACY) {
    throw new Error("expected a minisign public key: the second line of its .pub file, 56 characters starting 'RW'");
  }
  const jwk = { kty: "OKP", crv: "Ed25519", x: bytes.toString("base64url", BODY_AT) };
  return { id: idOf(bytes), key: createPublicKey({ key: jwk, format: "jwk" }) };
}

/**
 * Throws unless `signatureFile` is this key's signature of `content`. The file name in the trusted comment is not
 * compared with anything, since a list may be saved under any name.
 */
export function verifyMinisign(content: Uint8Array, signatureFile: Buffer, { id, key }: MinisignKey): SignatureInfo {
  // The comment is signed as bytes, and Latin-1 keeps them whatever their encoding.
  const lines = signatureFile.toString("latin1").split(/\r?\n/);
  const [, signatureLine = "", commentLine = "", globalLine = ""] = lines.filter((line) => line.trim() !== "");
  const signed = decode(signatureLine, BODY_AT + SIGNATURE_BYTES);
  const globalSignature = decode(globalLine, SIGNATURE_BYTES);
  if (signed === undefined || globalSignature === undefined || !commentLine.startsWith(TRUSTED_LABEL)) {
    throw new Error("the signature file is not in minisign's four-line format");
  }
  const algorithm = algorithmOf(signed);
  if (algorithm !== LEGACY && algorithm !== PREHASHED) throw new Error("the signature uses an unknown algorithm");
  if (idOf(signed) !== id) throw new Error(`it is signed by key ${idOf(signed)}, but minisign_key is key ${id}`);

  const signature = signed.subarray(BODY_AT);
  const message = algorithm === PREHASHED ? createHash("blake2b512").update(content).digest() : content;
  if (!verify(null, message, key, signature)) {
    throw new Error("it has changed since it was signed, if only in its line endings or byte order mark");
  }
  const comment = Buffer.from(commentLine.slice(TRUSTED_LABEL.length), "latin1");
  if (!verify(null, Buffer.concat([signature, comment]), key, globalSignature)) {
    throw new Error("the signature's trusted comment has changed since it was signed");
  }
  const [, digits] = /\stimestamp:(\d{1,11})(?:\s|$)/.exec(commentLine) ?? [];
  return { timestamp: digits === undefined ? undefined : Number(digits) };
}
