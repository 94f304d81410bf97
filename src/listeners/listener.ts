import type { Log } from "../observe/log.ts";
import type { Pipeline } from "../pipeline/pipeline.ts";
import type { Clock } from "../system/clock.ts";

/** What every listener is given. */
export interface ListenerContext {
  pipeline: Pipeline;
  clock: Clock;
  log: Log;
}

export interface Listener {
  close(): void;
}
