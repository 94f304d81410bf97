/** Records as lines of text. TSV and LTSV have dnscrypt-proxy's columns and labels. */
import type { LogFormat } from "../../config/logs.ts";
import { rememberLast } from "../../system/remember-last.ts";
import { localTime } from "../console.ts";
import { aliasOrAddress, queryFields, typeName } from "./fields.ts";
import type { LogEntry } from "./record.ts";

export type Line = (format: LogFormat, entry: LogEntry, client: string, device: string | undefined) => string;

export const queryLine: Line = (format, entry, client, device) => {
  const { seconds } = entry;
  const fields = queryFields(entry, client, device);
  if (format === "json") return json(seconds, fields);
  const { name, type, outcome, cached, duration_ms: durationMs } = fields;
  const server = escaped(fields.server ?? "-");
  const relay = escaped(fields.relay ?? "-");
  return format === "tsv"
    ? `${timestamp(seconds)}\t${client}\t${escaped(name)}\t${type}\t${outcome}\t${durationMs}ms\t${server}\t${relay}\n`
    : `time:${seconds}\thost:${client}\tmessage:${escaped(name)}\ttype:${type}\treturn:${outcome}\t` +
        `cached:${Number(cached)}\tduration:${durationMs}\tserver:${server}\trelay:${relay}\n`;
};

export const nxLine: Line = (format, { seconds, name, type }, client) => {
  if (format === "json") return json(seconds, { client, name, type: typeName(type) });
  return format === "tsv"
    ? `${timestamp(seconds)}\t${client}\t${escaped(name)}\t${typeName(type)}\n`
    : `time:${seconds}\thost:${client}\tmessage:${escaped(name)}\ttype:${typeName(type)}\n`;
};

export const matchLine: Line = (format, { seconds, name, type, texts: [list, rule, via] }, client) => {
  const { alias, ip } = aliasOrAddress(via);
  if (format === "json") return json(seconds, { client, name, type: typeName(type), list, rule, alias, ip });
  const matched = escaped(alias ?? name);
  const reason = escaped(alias === undefined ? rule : `${rule} (alias for [${name}])`);
  return format === "tsv"
    ? `${timestamp(seconds)}\t${client}\t${matched}\t${reason}${ip ? `\t${ip}` : ""}\n`
    : `time:${seconds}\thost:${client}\tqname:${matched}\tmessage:${reason}${ip ? `\tip:${ip}` : ""}\n`;
};

function json(seconds: number, fields: object): string {
  return `${JSON.stringify({ time: isoTime(seconds), ...fields })}\n`;
}

function escaped(text: string): string {
  return JSON.stringify(text).slice(1, -1);
}

const timestamp = rememberLast((seconds: number) => `[${localTime(seconds * 1000)}]`);
const isoTime = rememberLast((seconds: number) => new Date(seconds * 1000).toISOString().replace(".000", ""));
