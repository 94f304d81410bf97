/** Records as lines of text. TSV and LTSV have dnscrypt-proxy's columns and labels. */
import { isIP } from "node:net";
import type { LogFormat } from "../../config/logs.ts";
import { Security } from "../../query/answer.ts";
import { RecordType } from "../../wire/types.ts";
import { localTime } from "../console.ts";
import { type Entry, Outcome } from "./record.ts";

export type Line = (format: LogFormat, entry: Entry, client: string) => string;

export const queryLine: Line = (format, entry, client) => {
  const { seconds, name, cached, security, durationMs, texts } = entry;
  const type = typeName(entry.type);
  const outcome = Outcome[entry.outcome];
  if (format === "json") {
    const dnssec = security === Security.Unchecked ? null : Security[security].toLowerCase();
    return json(seconds, {
      client,
      name,
      type,
      outcome,
      cached,
      duration_ms: durationMs,
      server: texts[0] || null,
      dnssec,
    });
  }
  const server = escaped(texts[0] || "-");
  return format === "tsv"
    ? `${stamp(seconds)}\t${client}\t${escaped(name)}\t${type}\t${outcome}\t${durationMs}ms\t${server}\t-\n`
    : `time:${seconds}\thost:${client}\tmessage:${escaped(name)}\ttype:${type}\treturn:${outcome}\t` +
        `cached:${Number(cached)}\tduration:${durationMs}\tserver:${server}\trelay:-\n`;
};

export const nxLine: Line = (format, { seconds, name, type }, client) => {
  if (format === "json") return json(seconds, { client, name, type: typeName(type) });
  return format === "tsv"
    ? `${stamp(seconds)}\t${client}\t${escaped(name)}\t${typeName(type)}\n`
    : `time:${seconds}\thost:${client}\tmessage:${escaped(name)}\ttype:${typeName(type)}\n`;
};

export const matchLine: Line = (format, { seconds, name, type, texts: [list, rule, via] }, client) => {
  const ip = isIP(via) === 0 ? undefined : via;
  const alias = ip === undefined && via !== "" ? via : undefined;
  if (format === "json") return json(seconds, { client, name, type: typeName(type), list, rule, alias, ip });
  const matched = escaped(alias ?? name);
  const reason = escaped(alias === undefined ? rule : `${rule} (alias for [${name}])`);
  return format === "tsv"
    ? `${stamp(seconds)}\t${client}\t${matched}\t${reason}${ip ? `\t${ip}` : ""}\n`
    : `time:${seconds}\thost:${client}\tqname:${matched}\tmessage:${reason}${ip ? `\tip:${ip}` : ""}\n`;
};

function json(seconds: number, fields: object): string {
  return `${JSON.stringify({ time: isoTime(seconds), ...fields })}\n`;
}

function typeName(type: number): string {
  return RecordType[type] ?? String(type);
}

function escaped(text: string): string {
  return JSON.stringify(text).slice(1, -1);
}

const stamp = oncePerSecond((unixMs) => `[${localTime(unixMs)}]`);
const isoTime = oncePerSecond((unixMs) => new Date(unixMs).toISOString().replace(".000", ""));

function oncePerSecond(format: (unixMs: number) => string): (seconds: number) => string {
  let last = { seconds: -1, text: "" };
  return (seconds) => {
    if (seconds !== last.seconds) last = { seconds, text: format(seconds * 1000) };
    return last.text;
  };
}
