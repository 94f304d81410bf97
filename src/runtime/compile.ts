import type { CompiledLists, ListSpec } from "../policy/lists/types.ts";

/** Compiles in a thread of its own, which holds up no query and takes its garbage with it when it ends. */
export async function compileOffThread(specs: ListSpec[], schedules: string[]): Promise<CompiledLists> {
  const thread = new Worker(new URL("./compile-thread.ts", import.meta.url));
  try {
    return await new Promise((resolve, reject) => {
      thread.onmessage = ({ data }: MessageEvent<CompiledLists>): void => resolve(data);
      thread.onerror = ({ message }): void => reject(new Error(`the lists could not be compiled: ${message}`));
      thread.addEventListener("close", () => reject(new Error("the thread that compiles the lists ended early")));
      thread.postMessage({ specs, schedules });
    });
  } finally {
    thread.terminate();
  }
}
