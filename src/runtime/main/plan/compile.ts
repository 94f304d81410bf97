import type { CompiledLists, ListSpec } from "../../../policy/lists/types.ts";
import { pipeWaitMs } from "../../../system/files.ts";
import { startThread, type ThreadName } from "../../../system/threads.ts";

/** Far more than the largest lists take. It ends the wait for a read that hangs, as on a lost network mount. */
const MAX_MINUTES = 10;

export interface CompileJob {
  specs: ListSpec[];
  schedules: string[];
  pipeWaitMs: number;
  /** The fingerprint of the lists in use. */
  known: string | undefined;
}

/** If nothing has changed since `previous`, that is the result. */
export async function compileOffThread(
  specs: ListSpec[],
  schedules: string[],
  previous?: CompiledLists,
): Promise<CompiledLists> {
  const order: CompileJob = { specs, schedules, pipeWaitMs, known: previous?.fingerprint };
  const compiled = (await inThread<CompiledLists | null>("compile", "the lists", order)) ?? previous;
  if (compiled === undefined) throw new Error("the lists could not be compiled: its thread gave nothing");
  return compiled;
}

/**
 * Has a thread of its own answer one order, so that the work holds up no query and takes its garbage with it when it
 * ends. `what` names the things that it compiles.
 */
export function inThread<Result>(name: ThreadName, what: string, order: unknown): Promise<Result> {
  const thread = startThread(name);
  let compiled: Result | undefined;
  let cause = "its thread ended early";
  thread.onmessage = ({ data }: MessageEvent<Result>): void => {
    compiled = data;
    thread.terminate();
  };
  thread.onerror = ({ message }): void => void (cause = message);
  thread.postMessage(order);
  // A thread that started before this one had gone would take over its memory, and never give it back.
  return new Promise((resolve, reject) => {
    const fail = (why: string): void => reject(new Error(`${what} could not be compiled: ${why}`));
    const deadline = setTimeout(() => {
      thread.terminate();
      fail(`they were not read within ${MAX_MINUTES} minutes; check their disk`);
    }, MAX_MINUTES * 60_000);
    thread.addEventListener("close", () => {
      clearTimeout(deadline);
      if (compiled === undefined) fail(cause);
      else resolve(compiled);
    });
  });
}
