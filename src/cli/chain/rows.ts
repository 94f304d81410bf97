/** From a trace to a row for each link. It only describes: every verdict is the validator's. */
import type { Anchor } from "../../dnssec/anchors.ts";
import { dateOf } from "../../dnssec/dates.ts";
import type { TrustLink } from "../../dnssec/link.ts";
import { isProof } from "../../dnssec/proofs.ts";
import { findRRset, groupRecords, type RRset } from "../../dnssec/rrset.ts";
import { wildcardParent } from "../../dnssec/signatures.ts";
import { isWithin, wildcardOf } from "../../wire/ancestry.ts";
import { readDelegationSigner, readKey, type Signature } from "../../wire/dnssec.ts";
import { Rcode } from "../../wire/header.ts";
import type { Message, Question } from "../../wire/message.ts";
import { type Name, sameName } from "../../wire/name.ts";
import { dataToText } from "../../wire/presentation.ts";
import { absolute } from "../../wire/text/words.ts";
import { RecordType, typeToText } from "../../wire/types.ts";
import type { OneServer } from "./one-server.ts";
import type { TraceStep, ValidationTrace } from "./trace.ts";

/** `unknown`: a question got no usable reply. `unchecked`: no anchor covers the name. */
export type ChainStatus = "secure" | "insecure" | "bogus" | "unknown" | "unchecked";

export interface ChainRow {
  name: string;
  /** A record type, or `anchor`. */
  type: string;
  status: ChainStatus;
  detail: string;
  /** The signature that verified, or else all of them. */
  signatures: { signer: string; keyTag: number; algorithm: number; inception: string; expiration: string }[];
}

interface Observations {
  question: Question;
  trace: ValidationTrace;
  server: OneServer;
  anchorFor: (name: Name, type: number) => Anchor | undefined;
}

/** A broken chain ends with the row at which it broke. */
export function rowsOf(observed: Observations, outcome: ChainStatus): ChainRow[] {
  const { steps } = observed.trace;
  const isBroken = outcome === "bogus" || outcome === "unknown";
  return steps.flatMap((step) => {
    const rows = step.links.flatMap(([name, link]) => linkRows(observed, name, link));
    if (!isBroken || step !== steps.at(-1)) return [...rows, stepRow(observed, step)];
    if (rows.at(-1)?.status === "bogus") return rows;
    const missing = outcome === "unknown" ? firstUnanswered(observed, step) : undefined;
    if (missing === undefined) return [...rows, { ...stepRow(observed, step), status: outcome }];
    if (missing.type === RecordType.DNSKEY) rows.push(cutRow(observed, missing.name));
    return [...rows, row(missing.name, missing.type, "unknown", "no usable reply")];
  });
}

function linkRows(observed: Observations, name: Name, link: TrustLink): ChainRow[] {
  const cut = cutRow(observed, name);
  switch (link.kind) {
    case "no cut":
      return [{ ...cut, status: "secure", detail: "not a zone of its own" }];
    case "insecure":
      return [{ ...cut, status: "insecure", detail: `${cut.detail}, so ${link.reason?.text ?? "it is unsigned"}` }];
    case "secure":
      return [cut, keysRow(observed, name, "secure")];
    case "bogus":
      return cut.status === "secure" ? [cut, keysRow(observed, name, "bogus")] : [cut];
  }
}

/** The row for a zone's trust anchor, or else for its DS records. It is secure if those validated. */
function cutRow({ trace, server, anchorFor }: Observations, name: Name): ChainRow {
  const anchor = anchorFor(name, RecordType.DNSKEY);
  if (anchor !== undefined && sameName(anchor.name, name))
    return { ...row(name, RecordType.DS, "secure", keysText(anchor.signers)), type: "anchor" };
  const reply = replyTo(server, name, RecordType.DS);
  const answers = groupRecords(reply?.answers ?? []);
  const ds = findRRset(answers, name, RecordType.DS);
  if (ds === undefined) {
    const proofs = [...answers, ...groupRecords(reply?.authorities ?? []).filter(isProof)];
    return row(name, RecordType.DS, "bogus", "no DS record", signaturesOf(trace, proofs));
  }
  const signers = ds.records.flatMap(({ data }) => readDelegationSigner(data) ?? []);
  return row(
    name,
    RecordType.DS,
    trace.validSignatureOf(ds) ? "secure" : "bogus",
    keysText(signers),
    signaturesOf(trace, [ds]),
  );
}

