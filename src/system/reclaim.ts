/** Gives back the memory that would otherwise accumulate with each reload. */

/** Discarding compiled code makes a thread as slow as after a start, until its busy paths are compiled again. */
export const RELOADS_PER_DISCARD = 16;

let reloads = 0;

/** Call it after each reload. The thread's number sets its turn, so that the workers do not all slow down at once. */
export function reclaimAfterReload(thread: number, { fully }: { fully: boolean }): void {
  // Compiled code only grows as rare paths get hot, and its small blocks keep the allocator's pages in use.
  if ((++reloads + thread) % RELOADS_PER_DISCARD === 0) Bun.shrink();
  else Bun.gc(fully);
}
