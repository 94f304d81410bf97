/** The options of `resolver` without a command. Most are dnscrypt-proxy's. */
import { resolve } from "node:path";
import { type OptionValues, UsageError } from "../command.ts";

const SWITCH = { type: "boolean" } as const;
const VALUE = { type: "string" } as const;

export const FLAGS = {
  version: SWITCH,
  check: SWITCH,
  "check-config": SWITCH,
  list: SWITCH,
  "list-all": SWITCH,
  "include-relays": SWITCH,
  json: SWITCH,
  resolve: VALUE,
  "show-certs": SWITCH,
  pidfile: VALUE,
  loglevel: VALUE,
  logfile: VALUE,
  "logfile-truncate": SWITCH,
  syslog: SWITCH,
  "netprobe-timeout": VALUE,
  service: VALUE,
} as const;

export type Flags = OptionValues<typeof FLAGS>;

export const NO_SERVICE_MANAGER =
  "-service is not supported: install the systemd unit scripts/deploy/resolver.service, then use systemctl";

/** The settings that the flags stand for. */
export function settingsFrom(flags: Flags): Record<string, unknown> {
  const settings = {
    log_level: numberFrom(flags.loglevel, /^[0-6]$/, "-loglevel takes a number from 0 to 6"),
    log_file: flags.logfile ? resolve(flags.logfile) : undefined,
    log_file_latest: flags["logfile-truncate"],
    use_syslog: flags.syslog,
    netprobe_timeout: numberFrom(flags["netprobe-timeout"], /^-?\d+$/, "-netprobe-timeout takes whole seconds"),
  };
  return Object.fromEntries(Object.entries(settings).filter(([, value]) => value !== undefined));
}

function numberFrom(text: string | undefined, form: RegExp, expected: string): number | undefined {
  if (text === undefined) return undefined;
  if (form.test(text)) return Number(text);
  throw new UsageError(`${expected}, not '${text}'`);
}
