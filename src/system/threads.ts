/** Each has its entry point in `runtime/worker` or `runtime/background`, as `NAME-thread.ts`. */
export type ThreadName = "worker" | "compile" | "local-names" | "zones" | "log" | "plugin-check";

export function startThread(name: ThreadName): Worker {
  // The binary holds all its modules in one folder.
  const folder = Bun.isStandaloneExecutable ? "." : `../runtime/${name === "worker" ? "worker" : "background"}`;
  return new Worker(new URL(`${folder}/${name}-thread.ts`, import.meta.url));
}
