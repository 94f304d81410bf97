/** Answers for the rules that bring their own: `$dnsrewrite`, RPZ actions and Pi-hole's `;reply=`. */
import { type Answer, DROPPED, Source } from "../../query/answer.ts";
import { type AnswerTemplate, RECORD_OVERHEAD_BYTES, templateOf } from "../../query/template.ts";
import type { Query } from "../../query/query.ts";
import type { Resolver } from "../../query/resolver.ts";
import { ErrorCode } from "../../wire/edns.ts";
import { nameFromText } from "../../wire/name.ts";
import { RecordClass } from "../../wire/types.ts";
import { NODATA } from "../lists/replies.ts";
import type { RuleReply } from "../lists/types.ts";
import { Alias } from "../alias.ts";

/** So that an answer fits in a message, however many rules add to it. */
const MAX_RECORD_BYTES = 32_768;

export class RuleReplies {
  readonly #codes = new Map<number, AnswerTemplate>();

  constructor(
    private readonly ttl: number,
    private readonly restart: Resolver,
  ) {}

  /** Records add up. An alias, an error or a drop stands alone, and the first of those wins. */
  answer(query: Query, replies: readonly RuleReply[], why: string): Answer | PromiseLike<Answer> {
    const { ttl } = this;
    const records = replies.filter((reply) => reply.kind === "record");
    const sole = replies.find(
      (reply) => reply.kind !== "record" && !(records.length > 0 && Bun.deepEquals(reply, NODATA)),
    );
    if (sole?.kind === "drop") return DROPPED;
    if (sole?.kind === "alias") return new Alias(nameFromText(sole.target), ttl, this.restart).resolve(query);
    if (sole?.kind === "code") {
      const template = this.#codes.getOrInsertComputed(sole.rcode, (rcode) =>
        templateOf({ source: Source.Blocked, ttl, rcode }),
      );
      return template.answer(query, { code: ErrorCode.Filtered, text: why });
    }
    const asked = records.filter(({ type }) => type === query.type && query.class === RecordClass.IN);
    let bytes = 0;
    const answers = [...new Map(asked.map((record) => [record.data.join(), record])).values()]
      .filter(({ data }) => (bytes += RECORD_OVERHEAD_BYTES + data.length) <= MAX_RECORD_BYTES)
      .map(({ type, data }) => ({ type, data: Uint8Array.from(data) }));
    // `0.0.0.0` and `::` are how many lists say "blocked".
    const source = records.every(({ data }) => data.every((byte) => byte === 0)) ? Source.Blocked : Source.Local;
    return templateOf({ source, ttl, answers }).answer(query);
  }
}
