/** Follows a zone's aliases, and joins them to what their targets give. */
import { aliasAnswer, type AliasChain, chainOf, followAlias, lowestTtl } from "../query/alias.ts";
import { type Answer, Source } from "../query/answer.ts";
import type { Query } from "../query/query.ts";
import { failure, type Sections } from "../query/replies.ts";
import type { Resolver } from "../query/resolver.ts";
import { ErrorCode } from "../wire/edns.ts";
import { Flag } from "../wire/header.ts";
import type { ResourceRecord } from "../wire/message.ts";
import { type Name, sameName } from "../wire/name.ts";
import { RecordType } from "../wire/types.ts";
import { isAddressType, type Zone } from "./zone.ts";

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

  const resolve = (hop: Query): Answer | PromiseLike<Answer> => {
    trails.set(hop, trail);
    return via.resolve(hop);
  };
  return followAlias(query, target, { resolve }, (kept, rest, found) => {
    const chain = chainOf(links, rest);
    // AA speaks for the first name (RFC 6604 §2.1).
    chain.flags |= Flag.Authoritative;
    // A local answer with neither addresses nor a denial leaves the client to go on from the last alias.
    const ends =
      found.source !== Source.Local ||
      rest.answers.some(({ type }) => type === kept.type) ||
      rest.authorities.some(({ type }) => type === RecordType.SOA);
    const flattens = zone.data.flatten && isAddressType(kept.type) && ends;
    return aliasAnswer(kept, flattens ? flatten(kept, zone, chain, found.source === Source.Blocked) : chain, found);
  });
}

/** The last addresses under the name that was asked. That name exists, even if the target does not. */
function flatten(query: Query, zone: Zone, chain: AliasChain, blocked: boolean): Sections {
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
