import type { Log } from "../observe/log.ts";
import type { Resolver } from "../query/resolver.ts";
import type { Clock } from "../system/clock.ts";

/** What every listener is given. */
export interface ListenerContext {
  /** Gives finished replies. It neither throws nor rejects. */
  pipeline: Resolver;
  clock: Clock;
  log: Log;
}

export interface Listener {
  close(): void;
}
