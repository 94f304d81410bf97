/** The query logs and the application log. */
import * as v from "valibot";
import { typeFromText } from "../wire/types.ts";
import { suppliable } from "./supplied.ts";
import { about, choice, flag, integer, list, outputPath, parsed, table, text } from "./values.ts";

const format = about(v.optional(choice("tsv", "ltsv", "json"), "tsv"))`
  The log's format: "tsv" and "ltsv" are dnscrypt-proxy's, and "json" is one object a line`;
const file = about(v.optional(outputPath))`The file to write. Without it there is no log`;
export type LogFormat = v.InferOutput<typeof format>;

/** The keys that give a list a log of its matches. */
export const matchLog = {
  log_file: about(v.optional(outputPath))`A file in which to log the queries that this list blocks or allows`,
  log_format: format,
};

const recordType = parsed(
  (given) => typeFromText(given) ?? typeFromText(`TYPE${given}`),
  "a record type, such as 'DNSKEY' or 'TYPE65'",
);

const queryLog = table({
  file,
  format,
  ignored_qtypes: about(list(recordType))`Record types that are not logged, such as "DNSKEY"`,
});

const KEY_DIGITS = { "ipcrypt-deterministic": 32, "ipcrypt-nd": 32, "ipcrypt-ndx": 64, "ipcrypt-pfx": 64 };

const ipcrypt = choice("none", "ipcrypt-deterministic", "ipcrypt-nd", "ipcrypt-ndx", "ipcrypt-pfx");

const ipEncryption = v.pipe(
  table({
    algorithm: about(v.optional(ipcrypt, "none"))`How an address is encrypted`,
    ...suppliable("key", v.optional(v.pipe(text, v.trim(), v.toLowerCase()), ""))`
      The key: 32 hex digits, or 64 for "ipcrypt-ndx" and "ipcrypt-pfx"`,
  }),
  v.check(
    ({ algorithm, key, key_file, key_env }) =>
      algorithm === "none" ||
      // A command that writes no log leaves the key unread.
      (key === "" && (key_file ?? key_env) !== undefined) ||
      (key.length === KEY_DIGITS[algorithm] && /^[\da-f]+$/.test(key)),
    "key must be 32 hex digits, or 64 for ipcrypt-ndx and ipcrypt-pfx; make one with `openssl rand -hex 16` (or 32)",
  ),
  v.check(
    // Equal halves cancel out, and would leave every address as it is.
    ({ algorithm, key }) => algorithm !== "ipcrypt-pfx" || key.length !== 64 || key.slice(0, 32) !== key.slice(32),
    "the two halves of key must differ; make one with `openssl rand -hex 32`",
  ),
);

export const logSettings = {
  log_level: about(v.optional(integer(0, 6), 2))`
    The least severe messages in the application log: 0 debug, 1 info, 2 notice, 3 warning, 4 error. 5 and 6 silence
    it`,
  log_file: about(v.optional(outputPath))`A file for the application log, instead of standard error. It is not rotated`,
  log_format: about(v.optional(choice("text", "json"), "text"))`
    The application log's format. "json" is one object a line`,
  log_file_latest: about(flag(true))`Empty "log_file" at start`,
  use_syslog: about(flag(false))`
    Send the application log to "/dev/log", with facility "daemon". It wins over "log_file"`,
  log_files_max_size: about(v.optional(integer(0, 1_000_000), 10))`
    MiB at which a log of queries is rotated. 0 means 100`,
  log_files_max_age: about(v.optional(integer(0, 1_000_000), 7))`
    Days for which a rotated file is kept. 0 means no limit`,
  log_files_max_backups: about(v.optional(integer(0, 1_000_000), 1))`Rotated files kept for each log. 0 means no limit`,
  query_log: about(v.optional(queryLog, {}))`A log of the clients' queries`,
  nx_log: about(v.optional(table({ file, format }), {}))`
    A log of the queries that got NXDOMAIN from an upstream, not from the cache`,
  ip_encryption: about(v.optional(ipEncryption, {}))`Hides client addresses in the query logs and the recent queries`,
};
