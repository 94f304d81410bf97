import type { Cookies } from "../clients/abuse/cookies.ts";
import type { Query } from "../query/query.ts";
import { Flag, Opcode, Rcode } from "../wire/header.ts";
import { RecordType } from "../wire/types.ts";

/** Parses a query, and gives the reason to reject it, or `NoError`. The order is that of RFC 8906 §3. */
export function checkQuery(query: Query, cookies: Cookies | undefined, verified: boolean = false): Rcode {
  const sound = query.parse();
  if (query.ednsVersion !== 0) return Rcode.BadVers;
  const opcode = query.flags & Flag.OpcodeMask;
  if (opcode !== Opcode.Query && opcode !== Opcode.Update) return Rcode.NotImp;
  if (!sound || cookies?.isMalformed(query)) return Rcode.FormErr;
  if (opcode === Opcode.Update) return verified ? Rcode.NoError : Rcode.Refused;
  switch (query.type) {
    case RecordType.OPT:
    case RecordType.TSIG:
      return Rcode.FormErr;
    case RecordType.TKEY:
    case RecordType.MAILA:
    case RecordType.MAILB:
      return Rcode.NotImp;
    case RecordType.AXFR:
    case RecordType.IXFR:
      return Rcode.Refused;
    default:
      return Rcode.NoError;
  }
}
