/** What goes upstream: the folded question, DO and CD, and nothing else of the client's. */
import type { Answer } from "../query/answer.ts";
import type { Asker } from "../query/resolver.ts";
import { encodeQuery, OptionCode, withOption } from "../wire/edns.ts";
import { Flag, Rcode } from "../wire/header.ts";
import { decodeMessage, encodeMessage } from "../wire/message.ts";
import { ROOT } from "../wire/name.ts";
import { stringsData } from "../wire/rdata.ts";
import { encodeSubnet, familyBits } from "../wire/subnet.ts";
import { RecordClass, RecordType } from "../wire/types.ts";
import type { Target } from "./server.ts";

const META_TTL = 86_400;

type Asking = Pick<Asker, "query" | "wantsProofs">;

/** Forms of a query, from fullest to plainest, for servers that reject our additions. */
export const enum QueryForm {
  Full,
  NoSubnet,
  /** As in RFC 1035: no EDNS, `query_meta` or AD. */
  Bare,
}

/** `meta` is `query_meta`. */
export function outgoingQuery(
  { query, wantsProofs = false }: Asking,
  meta: string[],
  form: QueryForm = QueryForm.Full,
): Uint8Array {
  const flags = Flag.RecursionDesired | (wantsProofs ? Flag.CheckingDisabled : query.flags & Flag.CheckingDisabled);
  if (form === QueryForm.Bare) return encodeMessage({ flags, question: query.key.question });
  // RFC 6840 §5.7: AD in a query asks whether the answer was validated.
  let wire = encodeQuery(query.key.question, flags | Flag.AuthenticData, wantsProofs || query.dnssecOk);
  if (query.subnet !== undefined && form === QueryForm.Full)
    wire = withOption(wire, OptionCode.ClientSubnet, encodeSubnet(query.subnet));
  return meta.length === 0 ? wire : withMeta(wire, meta);
}

/** A server that refused an address may still heed a client's wish that none be added (RFC 7871 §7.1.2). */
export function firstForm(remembered: QueryForm, { query: { subnet }, wantsProofs }: Asking): QueryForm {
  if (wantsProofs && remembered === QueryForm.Bare) return QueryForm.NoSubnet;
  const optsOut = subnet !== undefined && subnet.bits === familyBits(subnet);
  return optsOut && remembered === QueryForm.NoSubnet ? QueryForm.Full : remembered;
}

/** The form to try after this answer to this one, if there is any (RFC 7871 §7.1.3, RFC 6891 §7). */
export function plainerForm(
  form: QueryForm,
  { query, wantsProofs }: Asking,
  { rcode }: Answer,
  { protocol }: Target,
): QueryForm | undefined {
  const misunderstood = isMisunderstood(rcode);
  const hadSubnet = form === QueryForm.Full && query.subnet !== undefined;
  if (hadSubnet && (misunderstood || rcode === Rcode.Refused)) return QueryForm.NoSubnet;
  // The other protocols hide a query's length with an EDNS option.
  const needsNoEdns = protocol === "udp" || protocol === "tcp" || protocol === "dnscrypt";
  // Without EDNS there are no signatures.
  return misunderstood && needsNoEdns && !wantsProofs && form !== QueryForm.Bare ? QueryForm.Bare : undefined;
}

export function isMisunderstood(rcode: Rcode): boolean {
  return rcode === Rcode.FormErr || rcode === Rcode.NotImp || rcode === Rcode.BadVers;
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
