import type { ExtendedError } from "../wire/edns.ts";
import { type Rcode, rcodeOf } from "../wire/header.ts";
import { MAX_TTL, type RecordSpan } from "../wire/records.ts";
import { Packet } from "./packet.ts";

const HEADER_RCODE_BITS = 4;

/** No cache entry has this number. */
export const NO_ENTRY = 0;

/** Where an answer came from. */
export enum Source {
  /** Nothing is sent. */
  Dropped,
  /** The query was malformed, unsupported or not allowed. */
  Rejected,
  /** Answered by the configuration, not by an upstream. */
  Local,
  Blocked,
  Cache,
  Stale,
  Upstream,
  Failed,
  /** The client is over its rate limit. Queries that get silence for it are counted here too. */
  Limited,
}

/** What this resolver's own DNSSEC validation made of an answer (RFC 4035 §4.3). The numbers are stored. */
export enum Security {
  Unchecked,
  Insecure,
  Secure,
  Bogus,
}

/**
 * A reply before it is finished: a whole message with the query's question and no OPT record. The pipeline's last step
 * fits it to the client. Several queries may share one answer, so a stage makes a new one rather than edit it.
 */
export class Answer extends Packet {
  source = Source.Dropped;
  /** The bits of the response code that do not fit in the header (RFC 6891 §6.1.3). */
  extendedRcode = 0;
  /** From an upstream that was sent a subnet: the length of the prefix that its answer holds for. */
  scopeBits = 0;
  /** The upstream that gave it just now. */
  server: string | undefined = undefined;
  /** The relay that it came through. */
  relay: string | undefined = undefined;
  /** Where its records lie, if it has just been read from an upstream's reply. */
  records: RecordSpan[] | undefined = undefined;
  error: ExtendedError | undefined = undefined;
  security = Security.Unchecked;
  /** From validation: the most that its signatures allow any TTL to be raised to (RFC 4035 §5.3.3). */
  maxTtl = MAX_TTL;
  /** The cache entry that it is an unchanged copy of, if it is a hit. */
  entry = NO_ENTRY;

  static of(message: Uint8Array, source: Source, error?: ExtendedError): Answer {
    return new Answer(message.length).fill(message).from(source, error);
  }

  /** The copy has its own memory, since a listener takes back the buffer that it lent. */
  copy(): Answer {
    const copy = Answer.of(this.message, this.source, this.error);
    copy.security = this.security;
    return copy;
  }

  /** With its extended bits. */
  get rcode(): Rcode {
    return (this.extendedRcode << HEADER_RCODE_BITS) | rcodeOf(this.bytes);
  }

  /** Whether an upstream gave it, now or earlier. Only such answers are filtered. */
  get isRemote(): boolean {
    return this.source === Source.Cache || this.source === Source.Stale || this.source === Source.Upstream;
  }

  /** Names the same upstream and relay as the answer that it was made from. */
  copyUpstreamFrom({ server, relay }: Answer): void {
    this.server = server;
    this.relay = relay;
  }

  from(source: Source, error?: ExtendedError): this {
    this.source = source;
    this.error = error;
    this.security = Security.Unchecked;
    this.extendedRcode = 0;
    this.server = this.relay = undefined;
    this.entry = NO_ENTRY;
    return this;
  }
}

export const DROPPED = new Answer(0);
