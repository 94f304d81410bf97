import type { Config } from "../config/schema.ts";
import type { Log } from "../observe/log.ts";
import type { Resolver } from "../query/resolver.ts";
import type { Clock } from "../system/clock.ts";

/** What every policy stage may use. */
export interface PolicyContext {
  config: Config;
  /** The whole chain, for a query from `Query.about`. It fails one that has been derived too many times over. */
  restart: Resolver;
  clock: Clock;
  log: Log;
}
