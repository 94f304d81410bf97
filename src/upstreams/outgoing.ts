import type { Query } from "../query/query.ts";
import { encodeQuery, OptionCode, withOption } from "../wire/edns.ts";
import { Flag } from "../wire/header.ts";
import { decodeMessage, encodeMessage } from "../wire/message.ts";
import { ROOT } from "../wire/name.ts";
import { stringsData } from "../wire/rdata.ts";
import { encodeSubnet } from "../wire/subnet.ts";
import { RecordClass, RecordType } from "../wire/types.ts";

const META_TTL = 86_400;

/** What goes upstream: the folded question, DO and CD, and nothing else of the client's. `meta` is `query_meta`. */
export function outgoingQuery(query: Query, meta: string[]): Uint8Array {
  // RFC 6840 §5.7: AD in a query asks whether the answer was validated.
  const flags = Flag.RecursionDesired | Flag.AuthenticData | (query.flags & Flag.CheckingDisabled);
  let wire = encodeQuery(query.key.question, flags, query.dnssecOk);
  if (query.subnet !== undefined) wire = withOption(wire, OptionCode.ClientSubnet, encodeSubnet(query.subnet));
  return meta.length === 0 ? wire : withMeta(wire, meta);
}

function withMeta(wire: Uint8Array, meta: string[]): Uint8Array {
  const message = decodeMessage(wire);
  message.additionals.unshift({
    name: ROOT,
    type: RecordType.TXT,
    class: RecordClass.IN,
    ttl: META_TTL,
    data: stringsData(meta),
  });
  return encodeMessage(message);
}
