/** The certificate hashes of a DNS stamp. */
import { hash, X509Certificate } from "node:crypto";
import type { DetailedPeerCertificate } from "node:tls";

/** Real chains hold two to four certificates. */
const MAX_CHAIN_LENGTH = 10;
/** In DER, a length byte with this bit set counts the bytes of the length that follow it. */
const LONG_LENGTH = 0x80;

/** The SHA-256 of a certificate's `tbsCertificate`, the first element of its outer sequence (RFC 5280 §4.1). */
export function pinOf({ raw }: X509Certificate): Buffer {
  const start = contentsOf(raw, 0).start;
  return hash("sha256", raw.subarray(start, contentsOf(raw, start).end), "buffer");
}

function contentsOf(der: Buffer, elementAt: number): { start: number; end: number } {
  const lengthByte = der[elementAt + 1];
  const extraBytes = lengthByte & LONG_LENGTH ? lengthByte - LONG_LENGTH : 0;
  const start = elementAt + 2 + extraBytes;
  return { start, end: start + (extraBytes === 0 ? lengthByte : der.readUIntBE(elementAt + 2, extraBytes)) };
}

/** The certificates that a TLS socket reports, leaf first. */
export function chainOf(leaf: DetailedPeerCertificate): X509Certificate[] {
  const chain = [leaf];
  for (let next = leaf.issuerCertificate; next?.raw && !chain.includes(next); next = next.issuerCertificate) {
    if (chain.push(next) === MAX_CHAIN_LENGTH) break;
  }
  return chain.map(({ raw }) => new X509Certificate(raw));
}

/** Whether the leaf, or a CA above it, is pinned. Anyone can append a certificate, so each link is verified. */
export function isPinned(chain: X509Certificate[], pins: Uint8Array[]): boolean {
  for (const [depth, certificate] of chain.entries()) {
    if (depth > 0 && !issued(certificate, chain[depth - 1])) return false;
    const found = pinOf(certificate);
    if (pins.some((pin) => found.equals(pin))) return true;
  }
  return false;
}

function issued(issuer: X509Certificate, subject: X509Certificate): boolean {
  return issuer.ca && subject.verify(issuer.publicKey);
}
