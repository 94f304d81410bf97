/** The query logs and the application log. docs/reference/logs.md says what each setting means. */
import * as v from "valibot";
import { typeFromText } from "../wire/types.ts";
import { suppliable } from "./supplied.ts";
import { choice, flag, integer, list, outputPath, parsed, table, text } from "./values.ts";

const format = v.optional(choice("tsv", "ltsv", "json"), "tsv");
export type LogFormat = v.InferOutput<typeof format>;

/** The keys that give a list a log of its matches. */
export const matchLog = { log_file: v.optional(outputPath), log_format: format };

const recordType = parsed(
  (given) => typeFromText(given) ?? typeFromText(`TYPE${given}`),
  "a record type, such as 'DNSKEY' or 'TYPE65'",
);

const KEY_DIGITS = { "ipcrypt-deterministic": 32, "ipcrypt-nd": 32, "ipcrypt-ndx": 64, "ipcrypt-pfx": 64 };

const ipEncryption = v.pipe(
  table({
    algorithm: v.optional(choice("none", "ipcrypt-deterministic", "ipcrypt-nd", "ipcrypt-ndx", "ipcrypt-pfx"), "none"),
    ...suppliable("key", v.optional(v.pipe(text, v.trim(), v.toLowerCase()), "")),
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
  log_file: v.optional(outputPath),
  log_format: v.optional(choice("text", "json"), "text"),
  log_file_latest: flag(true),
  use_syslog: flag(false),
  log_files_max_size: v.optional(integer(0, 1_000_000), 10),
  log_files_max_age: v.optional(integer(0, 1_000_000), 7),
  log_files_max_backups: v.optional(integer(0, 1_000_000), 1),
  query_log: v.optional(table({ file: v.optional(outputPath), format, ignored_qtypes: list(recordType) }), {}),
  nx_log: v.optional(table({ file: v.optional(outputPath), format }), {}),
  ip_encryption: v.optional(ipEncryption, {}),
};
