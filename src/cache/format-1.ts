/**
 * How format 1, of snapshots and of answers in Redis, knew an upstream set: by the names of its servers alone.
 * Its entries are laid out as today's, and have no security status or extended error.
 */
import { defaultNames, type Routing } from "../upstreams/routes.ts";

const DEFAULT_SET = 0;

/** Today's number for each set, by its number in format 1. Its answers were not validated, so no validated set has any. */
export function setsByOldNumber({ sets, defaultSet, isValidated }: Routing): Map<number, number> {
  if (isValidated) return new Map();
  return new Map(
    sets
      .entries()
      .map(([set, steps]) => [set === defaultSet ? DEFAULT_SET : Bun.hash.crc32(JSON.stringify(steps)) | 1, set]),
  );
}

/** How a format 1 snapshot's header identifies the default servers. */
export function oldFingerprint(routing: Routing): number {
  return Bun.hash.crc32(defaultNames(routing).toSorted().join()) | 0;
}

/** How format 1's keys in Redis identify the default servers. */
export function oldRedisKeyPart(routing: Routing): string {
  return Bun.hash.xxHash64(JSON.stringify(defaultNames(routing).toSorted())).toString(16);
}
