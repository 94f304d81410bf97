/** Adds a signed zone's signatures and proofs to its answers, for a client that sets DO (RFC 4035 §3.1). */
import { type Answer, Source } from "../../query/answer.ts";
import type { Query } from "../../query/query.ts";
import { builtAnswer } from "../../query/replies.ts";
import { filtered } from "../../query/stage.ts";
import { foldName, wildcardOf } from "../../wire/ancestry.ts";
import { Rcode } from "../../wire/header.ts";
import { decodeMessage, type Message, type ResourceRecord } from "../../wire/message.ts";
import { type Name, sameName } from "../../wire/name.ts";
import { RecordType } from "../../wire/types.ts";
import { NsecChain } from "./chain.ts";
import { Nsec3Proofs, NsecProofs, type ProofFinder } from "./proofs.ts";
import { signaturesAt, signedSet, type ZoneRecords } from "./records.ts";
import type { Signing } from "./signing.ts";

const { CNAME, DNAME, DS } = RecordType;
const SIGNED_RCODES = new Set([Rcode.NoError, Rcode.NxDomain, Rcode.YxDomain]);

export class SignedAnswers {
  readonly #proofs: ProofFinder;

  constructor(
    private readonly zone: ZoneRecords,
    origin: Name,
    { chain: memory, nsec3 }: Signing,
  ) {
    const chain = new NsecChain(memory);
    this.#proofs = nsec3 === undefined ? new NsecProofs(chain) : new Nsec3Proofs(chain, origin, nsec3);
  }

  /** `encloser` is where the lookup ended: the name itself, a DNAME above it, or its closest encloser. */
  complete(query: Query, encloser: Name, answer: Answer | PromiseLike<Answer>): Answer | PromiseLike<Answer> {
    return filtered({ filterAnswer: (asked, given) => this.#complete(asked, encloser, given) }, query, answer);
  }

  /** With the DS records, or the proof that there are none (§3.1.4). */
  referral(query: Query, cut: Name, answer: Answer): Answer {
    const message = decodeMessage(answer.bytes, answer.length);
    const signers = signedSet(this.zone, cut, DS);
    message.authorities.push(...(signers.length > 0 ? signers : this.#recordsOf(this.#proofs.types(cut))));
    return builtAnswer(query, { ...message, additionals: this.#signed(message.additionals) }, answer.source);
  }

  #complete(query: Query, encloser: Name, answer: Answer): Answer {
    if (answer.source === Source.Dropped || !SIGNED_RCODES.has(answer.rcode)) return answer;
    const message = decodeMessage(answer.bytes, answer.length);
    const name = foldName(query.key.name);
    if (message.answers.length > 0) this.#completeData(message, name, encloser);
    else this.#completeDenial(message, name, encloser);
    return builtAnswer(query, message, answer.source, answer.error);
  }

  #completeDenial(message: Message, name: Name, encloser: Name): void {
    const owners = sameName(name, encloser) ? this.#proofs.types(name) : this.#proofs.noName(name, encloser);
    message.authorities = [...this.#signed(message.authorities), ...this.#recordsOf(owners)];
  }

  /** Only the first set is this lookup's own. What follows an alias was completed when its target was asked for. */
  #completeData(message: Message, name: Name, encloser: Name): void {
    const { answers } = message;
    const [first] = answers;
    const isExpanded = !sameName(first.name, encloser);
    const isAlias = first.type === CNAME || first.type === DNAME;
    const signatures = this.#signaturesOf(first, isExpanded ? wildcardOf(encloser) : encloser);
    answers.splice(isAlias ? 1 : answers.length, 0, ...signatures);
    if (isExpanded) message.authorities.push(...this.#recordsOf(this.#proofs.noCloserName(name, encloser)));
    if (isAlias) {
      // A chain can pass one DNAME twice, or need one proof twice.
      message.answers = distinct(answers);
      message.authorities = distinct(message.authorities);
    } else message.additionals = this.#signed(message.additionals);
  }

  /** Each set, followed by its signatures. */
  #signed(records: ResourceRecord[]): ResourceRecord[] {
    return records.flatMap((record, index) => {
      const next = records.at(index + 1);
      const endsSet = next === undefined || !inOneSet(record, next);
      return endsSet ? [record, ...this.#signaturesOf(record, record.name)] : record;
    });
  }

  /** They take the owner and the TTL that the record is served with. */
  #signaturesOf({ name, type, ttl }: ResourceRecord, writtenAt: Name): ResourceRecord[] {
    return signaturesAt(this.zone, writtenAt, type).map((signature) => ({ ...signature, name, ttl }));
  }

  #recordsOf(owners: Name[]): ResourceRecord[] {
    return owners
      .filter((owner, index) => owners.findIndex((other) => sameName(owner, other)) === index)
      .flatMap((owner) => signedSet(this.zone, owner, this.#proofs.type));
  }
}

function inOneSet(a: ResourceRecord, b: ResourceRecord): boolean {
  return a.type === b.type && sameName(a.name, b.name);
}

function distinct(records: ResourceRecord[]): ResourceRecord[] {
  const seen = new Set<string>();
  return records.filter(({ name, type, data }) => {
    const identity = `${foldName(name).toHex()} ${type} ${data.toHex()}`;
    return !seen.has(identity) && seen.add(identity);
  });
}
