/** Bun looks at its timeouts this often, and may end one that much early. */
const TICK_SECONDS = 4;
const MAX_SECONDS = 255;

/** What to tell Bun, so that it waits at least `seconds` if it can. */
export function bunTimeout(seconds: number): number {
  return Math.min(Math.ceil(seconds) + TICK_SECONDS, MAX_SECONDS);
}
