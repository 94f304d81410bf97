import type { BlockAddresses, BlockForm } from "../../config/blocking.ts";
import type { Config } from "../../config/schema.ts";
import { type Answer, Source } from "../../query/answer.ts";
import { type AnswerTemplate, templateOf, type TemplateParts } from "../../query/template.ts";
import type { Query } from "../../query/query.ts";
import { ADDRESS_WORDS, addressToBytes, setIPv4 } from "../../wire/address.ts";
import { ErrorCode, type ExtendedError } from "../../wire/edns.ts";
import { Rcode } from "../../wire/header.ts";
import { addressData, stringsData } from "../../wire/rdata.ts";
import { RecordClass, RecordType } from "../../wire/types.ts";

/** Reasons come from the configuration and are few. Past this many, one is made anew for each reply. */
const MAX_REASONS = 1024;

/** The first string is dnscrypt-proxy's, which scripts look for. */
const HINFO = { type: RecordType.HINFO, data: stringsData(["This query has been locally blocked", "by resolver"]) };
const NULL_ADDRESSES: BlockAddresses = {
  a: setIPv4(new Int32Array(ADDRESS_WORDS), 0),
  aaaa: new Int32Array(ADDRESS_WORDS),
};

/** One kind of blocked reply, with the extended errors that have gone with it. */
class Reply {
  readonly #template: AnswerTemplate;
  readonly #errors = new Map<string, ExtendedError>();

  constructor(
    parts: Omit<TemplateParts, "source">,
    private readonly code: ErrorCode = ErrorCode.Filtered,
  ) {
    this.#template = templateOf({ ...parts, source: Source.Blocked });
  }

  answer(query: Query, why: string): Answer {
    let error = this.#errors.get(why);
    if (error === undefined) {
      error = { code: this.code, text: why };
      if (this.#errors.size < MAX_REASONS) this.#errors.set(why, error);
    }
    return this.#template.answer(query, error);
  }
}

/** `blocked_query_response`: what a blocked query gets. */
export class BlockedResponse {
  readonly #a: Reply;
  readonly #aaaa: Reply;
  readonly #other: Reply;

  constructor({ blocked_query_response: form, reject_ttl: ttl }: Config) {
    this.#a = this.#aaaa = this.#other = new Reply({ ttl, ...withoutAddress(form) });
    const addresses = form === "null" ? NULL_ADDRESSES : form;
    if (typeof addresses === "string") return;
    this.#a = new Reply({ ttl, answers: [addressData(addresses.a)] }, ErrorCode.ForgedAnswer);
    this.#aaaa = new Reply(
      { ttl, answers: [{ type: RecordType.AAAA, data: addressToBytes(addresses.aaaa) }] },
      ErrorCode.ForgedAnswer,
    );
  }

  /** `why` is the extended error's text, which the client sees. */
  answer(query: Query, why: string): Answer {
    if (query.class === RecordClass.IN) {
      if (query.type === RecordType.A) return this.#a.answer(query, why);
      if (query.type === RecordType.AAAA) return this.#aaaa.answer(query, why);
    }
    return this.#other.answer(query, why);
  }
}

function withoutAddress(form: BlockForm): Pick<TemplateParts, "rcode" | "answers"> {
  if (form === "refused") return { rcode: Rcode.Refused };
  if (form === "nxdomain") return { rcode: Rcode.NxDomain };
  // NXDOMAIN would contradict the addresses that the same name has (RFC 8020 §2).
  return form === "null" ? {} : { answers: [HINFO] };
}
