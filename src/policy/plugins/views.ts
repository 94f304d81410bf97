/** Queries and answers as hooks see them: text, which shares nothing with the cache. */
import { type Answer, Source } from "../../query/answer.ts";
import type { Query } from "../../query/query.ts";
import { formatAddress } from "../../wire/address.ts";
import { Rcode, rcodeOf } from "../../wire/header.ts";
import { decodeMessage } from "../../wire/message.ts";
import { nameToText } from "../../wire/name.ts";
import { dataToText } from "../../wire/presentation.ts";
import { RecordType, typeToText } from "../../wire/types.ts";
import type { Group } from "../../clients/groups.ts";
import type * as api from "./api.ts";

const SOURCES: Record<Source, api.Reply["source"]> = {
  [Source.Dropped]: "rejected",
  [Source.Rejected]: "rejected",
  [Source.Local]: "local",
  [Source.Blocked]: "blocked",
  [Source.Cache]: "cache",
  [Source.Stale]: "stale",
  [Source.Upstream]: "upstream",
  [Source.Failed]: "failed",
  [Source.Limited]: "rejected",
};

export function viewQuery(query: Query, groups: Group[]): api.Query {
  return {
    name: nameToText(query.key.name),
    type: typeToText(query.type),
    client: formatAddress(query.client),
    group: groups[query.group].name,
    protocol: query.protocol,
  };
}

export function viewReply({ bytes, length, source }: Answer): api.Reply {
  const rcode = rcodeOf(bytes);
  const records = decodeMessage(bytes, length)
    .answers.filter(({ type }) => type !== RecordType.RRSIG)
    .map(({ name, type, ttl, data }) => ({
      name: nameToText(name),
      type: typeToText(type),
      ttl,
      data: dataToText(type, data),
    }));
  return { rcode: Rcode[rcode]?.toUpperCase() ?? `RCODE${rcode}`, source: SOURCES[source], records };
}
