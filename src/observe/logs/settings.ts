/** The logs that a configuration switches on. */
import type { LogFormat } from "../../config/logs.ts";
import type { Config } from "../../config/schema.ts";

const MIB = 1 << 20;
const DAY_MS = 86_400_000;
/** What `log_files_max_size = 0` means to dnscrypt-proxy. */
const UNSET_SIZE_MIB = 100;

/** dnscrypt-proxy's tables are lists under these names. */
const TABLES = [
  "blocked_names",
  "allowed_names",
  "blocked_ips",
  "allowed_ips",
  "blacklist",
  "whitelist",
  "ip_blacklist",
] as const;

export interface Destination {
  path: string;
  format: LogFormat;
}

export interface LogRotation {
  maxBytes: number;
  maxAgeMs: number;
  maxBackups: number;
}

/** Lease names or MAC addresses, by the text of an IP address. */
export type DeviceLabels = ReadonlyMap<string, string | undefined>;

export interface LogSettings {
  queries: Destination | undefined;
  nx: Destination | undefined;
  lists: Map<string, Destination>;
  rotation: LogRotation;
  encryption: Config["ip_encryption"];
}

/** `undefined` if no log is on. */
export function logSettingsOf(config: Config): LogSettings | undefined {
  const queries = destination(config.query_log.file, config.query_log.format);
  const nx = destination(config.nx_log.file, config.nx_log.format);
  const lists = new Map<string, Destination>();
  for (const [name, list] of [
    ...TABLES.map((table) => [table, config[table]] as const),
    ...Object.entries(config.lists),
  ]) {
    if (list.log_file !== undefined) lists.set(name, { path: list.log_file, format: list.log_format });
  }
  if (queries === undefined && nx === undefined && lists.size === 0) return undefined;
  const rotation = {
    maxBytes: (config.log_files_max_size || UNSET_SIZE_MIB) * MIB,
    maxAgeMs: config.log_files_max_age * DAY_MS || Infinity,
    maxBackups: config.log_files_max_backups || Infinity,
  };
  return { queries, nx, lists, rotation, encryption: config.ip_encryption };
}

function destination(path: string | undefined, format: LogFormat): Destination | undefined {
  return path === undefined ? undefined : { path, format };
}
