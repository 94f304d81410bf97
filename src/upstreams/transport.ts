import type { Config } from "../config/schema.ts";
import type { Log } from "../observe/log.ts";
import type { Clock } from "../system/clock.ts";
import { copyOf } from "../wire/bytes.ts";
import { withQuestion } from "../wire/records.ts";

/** One query to one server, and the callbacks for its end. At most one is called, perhaps at once. */
export interface Exchange {
  /** From `encodeQuery`. Nobody changes it. */
  readonly query: Uint8Array;
  /** How long the caller means to wait. The caller keeps the time, and cancels. */
  readonly timeoutMs: number;
  /** A whole reply that has passed `isReplyTo`, except for its ID. The caller may edit it, but must not keep it. */
  succeed(reply: Uint8Array, relay?: string): void;
  /** With the cause in words. */
  fail(error: Error): void;
}

/** An exchange that has been sent. Once it has ended, its methods do nothing. */
export interface Pending {
  /** The reply is later than this server's round trips predict. Sends the query again, if that could help. */
  repeat(): void;
  /** The caller has run out of time. No callback follows. */
  cancel(): void;
}

/** What `send` returns for an exchange that has already failed. */
export const ENDED: Pending = { repeat() {}, cancel() {} };

/** One way of carrying queries to one server. It connects on first use, and again by itself after a failure. */
export abstract class Transport {
  /** Asks once. Waiting, repeating and asking elsewhere are the caller's job. It does not throw. */
  abstract send(exchange: Exchange): Pending;

  /** Does whatever the clock says is due, such as renewing a certificate. Called several times a second. */
  abstract maintain(): void;

  /** Fails the exchanges that are pending. */
  abstract close(): void;

  /** `send` for a caller that is not a client's miss, such as a probe or a command. The reply is the caller's own. */
  exchange(query: Uint8Array, timeoutMs: number, repeatAfterMs: number = Infinity): Promise<Uint8Array> {
    const { promise, resolve, reject } = Promise.withResolvers<Uint8Array>();
    const succeed = (reply: Uint8Array): void => resolve(copyOf(withQuestion(query, reply)));
    const pending = this.send({ query, timeoutMs, succeed, fail: reject });
    const repeat = repeatAfterMs < timeoutMs ? setTimeout(() => pending.repeat(), repeatAfterMs) : undefined;
    const timeout = setTimeout(() => {
      pending.cancel();
      reject(this.timeoutError(timeoutMs));
    }, timeoutMs);
    return promise.finally(() => [repeat, timeout].forEach(clearTimeout));
  }

  protected timeoutError(_timeoutMs: number): Error {
    return new Error("timed out");
  }
}

/** The server has asked to be left alone for a while (RFC 6585 §4). It is not down. */
export class Throttled extends Error {}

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