function keysRow({ trace, server }: Observations, name: Name, status: ChainStatus): ChainRow {
  const answers = groupRecords(replyTo(server, name, RecordType.DNSKEY)?.answers ?? []);
  const rrset = findRRset(answers, name, RecordType.DNSKEY);
  if (rrset === undefined) return row(name, RecordType.DNSKEY, status, "no DNSKEY record");
  const keys = rrset.records.flatMap(({ data }) => readKey(data) ?? []);
  const detail = keysText(keys.map(({ tag, algorithm }) => ({ keyTag: tag, algorithm })));
  return row(name, RecordType.DNSKEY, status, detail, signaturesOf(trace, [rrset]));
}

function stepRow({ question, trace, anchorFor }: Observations, { name, data, denial, proofs }: TraceStep): ChainRow {
  const type = data?.type ?? question.type;
  const held = data && trace.validSignatureOf(data);
  const wildcard = data && held && wildcardParent(data, held);
  const parts = [
    data?.records.map((record) => dataToText(type, record.data)).join(", "),
    denial && (denial.rcode === Rcode.NxDomain ? "no such name" : "no record of this type"),
    wildcard && `from ${absolute(wildcardOf(wildcard))}`,
    proofs?.rrsets.length && `by ${typeToText(proofs.rrsets[0].type)}`,
    proofs?.optsOut && "with opt-out",
    proofs?.tooCostly?.text,
  ];
  const isSecure = proofs?.isComplete ?? held !== undefined;
  const status = anchorFor(name, type) === undefined ? "unchecked" : isSecure ? "secure" : "insecure";
  const signed = data === undefined ? (denial?.authorities ?? []) : [data];
  return row(name, type, status, parts.filter(Boolean).join(", "), signaturesOf(trace, signed));
}

/** Links are fetched in advance, so an unanswered question counts only if the chain had reached its name. */
function firstUnanswered({ server, trace }: Observations, step: TraceStep): Question | undefined {
  const linked = trace.steps.flatMap(({ links }) => links.map(([name]) => name));
  return server.unanswered
    .filter(({ name }) => isWithin(step.name, name) && !linked.some((each) => sameName(each, name)))
    .toSorted((a, b) => a.name.length - b.name.length || a.type - b.type)
    .at(0);
}

function replyTo({ replies }: OneServer, name: Name, type: number): Message | undefined {
  return replies.findLast(({ question }) => question.type === type && sameName(question.name, name));
}

function keysText(keys: { keyTag: number; algorithm: number }[]): string {
  const groups = Map.groupBy(keys, ({ algorithm }) => algorithm).entries();
  const texts = groups.map(([algorithm, all]) => {
    const tags = [...new Set(all.map(({ keyTag }) => keyTag))];
    return `${tags.length === 1 ? "key" : "keys"} ${tags.join(", ")} (algorithm ${algorithm})`;
  });
  return [...texts].join(", ") || "no readable key";
}

/** Where one key signed several sets, only its first signature to expire is shown. */
function signaturesOf(trace: ValidationTrace, rrsets: RRset[]): Signature[] {
  const all = rrsets.flatMap((rrset) => trace.validSignatureOf(rrset) ?? rrset.signatures);
  const latestFirst = all.toSorted((a, b) => b.expiration - a.expiration);
  return [...new Map(latestFirst.map((each) => [`${each.signer.toHex()} ${each.keyTag}`, each])).values()];
}

function row(name: Name, type: number, status: ChainStatus, detail: string, signatures: Signature[] = []): ChainRow {
  return {
    name: absolute(name),
    type: typeToText(type),
    status,
    detail,
    signatures: signatures.map(({ signer, keyTag, algorithm, inception, expiration }) => ({
      signer: absolute(signer),
      keyTag,
      algorithm,
      inception: dateOf(inception),
      expiration: dateOf(expiration),
    })),
  };
}
