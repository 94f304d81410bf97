/** Post-quantum DNSCrypt: an X-Wing key exchange, and tickets that keep its large ciphertext out of later queries. */
import { createHash, createHmac } from "node:crypto";
import type { Clock } from "../../system/clock.ts";
import { OverdueDetector } from "../net/overdue.ts";
import { Box, SEAL_OVERHEAD } from "./box.ts";
import type { DnsCryptCertificate } from "./certificate.ts";
import { type TicketGrant, splitControl } from "./control.ts";
import type { PacketShape } from "./padding.ts";
import type { Sealer, Session } from "./session.ts";
import { Construction, type Sodium } from "./sodium.ts";

const FIRST_BLOCK = Uint8Array.of(1);
const SEED_BYTES = 64;
const LEAST_RESUMED_PADDED = 256;
const RESUME_MAGIC = Buffer.from("PQResume");
const FULL_KEY_LABEL = Buffer.from("DNSCrypt-PQ-v1");
const RESUME_SECRET_LABEL = Buffer.from("DNSCrypt-PQ-resume-secret-v1");
const RESUMED_KEY_LABEL = Buffer.from("DNSCrypt-PQ-resumed-query-v1");

/** How a query tells the server its key: by the ciphertext, or by a ticket. */
interface KeyHeader {
  header: Uint8Array;
  shape: PacketShape;
  keyFor(nonce: Uint8Array): Uint8Array;
}

/** One block of HKDF-SHA256 (RFC 5869). `hkdfSync` refuses an `info` as long as that of the full key. */
function derive(secret: Uint8Array, salt: Uint8Array[], info: Uint8Array): Uint8Array {
  const extracted = createHmac("sha256", Buffer.concat(salt)).update(secret).digest();
  return createHmac("sha256", extracted).update(info).update(FIRST_BLOCK).digest();
}

function keyHeader(header: Uint8Array, leastPadded: number, keyFor: KeyHeader["keyFor"]): KeyHeader {
  return { header, shape: { overhead: header.length + SEAL_OVERHEAD, leastPadded, aligns: "query" }, keyFor };
}

export class PostQuantumSession implements Session {
  readonly #box: Box;
  readonly #full: KeyHeader;
  /** A server drops queries with a ticket that it no longer knows, so an overdue reply discards the ticket. */
  readonly #resumedReplies = new OverdueDetector();
  #resumed: KeyHeader | undefined;
  #ticketExpiresAt = 0;

  constructor(
    private readonly sodium: Sodium,
    readonly certificate: DnsCryptCertificate,
    private readonly clock: Clock,
    seed: Uint8Array = crypto.getRandomValues(new Uint8Array(SEED_BYTES)),
  ) {
    const { resolverKey, clientMagic, context } = certificate;
    const { ciphertext, sharedSecret } = sodium.crypto_kem_xwing_enc_deterministic(resolverKey, seed);
    const salt = [Uint8Array.of(0, Construction.XWing), clientMagic];
    const key = derive(sharedSecret, salt, Buffer.concat([FULL_KEY_LABEL, context, ciphertext]));
    this.#box = new Box(sodium, Construction.XWing);
    this.#full = keyHeader(Buffer.concat([clientMagic, ciphertext]), 0, () => key);
  }

  sealer(timeoutMs: number): Sealer {
    const sentAt = this.clock.now();
    if (this.#resumedReplies.isOverdue(sentAt) || sentAt >= this.#ticketExpiresAt) this.#dropTicket();
    const used = this.#resumed ?? this.#full;
    if (used !== this.#full) this.#resumedReplies.sent(sentAt, timeoutMs);
    let key: Uint8Array | undefined;
    return {
      shape: used.shape,
      seal: (query, nonce, size) => this.#box.seal(used.header, query, nonce, size, (key = used.keyFor(nonce))),
      open: (packet, nonce) => {
        if (key === undefined) return undefined;
        const plain = this.#box.open(packet, nonce, key);
        const response = plain && splitControl(plain);
        if (response === undefined) return undefined;
        if (used !== this.#full || this.#resumed === undefined) this.#resumedReplies.replied(this.clock.now() - sentAt);
        if (response.grant !== undefined) this.#keepTicket(response.grant, key, nonce);
        return response.message;
      },
    };
  }

  withNewKey(): Session {
    return new PostQuantumSession(this.sodium, this.certificate, this.clock);
  }

  /** Over TCP, a dead ticket may show as a closed connection. */
  noteFailure(): void {
    this.#dropTicket();
  }

  /** `key` and `nonce` are those of the query whose response carried the ticket. */
  #keepTicket({ ticket, lifetimeSeconds }: TicketGrant, key: Uint8Array, nonce: Uint8Array): void {
    const { clientMagic } = this.certificate;
    const secret = derive(key, [clientMagic, nonce], RESUME_SECRET_LABEL);
    const info = Buffer.concat([RESUMED_KEY_LABEL, createHash("sha256").update(ticket).digest()]);
    const header = Buffer.concat([RESUME_MAGIC, Uint8Array.of(ticket.length >> 8, ticket.length), ticket]);
    this.#resumed = keyHeader(header, LEAST_RESUMED_PADDED, (next) => derive(secret, [clientMagic, next], info));
    this.#ticketExpiresAt = this.clock.now() + lifetimeSeconds * 1000;
  }

  #dropTicket(): void {
    this.#resumed = undefined;
  }
}
