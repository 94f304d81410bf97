/** Stands between the cache and the upstreams, and lets through only what is secure or provably unsigned. */
import type { Log } from "../observe/log.ts";
import { Answer, Security, Source } from "../query/answer.ts";
import type { Query } from "../query/query.ts";
import { emptyAnswer, failure, internalFailure } from "../query/replies.ts";
import type { Asker, Upstreams } from "../query/resolver.ts";
import { type Deadlines, Timed } from "../system/deadlines.ts";
import { writeU16 } from "../wire/bytes.ts";
import { ErrorCode } from "../wire/edns.ts";
import { Flag, flagsOf, Header, Rcode } from "../wire/header.ts";
import type { Message, Question } from "../wire/message.ts";
import { nameToText, ROOT, sameName } from "../wire/name.ts";
import { RecordClass, typeToText } from "../wire/types.ts";
import { type Anchor, Anchors } from "./anchors.ts";
import { TrustChain } from "./chain.ts";
import { Bogus, Unanswered } from "./failures.ts";
import { type ValidatedReply, authorityNameOf, ReplyValidator } from "./reply-validator.ts";
import type { LinkStore } from "./link.ts";
import type { Ranges } from "./ranges/ranges.ts";
import { render } from "./rendering.ts";
import { OUT_OF_TIME, Validation, type ValidationParts } from "./validation.ts";

/** The exchanges end at the deadline too. The margin lets their more specific error come first. */
const DEADLINE_MARGIN_MS = 20;
/** Short, so that answers with unchecked dates expire soon after the clock is set. */
const UNDATED_TTL = 5;
const UNDATED = { code: ErrorCode.Other, text: "DNSSEC dates are not checked, since this host's clock is wrong" };

export interface ValidatorParts extends ValidationParts {
  anchors: Anchor[];
  /** The upstream sets that answer for any name. The others serve forwarded domains, which the root knows nothing of. */
  generalSets: ReadonlySet<number>;
  links: LinkStore;
  ranges: Ranges | undefined;
  deadlines: Deadlines;
  log: Log;
}

export class Validator implements Upstreams {
  readonly #anchors: Anchors;
  readonly #forwardedAnchors: Anchors;
  readonly #chain: TrustChain;

  constructor(private readonly parts: ValidatorParts) {
    this.#anchors = new Anchors(parts.anchors);
    this.#forwardedAnchors = new Anchors(parts.anchors.filter(({ name }) => !sameName(name, ROOT)));
    this.#chain = new TrustChain(parts.links);
  }

  ask(asker: Asker, deadline: number): void {
    const { query } = asker;
    const { upstreams, deadlines } = this.parts;
    const anchors = this.#anchorsFor(query);
    if (anchors === undefined)
      return upstreams.ask({ query, settle: (answer) => asker.settle(withoutAd(answer)) }, deadline);
    const validation = new Validation(this.parts, query, anchors, deadline);
    const denial = this.parts.ranges?.deny(validation);
    if (denial instanceof Answer) return asker.settle(denial);
    const waiting = new WaitingAsker(asker, deadlines, deadline + DEADLINE_MARGIN_MS);
    void this.#validate(validation, denial).then((answer) => waiting.settle(answer));
  }

  /** The anchor from which the query's own name, or one that its aliases lead to, would be validated. */
  anchorFor(query: Query, { name, type }: Pick<Question, "name" | "type"> = query.key.question): Anchor | undefined {
    return this.#anchorsFor(query)?.above(authorityNameOf(name, type));
  }

  /** None if the answer is not to be validated. A client that sets CD does that itself (RFC 4035 §3.2.2). */
  #anchorsFor(query: Query): Anchors | undefined {
    if (query.flags & Flag.CheckingDisabled || query.class !== RecordClass.IN) return undefined;
    if (this.parts.generalSets.has(query.key.upstreamSet)) return this.#anchors;
    return this.#forwardedAnchors.above(query.key.name) && this.#forwardedAnchors;
  }

  async #validate(validation: Validation, fromRanges: Promise<Answer | undefined> | undefined): Promise<Answer> {
    const { query } = validation;
    try {
      const denial = fromRanges && (await fromRanges);
      if (denial !== undefined) return denial;
      return await validation.checkReply(validation.ask(query), (message, reply) =>
        this.#answerFrom(validation, message, reply),
      );
    } catch (error) {
      if (error instanceof Unanswered) return failure(query, error.reason);
      return error instanceof Bogus ? this.#bogusAnswer(query, error) : internalFailure(query, error, this.parts.log);
    }
  }

  async #answerFrom(validation: Validation, message: Message, reply: Answer): Promise<Answer> {
    const validated = await ReplyValidator.of(message, this.#chain, validation);
    this.parts.ranges?.keep(validation, validated, reply);
    const answer = render(validation.query, validation.ignoresDates ? undated(validated) : validated, reply, message);
    if (validation.ignoresDates) answer.security = Security.Unchecked;
    return answer;
  }

  /** Marked as an upstream's answer, so that it is cached and no stale answer replaces it. */
  #bogusAnswer(query: Query, { reason }: Bogus): Answer {
    this.parts.log.info(`${nameToText(query.key.name)} ${typeToText(query.type)} failed validation: ${reason.text}`);
    const answer = emptyAnswer(query, Rcode.ServFail, Source.Upstream, reason);
    answer.security = Security.Bogus;
    answer.scopeBits = query.subnet?.bits ?? 0;
    return answer;
  }
}

/** A validation may wait for links that a later query fetches, or for its turn, but not past its own deadline. */
class WaitingAsker extends Timed {
  #isSettled = false;

  constructor(
    private readonly asker: Asker,
    private readonly deadlines: Deadlines,
    dueAt: number,
  ) {
    super();
    deadlines.set(this, dueAt);
  }

  onDue(): void {
    this.settle(failure(this.asker.query, OUT_OF_TIME));
  }

  settle(answer: Answer): void {
    if (this.#isSettled) return;
    this.#isSettled = true;
    this.deadlines.clear(this);
    this.asker.settle(answer);
  }
}

/** A validating resolver does not pass on an upstream's AD bit. */
function withoutAd(answer: Answer): Answer {
  writeU16(answer.bytes, Header.Flags, flagsOf(answer.bytes) & ~Flag.AuthenticData);
  return answer;
}

function undated(validated: ValidatedReply): ValidatedReply {
  for (const rrset of [...validated.answers, ...validated.authorities]) rrset.limitTtl(UNDATED_TTL);
  return { ...validated, isSecure: false, reason: UNDATED };
}
