import type { CompiledLists, ListSpec } from "../policy/lists/types.ts";
import { startThread } from "../system/threads.ts";

/** Compiles in a thread of its own, which holds up no query and takes its garbage with it when it ends. */
export function compileOffThread(specs: ListSpec[], schedules: string[]): Promise<CompiledLists> {
  const thread = startThread("compile");
  let compiled: CompiledLists | undefined;
  let cause = "its thread ended early";
  thread.onmessage = ({ data }: MessageEvent<CompiledLists>): void => {
    compiled = data;
    thread.terminate();
  };
  thread.onerror = ({ message }): void => void (cause = message);
  thread.postMessage({ specs, schedules });
  // A thread that started before this one had gone would take over its memory, and never give it back.
  return new Promise((resolve, reject) => {
    thread.addEventListener("close", () =>
      compiled === undefined ? reject(new Error(`the lists could not be compiled: ${cause}`)) : resolve(compiled),
    );
  });
}
