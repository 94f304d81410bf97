/** Follows a zone's aliases, and joins them to what their targets give. */
import { Answer, Source } from "../query/answer.ts";
import type { Query } from "../query/query.ts";
import { builtAnswer, failure, sameError } from "../query/replies.ts";
import type { Resolver } from "../query/resolver.ts";
import { ErrorCode } from "../wire/edns.ts";
import { Flag, Rcode, rcodeOf } from "../wire/header.ts";
import { decodeMessage, type Message, type ResourceRecord } from "../wire/message.ts";
import { type Name, sameName } from "../wire/name.ts";
import { RecordType } from "../wire/types.ts";
import type { Sections } from "./prepared.ts";
import { lowestTtl } from "./tree.ts";
import { AUTHORITATIVE, isAddressType, type Zone } from "./zone.ts";

export const MAX_HOPS = 10;
const TOO_LONG = { code: ErrorCode.Other, text: "too many aliases" };
const LOOP = { code: ErrorCode.Other, text: "alias loop" };

/** For a query about an alias's target: the aliases that led to it. */
const trails = new WeakMap<Query, Name[]>();

/** `links` ends with a CNAME. The query must be a kept one. */
export function follow(query: Query, zone: Zone, links: ResourceRecord[], via: Resolver): Answer | PromiseLike<Answer> {
  const target = links[links.length - 1].data;
  const trail = [...(trails.get(query) ?? []), query.key.name];
  if (trail.some((name) => sameName(name, target))) return failure(query, LOOP);
  if (trail.length > MAX_HOPS) return failure(query, TOO_LONG);

  const hop = query.about(target, query.type);
  trails.set(hop, trail);
  const rest = via.resolve(hop);
  return rest instanceof Answer ? join(query, zone, links, rest) : rest.then((late) => join(query, zone, links, late));
}

function join(query: Query, zone: Zone, links: ResourceRecord[], rest: Answer): Answer {
  const { source, error } = rest;
  if (source === Source.Dropped) return rest;
  const rcode = rcodeOf(rest.bytes);
  if (rcode !== Rcode.NoError && rcode !== Rcode.NxDomain) return sameError(query, rest);

  const { flags, answers, authorities, additionals } = decodeMessage(rest.bytes, rest.length);
  const chain = {
    // AA speaks for the first name (RFC 6604 §2.1), and the response code for the last (§3).
    flags: AUTHORITATIVE | (flags & (Flag.Truncated | Flag.RcodeMask)),
    answers: [...links, ...answers.filter((record) => !links.some((link) => sameRecord(link, record)))],
    authorities,
    additionals,
  };
  // A local answer with neither addresses nor a denial leaves the client to go on from the last alias.
  const ends =
    source !== Source.Local ||
    answers.some(({ type }) => type === query.type) ||
    authorities.some(({ type }) => type === RecordType.SOA);
  const blocked = source === Source.Blocked;
  const sections =
    zone.data.flatten && isAddressType(query.type) && ends ? flatten(query, zone, chain, blocked) : chain;
  return builtAnswer(query, sections, blocked ? Source.Blocked : Source.Local, error);
}

/** A chain can pass one DNAME twice. */
function sameRecord(a: ResourceRecord, b: ResourceRecord): boolean {
  return a.type === b.type && sameName(a.name, b.name);
}

/** The last addresses under the name that was asked. That name exists, even if the target does not. */
function flatten(query: Query, zone: Zone, chain: Omit<Message, "id" | "question">, blocked: boolean): Sections {
  const { name } = query.key;
  const flags = blocked ? chain.flags : chain.flags & ~Flag.RcodeMask;
  const addresses = chain.answers.filter(({ type }) => type === query.type);
  if (addresses.length > 0) {
    const ttl = lowestTtl(chain.answers);
    return { flags, answers: addresses.map((record) => ({ ...record, name, ttl })) };
  }
  const ttl = lowestTtl([...chain.answers, ...chain.authorities, ...zone.denial]);
  return { flags, authorities: zone.denial.map((soa) => ({ ...soa, ttl })) };
}
