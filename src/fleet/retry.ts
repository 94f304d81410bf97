const MAX_ATTEMPTS = 64;
const MAX_BACKOFF_MS = 20;

/** Another instance got in first. */
export const CONFLICT: unique symbol = Symbol("conflict");

/** Repeats a compare-and-set of `key` until no other instance gets in first. */
export async function retryOnConflict<Result>(
  key: string,
  attempt: () => Promise<Result | typeof CONFLICT>,
): Promise<Result> {
  for (let count = 0; count < MAX_ATTEMPTS; count++) {
    const result = await attempt();
    if (result !== CONFLICT) return result;
    await Bun.sleep(Math.random() * Math.min(count, MAX_BACKOFF_MS));
  }
  throw new Error(`other instances changed ${key} ${MAX_ATTEMPTS} times in a row`);
}
