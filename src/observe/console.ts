import { Level, type LogSink } from "./log.ts";

const QUIET_MS = 10_000;
const MAX_REMEMBERED = 256;

/** Writes to standard error, one line a message. A complaint that comes again within ten seconds is left out. */
export function consoleSink(): LogSink {
  const writtenAt = new Map<string, number>();
  return (level, message) => {
    const now = performance.now();
    if (level !== Level.Notice && now - (writtenAt.get(message) ?? -Infinity) < QUIET_MS) return;
    if (writtenAt.size >= MAX_REMEMBERED) writtenAt.clear();
    writtenAt.set(message, now);
    console.error("%s", `[${localTime()}] [${Level[level].toUpperCase()}] ${printable(message)}`);
  };
}

/** Text from the network must not start a line or steer a terminal. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Cf}]/gu, (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`);
}

function localTime(): string {
  const now = new Date();
  return new Date(now.getTime() - now.getTimezoneOffset() * 60_000).toISOString().slice(0, 19).replace("T", " ");
}
