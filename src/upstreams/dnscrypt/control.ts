/** A post-quantum response starts with a control block, which may grant a ticket. */
import { copyOf, readU16, readU32 } from "../../wire/bytes.ts";

export interface TicketGrant {
  ticket: Uint8Array;
  lifetimeSeconds: number;
}

const enum At {
  Length = 0,
  Magic = 2,
  Version = 6,
  Lifetime = 7,
  TicketLength = 11,
  Ticket = 13,
}

const MAGIC = readU32(Buffer.from("PQDR"), 0);
const VERSION = 1;
/** Tickets have about 130 bytes. One longer than the ciphertext that it replaces would save nothing. */
const MAX_TICKET_BYTES = 1120;

/** A block of an unknown kind is skipped. A malformed one spoils the response. */
export function splitControl(plain: Uint8Array): { message: Uint8Array; grant?: TicketGrant } | undefined {
  const end = At.Magic + readU16(plain, At.Length);
  if (end > plain.length) return undefined;
  const message = plain.subarray(end);
  if (end <= At.Version || readU32(plain, At.Magic) !== MAGIC || plain[At.Version] !== VERSION) return { message };
  const lifetimeSeconds = readU32(plain, At.Lifetime);
  const length = readU16(plain, At.TicketLength);
  if (lifetimeSeconds === 0 || length === 0 || At.Ticket + length !== end) return undefined;
  if (length > MAX_TICKET_BYTES) return { message };
  return { message, grant: { ticket: copyOf(plain, At.Ticket, end), lifetimeSeconds } };
}
