import type { Query } from "../query/query.ts";
import { appendOption, encodeQuery, OPTION_HEADER_BYTES, OptionCode } from "../wire/edns.ts";
import { Flag } from "../wire/header.ts";
import { decodeMessage, encodeMessage } from "../wire/message.ts";
import { ROOT } from "../wire/name.ts";
import { stringsData } from "../wire/rdata.ts";
import { skipQuestion } from "../wire/records.ts";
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

function withOption(wire: Uint8Array, code: OptionCode, data: Uint8Array): Uint8Array {
  const longer = new Uint8Array(wire.length + OPTION_HEADER_BYTES + data.length);
  longer.set(wire);
  appendOption(longer, skipQuestion(wire, wire.length), code, data);
  return longer;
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
