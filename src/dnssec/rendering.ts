/** Builds a client's answer from a validated reply (RFC 4035 §3.2). */
import { Answer, Security, Source } from "../query/answer.ts";
import type { Query } from "../query/query.ts";
import { builtAnswer } from "../query/replies.ts";
import { writeU16 } from "../wire/bytes.ts";
import { Flag, Header, Rcode } from "../wire/header.ts";
import type { Message, ResourceRecord } from "../wire/message.ts";
import { MAX_TTL } from "../wire/records.ts";
import { RecordType } from "../wire/types.ts";
import type { ValidatedReply } from "./reply-validator.ts";
import type { RRset } from "./rrset.ts";

/** `reply` is the upstream's, and `message` the same decoded. The additional section, which no proof covers, is dropped. */
export function render(query: Query, validated: ValidatedReply, reply: Answer, message: Message): Answer {
  const { dnssecOk } = query;
  const { isSecure } = validated;
  const shown = [...validated.authorities].filter(({ type }) => dnssecOk || type === RecordType.SOA);
  const answers = recordsOf(validated.answers, dnssecOk);
  const authorities = recordsOf(shown, dnssecOk);
  // RFC 9824 §5: a client that gets no proof needs NXDOMAIN to learn that the name does not exist.
  const rcode = validated.isCompactDenial && !dnssecOk ? Rcode.NxDomain : validated.rcode;
  const flags = (message.flags & ~(Flag.AuthenticData | Flag.RcodeMask)) | (isSecure ? Flag.AuthenticData : 0) | rcode;

  const isWhole =
    message.additionals.length === 0 && areSame(answers, message.answers) && areSame(authorities, message.authorities);
  const answer = isWhole ? reply : builtAnswer(query, { flags, answers, authorities }, Source.Upstream);
  writeU16(answer.bytes, Header.Flags, flags);
  answer.error = reply.error ?? validated.reason;
  answer.copyUpstreamFrom(reply);
  answer.scopeBits = reply.scopeBits;
  answer.security = isSecure ? Security.Secure : Security.Insecure;
  answer.maxTtl = Math.min(leastMaxTtl(validated.answers), leastMaxTtl(shown));
  return answer;
}

function recordsOf(rrsets: RRset[], withSignatures: boolean): ResourceRecord[] {
  const kept: ResourceRecord[] = [];
  for (const rrset of rrsets) {
    const ttl = rrset.maxTtl === MAX_TTL ? Infinity : rrset.ttl;
    for (const record of rrset.records) kept.push(capped(record, ttl));
    if (withSignatures) for (const record of rrset.signatureRecords) kept.push(capped(record, ttl));
  }
  return kept;
}

function capped(record: ResourceRecord, ttl: number): ResourceRecord {
  return record.ttl > ttl ? { ...record, ttl } : record;
}

function leastMaxTtl(rrsets: RRset[]): number {
  return rrsets.reduce((least, { maxTtl }) => Math.min(least, maxTtl), MAX_TTL);
}

function areSame(kept: ResourceRecord[], given: ResourceRecord[]): boolean {
  return kept.length === given.length && kept.every((record, index) => record === given[index]);
}
