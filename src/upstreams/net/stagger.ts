import { setTimeout as sleep } from "node:timers/promises";

/**
 * Starts each attempt once the one before has failed or has had `headStartMs`. The first to succeed wins, and if none
 * does, the error is the first one's. None is started after `signal` aborts.
 */
export async function stagger<T>(attempts: (() => Promise<T>)[], headStartMs: number, signal: AbortSignal): Promise<T> {
  signal.throwIfAborted();
  const [attempt, ...rest] = attempts;
  const first = attempt();
  if (rest.length === 0) return first;
  const tryRest = (): Promise<T> => stagger(rest, headStartMs, signal);
  const others = Promise.race([first.then(() => true), sleep(headStartMs, false, { signal })]).then(
    (won) => (won ? first : tryRest()),
    tryRest,
  );
  return Promise.any([first, others]).catch(() => first);
}
