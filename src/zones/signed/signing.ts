import type { Nsec3Parameters } from "../../wire/dnssec.ts";

/** What loading has found out about a zone that was signed elsewhere. It is plain data, for the workers. */
export interface Signing {
  /** For a `Chain`. */
  chain: SharedArrayBuffer;
  /** Without these, the chain is of NSEC records. */
  nsec3: Nsec3Parameters | undefined;
  expiry: Expiry;
}

/** The record set that is the first to be left without a current signature. Times are in Unix seconds. */
export interface Expiry {
  /** Its name and type, for messages. */
  set: string;
  inception: number;
  expiration: number;
}
