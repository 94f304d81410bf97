/** From a trace to a row for each link. It only describes: every verdict is the validator's. */
import type { Anchor } from "../../dnssec/anchors.ts";
import { dateOf } from "../../dnssec/dates.ts";
import type { Link } from "../../dnssec/link.ts";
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
import type { Step, Trace } from "./trace.ts";

/** `unknown`: a question got no usable reply. `unchecked`: no anchor covers the name. */
export type Status = "secure" | "insecure" | "bogus" | "unknown" | "unchecked";

export interface Row {
  name: string;
  /** A record type, or `anchor`. */
  type: string;
  status: Status;
  detail: string;
  /** The one that held, or else all that were offered. */
  signatures: { signer: string; keyTag: number; algorithm: number; inception: string; expiration: string }[];
}

export interface Evidence {
  question: Question;
  trace: Trace;
  server: OneServer;
  anchorFor: (name: Name, type: number) => Anchor | undefined;
}

/** A chain that did not hold ends with the row at which it broke. */
export function rowsOf(evidence: Evidence, outcome: Status): Row[] {
  const { steps } = evidence.trace;
  const isBroken = outcome === "bogus" || outcome === "unknown";
  return steps.flatMap((step) => {
    const rows = step.links.flatMap(([name, link]) => linkRows(evidence, name, link));
    if (!isBroken || step !== steps.at(-1)) return [...rows, stepRow(evidence, step)];
    if (rows.at(-1)?.status === "bogus") return rows;
    const missing = outcome === "unknown" ? firstUnanswered(evidence, step) : undefined;
    if (missing === undefined) return [...rows, { ...stepRow(evidence, step), status: outcome }];
    if (missing.type === RecordType.DNSKEY) rows.push(cutRow(evidence, missing.name));
    return [...rows, row(missing.name, missing.type, "unknown", "no usable reply")];
  });
}

function linkRows(evidence: Evidence, name: Name, link: Link): Row[] {
  const cut = cutRow(evidence, name);
  switch (link.kind) {
    case "no cut":
      return [{ ...cut, status: "secure", detail: "not a zone of its own" }];
    case "insecure":
      return [{ ...cut, status: "insecure", detail: `${cut.detail}, so ${link.reason?.text ?? "it is unsigned"}` }];
    case "secure":
      return [cut, keysRow(evidence, name, "secure")];
    case "bogus":
      return cut.status === "secure" ? [cut, keysRow(evidence, name, "bogus")] : [cut];
  }
}

/** The word on a zone's keys, from its anchor or its parent. It is secure if it vouches for some. */
function cutRow({ trace, server, anchorFor }: Evidence, name: Name): Row {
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
  return row(name, RecordType.DS, trace.heldFor(ds) ? "secure" : "bogus", keysText(signers), signaturesOf(trace, [ds]));
}

function keysRow({ trace, server }: Evidence, name: Name, status: Status): Row {
  const rrset = findRRset(
    groupRecords(replyTo(server, name, RecordType.DNSKEY)?.answers ?? []),
    name,
    RecordType.DNSKEY,
  );
  if (rrset === undefined) return row(name, RecordType.DNSKEY, status, "no DNSKEY record");
  const keys = rrset.records.flatMap(({ data }) => readKey(data) ?? []);
  const detail = keysText(keys.map(({ tag, algorithm }) => ({ keyTag: tag, algorithm })));
  return row(name, RecordType.DNSKEY, status, detail, signaturesOf(trace, [rrset]));
}

function stepRow({ question, trace, anchorFor }: Evidence, { name, data, denial, proofs }: Step): Row {
  const type = data?.type ?? question.type;
  const held = data && trace.heldFor(data);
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

/** Links are asked for ahead of need, so one that went unanswered counts only if the chain had come to it. */
function firstUnanswered({ server, trace }: Evidence, step: Step): Question | undefined {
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

/** Of those that one key made for several sets, the first to expire stands for all. */
function signaturesOf(trace: Trace, rrsets: RRset[]): Signature[] {
  const all = rrsets.flatMap((rrset) => trace.heldFor(rrset) ?? rrset.signatures);
  const latestFirst = all.toSorted((a, b) => b.expiration - a.expiration);
  return [...new Map(latestFirst.map((each) => [`${each.signer.toHex()} ${each.keyTag}`, each])).values()];
}

function row(name: Name, type: number, status: Status, detail: string, signatures: Signature[] = []): Row {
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
