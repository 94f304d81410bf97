/** The old process's wait for the one that is to replace it. */

const MAX_START_MS = 60_000;
/** For a signal that has been sent to reach its handler. */
const SIGNAL_MS = 100;

/**
 * Gives what went wrong, if the successor exits or hangs. One that serves tells this process to stop, and once that is
 * `stopped` it is left alone.
 */
export async function watchSuccessor(
  successor: Bun.Subprocess,
  stopped: Promise<unknown>,
  limitMs: number = MAX_START_MS,
): Promise<string> {
  const isLateAfter = (ms: number): Promise<boolean> =>
    Promise.race([Promise.race([successor.exited, stopped]).then(() => false), Bun.sleep(ms).then(() => true)]);
  if (await isLateAfter(limitMs)) {
    // Suspend it first. If it were killed just after telling this process to stop, neither would be left.
    successor.kill("SIGSTOP");
    const hangs = await isLateAfter(SIGNAL_MS);
    successor.kill(hangs ? "SIGKILL" : "SIGCONT");
    if (hangs) return `was not serving after ${limitMs / 1000} s, and has been killed`;
  }
  return `exited with ${await successor.exited}`;
}
