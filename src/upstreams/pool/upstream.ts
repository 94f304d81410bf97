import type { Server } from "../server.ts";
import type { Transport } from "../transport.ts";
import type { Health } from "./health.ts";

/** A server, as one worker uses it. */
export interface Upstream {
  server: Server;
  health: Health;
  transport: Transport;
}

export function isHealthy(upstream: Upstream): boolean {
  return !upstream.health.down;
}
