/** RFC 8509: names by which a client can tell which root keys its resolver trusts. */
import { type Answer, Security } from "../query/answer.ts";
import type { Query } from "../query/query.ts";
import { failure } from "../query/replies.ts";
import type { Asker, Upstreams } from "../query/resolver.ts";
import { ErrorCode } from "../wire/edns.ts";
import { HEADER_BYTES } from "../wire/header.ts";
import { ROOT, sameName } from "../wire/name.ts";
import { latin1 } from "../wire/text/words.ts";
import { RecordType } from "../wire/types.ts";
import type { Anchor } from "./anchors.ts";

const SENTINEL = /^root-key-sentinel-(is|not)-ta-(\d{5})$/i;
const LABEL_LENGTHS = ["root-key-sentinel-is-ta-00000".length, "root-key-sentinel-not-ta-00000".length];

/** Runs only on a miss, so it costs a hit nothing. Cache keys change with the anchors, so no result goes stale. */
export class Sentinel implements Upstreams {
  readonly #trustedTags: Set<number>;

  constructor(
    anchors: Anchor[],
    private readonly validator: Upstreams,
  ) {
    const root = anchors.findLast(({ name }) => sameName(name, ROOT));
    this.#trustedTags = new Set(root?.signers.map(({ keyTag }) => keyTag));
  }

  ask(asker: Asker, deadline: number): void {
    const { query } = asker;
    const text = this.#contradiction(query);
    if (text === undefined) return this.validator.ask(asker, deadline);
    // An answer to a query with CD is never secure.
    const settle = (answer: Answer): void =>
      asker.settle(answer.security === Security.Secure ? failure(query, { code: ErrorCode.Other, text }) : answer);
    this.validator.ask({ query, settle }, deadline);
  }

  /** The text of the error, if the name is a sentinel whose claim is false (§2.2). */
  #contradiction({ type, packet: { bytes } }: Query): string | undefined {
    const length = bytes[HEADER_BYTES];
    if (!LABEL_LENGTHS.includes(length) || (type !== RecordType.A && type !== RecordType.AAAA)) return undefined;
    const match = SENTINEL.exec(latin1(bytes.subarray(HEADER_BYTES + 1, HEADER_BYTES + 1 + length)));
    if (match === null) return undefined;
    const tag = Number(match[2]);
    const isTrusted = this.#trustedTags.has(tag);
    if (isTrusted === (match[1].toLowerCase() === "is")) return undefined;
    return `root key ${tag} is ${isTrusted ? "" : "not "}a trust anchor`;
  }
}
