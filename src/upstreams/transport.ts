import type { Config } from "../config/schema.ts";
import type { Log } from "../observe/log.ts";
import type { Clock } from "../system/clock.ts";

/** One way of carrying queries to one server. It connects on first use, and again by itself after a failure. */
export interface Transport {
  /**
   * Sends a query from `encodeQuery`, which it must not change, and resolves with a whole reply that has passed
   * `isReplyTo`. The caller owns the reply and ignores its ID. Rejects within `timeoutMs`, with the cause in words.
   * It asks once: trying again, here or elsewhere, is the caller's job.
   */
  exchange(query: Uint8Array, timeoutMs: number): Promise<Uint8Array>;
  /** Does whatever the clock says is due, such as renewing a certificate. Called several times a second. */
  maintain(): void;
  close(): void;
}

/** Finds the IP addresses of a server that is known only by name. Rejects if it finds none. */
export type HostLookup = (host: string, timeoutMs: number) => Promise<string[]>;

/** What a transport is given besides its target. */
export interface TransportContext<Keys extends keyof Config = keyof Config> {
  /** The server's name, for the log. */
  name: string;
  settings: Pick<Config, Keys>;
  clock: Clock;
  log: Log;
  lookup: HostLookup;
}
