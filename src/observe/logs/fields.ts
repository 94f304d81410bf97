/** A query as the JSON log, the API and `resolver log` show it. */
import { isIP } from "node:net";
import { Security } from "../../query/answer.ts";
import { Rcode } from "../../wire/header.ts";
import { RecordType } from "../../wire/types.ts";
import { OUTCOMES, PROTOCOLS } from "../outcomes.ts";
import { type LogEntry, NO_RCODE, LogOutcome, Text } from "./record.ts";

/** docs/reference/logs.md says what each field means. */
export interface QueryFields {
  client: string;
  device: string | null;
  name: string;
  type: string;
  outcome: string;
  cached: boolean;
  duration_ms: number;
  server: string | null;
  dnssec: string | null;
  result: string;
  rcode: string | null;
  protocol: string;
  group: string;
  relay: string | null;
  list: string | null;
  rule: string | null;
  alias: string | null;
  ip: string | null;
  reason: string | null;
}

const RESULTS = new Map(Object.entries(OUTCOMES).map(([word, source]) => [source, word]));

export function queryFields(entry: LogEntry, client: string, device: string | undefined): QueryFields {
  const { security, rcode, texts } = entry;
  const { alias = null, ip = null } = aliasOrAddress(texts[Text.Via] ?? "");
  return {
    client,
    device: device ?? null,
    name: entry.name,
    type: typeName(entry.type),
    outcome: LogOutcome[entry.outcome],
    cached: entry.source === OUTCOMES.cached || entry.source === OUTCOMES.stale,
    duration_ms: entry.durationMs,
    server: texts[Text.Server] || null,
    dnssec: security === Security.Unchecked ? null : Security[security].toLowerCase(),
    result: RESULTS.get(entry.source) ?? "",
    rcode: rcode === NO_RCODE ? null : (Rcode[rcode]?.toUpperCase() ?? `RCODE${rcode}`),
    protocol: PROTOCOLS[entry.protocol],
    group: texts[Text.Group],
    relay: texts[Text.Relay] || null,
    list: texts[Text.List] || null,
    rule: texts[Text.Rule] || null,
    alias,
    ip,
    reason: texts[Text.Reason] || null,
  };
}

/** What a rule matched, if it was not the query's own name. */
export function aliasOrAddress(via: string): { alias?: string; ip?: string } {
  if (via === "") return {};
  return isIP(via) === 0 ? { alias: via } : { ip: via };
}

export function typeName(type: number): string {
  return RecordType[type] ?? String(type);
}
