/** One client's question as it is validated: its deadline, its budget, and the questions asked on its behalf. */
import { type Answer, Source } from "../query/answer.ts";
import type { Query } from "../query/query.ts";
import { NO_OTHER_SERVER, type Upstreams } from "../query/resolver.ts";
import { busyLoop } from "../system/busy-loop.ts";
import type { Clock } from "../system/clock.ts";
import { MalformedMessage } from "../wire/bytes.ts";
import { ErrorCode } from "../wire/edns.ts";
import { decodeMessage, type Message } from "../wire/message.ts";
import { type Name, nameToText } from "../wire/name.ts";
import { typeToText } from "../wire/types.ts";
import type { Anchors } from "./anchors.ts";
import { Budget } from "./budget.ts";
import type { SignatureDates } from "./dates.ts";
import { Bogus, OverBudget, Unanswered } from "./failures.ts";
import type { LinkScope } from "./link.ts";
import type { Pacer } from "./pacer.ts";
import { Rejections, type ServerTraits } from "./rejections.ts";
import type { VerifyContext } from "./signatures.ts";
import type { Watcher } from "./watcher.ts";

export const OUT_OF_TIME = { code: ErrorCode.NoReachableAuthority, text: "validation did not finish in time" };

export interface ValidationParts extends ServerTraits {
  upstreams: Upstreams;
  dates: SignatureDates;
  pacer: Pacer;
  allowSha1: boolean;
  clock: Clock;
  watcher?: Watcher;
}

/** A question that is on its way. It has no reply if the budget did not allow it. */
export interface SentQuery {
  query: Query;
  reply: Promise<Answer> | undefined;
}

export class Validation implements VerifyContext, LinkScope {
  readonly budget = new Budget();
  readonly dates: SignatureDates;
  readonly allowSha1: boolean;
  readonly upstreamSet: number;
  readonly #startedAt: number;
  readonly watcher: Watcher | undefined;

  constructor(
    private readonly parts: ValidationParts,
    readonly query: Query,
    readonly anchors: Anchors,
    private readonly deadline: number,
  ) {
    this.dates = parts.dates;
    this.watcher = parts.watcher;
    this.allowSha1 = parts.allowSha1;
    this.upstreamSet = query.key.upstreamSet;
    this.#startedAt = parts.clock.seconds();
  }

  /** Stays true once it is, since earlier steps may have relied on signatures with unchecked dates. */
  get ignoresDates(): boolean {
    return this.dates.wereIgnoredSince(this.#startedAt);
  }

  /** Whether it has used up its budget or its time. */
  get isExhausted(): boolean {
    return this.budget.isSpent || this.parts.clock.now() >= this.deadline;
  }

  ask(query: Query): SentQuery {
    return { query, reply: this.#send(query, []) };
  }

  /** Asks the same servers, without a client subnet, and bypassing rules, lists and filters. */
  askAbout(name: Name, type: number): SentQuery {
    const query = this.query.about(name, type);
    query.key.upstreamSet = this.upstreamSet;
    return this.ask(query);
  }

  /** Returns what `check` makes of the reply. If it throws `Bogus`, another server is asked. */
  async checkReply<Result>(
    { query, reply }: SentQuery,
    check: (message: Message, answer: Answer) => Result | Promise<Result>,
  ): Promise<Result> {
    let rejections: Rejections | undefined;
    for (let next = reply; next !== undefined; next = this.#send(query, rejections.servers)) {
      const answer = await next;
      if (answer.source === Source.Failed) {
        const allReplied = answer.error === NO_OTHER_SERVER;
        throw (await rejections?.finalError({ allReplied })) ?? this.#unanswered(query, answer);
      }
      let message: Message | undefined;
      let result: Result;
      try {
        message = decodeMessage(answer.bytes, answer.length, answer.records);
        result = await check(message, answer);
      } catch (error) {
        const fault = error instanceof MalformedMessage ? malformed(query, error) : error;
        if (!(fault instanceof Bogus)) throw fault;
        rejections ??= new Rejections(this.parts, query === this.query);
        await rejections.add(answer, message, fault);
        continue;
      }
      if (rejections !== undefined) await rejections.upholdBlocks(message);
      return result;
    }
    throw new OverBudget("questions");
  }

  /** All verifying and hashing goes through here. */
  paced<Result>(work: () => Result): Result | Promise<Result> {
    return this.parts.pacer.run(this.budget, () => {
      if (this.parts.clock.now() > this.deadline) throw new Unanswered(OUT_OF_TIME);
      return work();
    });
  }

  #send(query: Query, avoid: string[]): Promise<Answer> | undefined {
    if (!this.budget.trySpendQuestion()) return undefined;
    const { promise, resolve } = Promise.withResolvers<Answer>();
    const settle = (answer: Answer): void => {
      resolve(answer);
      busyLoop.noteResolved();
    };
    this.parts.upstreams.ask({ query, wantsProofs: true, avoid, settle }, this.deadline);
    return promise;
  }

  #unanswered(query: Query, { error = OUT_OF_TIME }: Answer): Unanswered {
    if (query === this.query) return new Unanswered(error);
    return new Unanswered({ code: error.code, text: `could not fetch ${questionOf(query)}: ${error.text}` });
  }
}

function malformed(query: Query, { message }: MalformedMessage): Bogus {
  return new Bogus({ code: ErrorCode.DnssecBogus, text: `the reply to ${questionOf(query)} is malformed: ${message}` });
}

function questionOf({ key, type }: Query): string {
  return `${nameToText(key.name)} ${typeToText(type)}`;
}
