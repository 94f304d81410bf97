import { type HashSeed, randomSeed } from "../../query/key.ts";
import { Buckets } from "./buckets.ts";
import { randomCookieSecret } from "./cookies.ts";

/** What all workers share. It is there even with no `[rate_limit]`, untouched, so that a reload can add one. */
export interface AbuseMemory {
  clients: SharedArrayBuffer;
  /** Apart from the clients' buckets, which random names must not push out. */
  names: SharedArrayBuffer;
  seed: HashSeed;
  cookieSecret: Uint8Array;
}

export function allocateAbuseMemory(): AbuseMemory {
  return {
    clients: Buckets.allocate(),
    names: Buckets.allocate(),
    seed: randomSeed(),
    cookieSecret: randomCookieSecret(),
  };
}
