import type { Config } from "../config/schema.ts";
import type { Log } from "../observe/log.ts";
import type { Pipeline } from "../pipeline/pipeline.ts";
import type { NetworkSet } from "../clients/networks.ts";
import type { Clock } from "../system/clock.ts";
import type { TlsCertificate } from "./certificates.ts";

/** What every listener is given. A reload replaces the fields, so they are read at each use. */
export interface ListenerContext {
  pipeline: Pipeline;
  config: Config;
  /** `proxy_protocol_from`. */
  proxies: NetworkSet;
  /** This worker's share of open connections. */
  connectionLimit: number;
  clock: Clock;
  log: Log;
}

export interface Listener {
  /** Takes no new clients. When `draining`, its socket stays bound, and replies that are owed still go out. */
  close(draining?: boolean): void;
  /** Serves new clients with this certificate, and drops no query. If it rejects, the old one is still served. */
  renew?(certificate: TlsCertificate): void | Promise<void>;
  /** Called several times a second. */
  maintain?(): void;
}
