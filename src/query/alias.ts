/** Joins a local alias to the answer for its target. Zones, rules, lists, cloaks, plugins and DNS64 all do so here. */
import { Flag, Rcode } from "../wire/header.ts";
import { decodeMessage, type Message, type ResourceRecord } from "../wire/message.ts";
import { type Name, sameName } from "../wire/name.ts";
import { type Answer, Security, Source } from "./answer.ts";
import type { Query } from "./query.ts";
import { builtAnswer, rewritten, sameError, type Sections } from "./replies.ts";
import type { Resolver } from "./resolver.ts";
import { filtered } from "./stage.ts";

export type AliasChain = Required<Omit<Sections, "id">>;

/** Makes the client's answer. `rest` is `found`, decoded. */
type Join = (query: Query, rest: Message, found: Answer) => Answer;

/** Asks for the target. If that query is dropped or bogus, so is this one. So too for an error, unless `joinsErrors`. */
export function followAlias(
  query: Query,
  target: Name,
  via: Resolver,
  join: Join,
  joinsErrors: boolean = false,
): Answer | PromiseLike<Answer> {
  const filterAnswer = (kept: Query, found: Answer): Answer => {
    if (found.source === Source.Dropped) return found;
    const isError = found.rcode !== Rcode.NoError && found.rcode !== Rcode.NxDomain;
    if (joinsErrors ? found.security === Security.Bogus : isError) return sameError(kept, found);
    return rewritten(kept, () => join(kept, decodeMessage(found.bytes, found.length), found));
  };
  return filtered({ filterAnswer }, query.keep(), via.resolve(query.keep().about(target, query.type)));
}

/** The aliases, then their target's records, with the response code of the last name (RFC 6604 §3). */
export function chainOf(aliases: ResourceRecord[], { flags, answers, authorities, additionals }: Message): AliasChain {
  // A chain can pass one DNAME twice.
  const isNew = ({ name, type }: ResourceRecord): boolean =>
    !aliases.some((alias) => alias.type === type && sameName(alias.name, name));
  return {
    flags: Flag.Response | (flags & (Flag.Truncated | Flag.RcodeMask)),
    answers: [...aliases, ...answers.filter(isNew)],
    authorities,
    additionals,
  };
}

/** It counts as local, unless the target was blocked. */
export function aliasSource(found: Answer): Source {
  return found.source === Source.Blocked ? Source.Blocked : Source.Local;
}

export function aliasAnswer(query: Query, sections: Sections, found: Answer): Answer {
  return builtAnswer(query, sections, aliasSource(found), found.error);
}

export function lowestTtl(records: ResourceRecord[]): number {
  return records.reduce((lowest, { ttl }) => Math.min(lowest, ttl), Infinity);
}
