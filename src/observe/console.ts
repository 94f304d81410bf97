/** Where the application log goes: standard error, the journal, a file or syslog. */
import { constants, fstatSync, openSync, writeSync } from "node:fs";
import type { Config } from "../config/schema.ts";
import { messageOf } from "../system/errors.ts";
import { localDate } from "../system/local-time.ts";
import { sendToUnix } from "../system/notify.ts";
import { Level, type LogSink } from "./log.ts";
import { StandardStream } from "./standard-stream.ts";

const QUIET_MS = 10_000;
const MAX_REMEMBERED = 256;
const STDERR = 2;
const SETTLE_MS = 1000;
const DAEMON_FACILITY = 3 << 3; // RFC 5424 §6.2.1
const SEVERITY = { [Level.Debug]: 7, [Level.Info]: 6, [Level.Notice]: 5, [Level.Warning]: 4, [Level.Error]: 3 };

export const LOG_FILE_MODE = 0o640;
/** These cannot be opened by name when they are sockets, as under systemd, or belong to another user. */
export const STANDARD_STREAMS = new Map([
  ["/dev/stdout", 1],
  ["/dev/stderr", STDERR],
]);

type LogSettings = Pick<Config, "log_file" | "log_file_latest" | "log_format" | "use_syslog">;
type Format = (level: Level, message: string) => string;

interface Layout {
  whole: Format;
  /** For the journal and syslog, which keep the time and the level themselves. */
  bare: Format;
}

const LAYOUTS: Record<Config["log_format"], Layout> = {
  text: { whole: timestamped, bare: (_, message) => printable(message) },
  json: { whole: asJson, bare: asJson },
};

const streams = new Map<number, StandardStream>();

export function droppedConsoleLines(): number {
  return streams.values().reduce((sum, { dropped }) => sum + dropped, 0);
}

/** Call it before exiting. It gives a slow reader a moment to take what is left. */
export async function settleConsole(): Promise<void> {
  await Promise.all(streams.values().map((stream) => stream.settle(SETTLE_MS)));
}

export function consoleSink(format: Config["log_format"] = "text"): LogSink {
  return withoutRepeats(standardError(LAYOUTS[format]));
}

/** Throws if `log_file` cannot be opened. A message that syslog or the file does not take goes to standard error. */
export function applicationSink(
  { log_file, log_file_latest, log_format, use_syslog }: LogSettings,
  syslogSocket: string = "/dev/log",
): LogSink {
  const layout = LAYOUTS[log_format];
  if (use_syslog) return withoutRepeats(syslog(syslogSocket, layout));
  return log_file === undefined ? consoleSink(log_format) : withoutRepeats(file(log_file, log_file_latest, layout));
}

function standardError({ whole, bare }: Layout): LogSink {
  return standardStream(
    STDERR,
    isJournal() ? (level, message) => `<${SEVERITY[level]}>${bare(level, message)}` : whole,
  );
}

function standardStream(fd: number, format: Format): LogSink {
  const stream = streams.get(fd) ?? new StandardStream(fd);
  streams.set(fd, stream);
  const sink: LogSink = (level, message) => stream.write(format(level, message));
  stream.onCaughtUp = (dropped) => sink(Level.Warning, `dropped ${dropped} log lines that were not read in time`);
  return sink;
}

/** The variable is inherited even where standard error is redirected, so it names the stream: systemd.exec(5). */
function isJournal(): boolean {
  if (process.env.JOURNAL_STREAM === undefined) return false;
  const { dev, ino } = fstatSync(STDERR, { bigint: true });
  return process.env.JOURNAL_STREAM === `${dev}:${ino}`;
}

function syslog(socket: string, layout: Layout): LogSink {
  const fallback = standardError(layout);
  return (level, message) => {
    const line = `<${DAEMON_FACILITY | SEVERITY[level]}>resolver[${process.pid}]: ${layout.bare(level, message)}`;
    if (!sendToUnix(socket, line)) fallback(level, message);
  };
}

function file(path: string, emptied: boolean, layout: Layout): LogSink {
  const standard = STANDARD_STREAMS.get(path);
  if (standard !== undefined) return standardStream(standard, layout.whole);
  const fallback = standardError(layout);
  const { O_WRONLY, O_CREAT, O_APPEND, O_NONBLOCK, O_TRUNC } = constants;
  const flags = O_WRONLY | O_CREAT | O_APPEND | O_NONBLOCK | (emptied ? O_TRUNC : 0);
  let fd: number;
  try {
    fd = openSync(path, flags, LOG_FILE_MODE);
  } catch (error) {
    throw new Error(`cannot open log_file: ${messageOf(error)}`, { cause: error });
  }
  return (level, message) => {
    try {
      writeSync(fd, `${layout.whole(level, message)}\n`);
    } catch {
      fallback(level, message);
    }
  };
}

/** A message that recurs is counted, and summed up once a period. Notices mark events, so each one is written. */
export function withoutRepeats(write: LogSink, quietMs: number = QUIET_MS): LogSink {
  const repeats = new Map<string, number>();
  const mute = (level: Level, message: string): void => {
    repeats.set(message, 0);
    setTimeout(() => {
      const count = repeats.get(message);
      repeats.delete(message);
      if (!count) return;
      write(level, `${message} (left out ${count} more like this)`);
      mute(level, message);
    }, quietMs).unref();
  };
  return (level, message) => {
    const count = repeats.get(message);
    if (count !== undefined) return void repeats.set(message, count + 1);
    if (level !== Level.Notice && repeats.size < MAX_REMEMBERED) mute(level, message);
    write(level, message);
  };
}

function timestamped(level: Level, message: string): string {
  return `[${localTime(Date.now())}] [${Level[level].toUpperCase()}] ${printable(message)}`;
}

function asJson(level: Level, message: string): string {
  return jsonText({ time: new Date().toISOString(), level: Level[level].toLowerCase(), message });
}

/** `JSON.stringify` leaves DEL, the C1 controls and the marks that reorder text as they are. */
export function jsonText(value: unknown, indent: number = 0): string {
  const escape = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(value, null, indent).replace(/[\u007f-\uffff]/g, escape);
}

/** Text from the network must not start a line or steer a terminal. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Cf}]/gu, (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`);
}

/** `YYYY-MM-DD HH:MM:SS`. */
export function localTime(unixMs: number): string {
  return localDate(unixMs).toISOString().slice(0, 19).replace("T", " ");
}
