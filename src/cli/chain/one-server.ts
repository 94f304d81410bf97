/** Stands in for the validator's upstreams. It asks one server, and records each reply. */
import { type Answer, Source } from "../../query/answer.ts";
import { builtAnswer, failure } from "../../query/replies.ts";
import { type Asker, NO_OTHER_SERVER, type Upstreams } from "../../query/resolver.ts";
import { messageOf } from "../../system/errors.ts";
import { outgoingQuery } from "../../upstreams/outgoing.ts";
import { decodeExtendedError, ErrorCode, type ExtendedError, findOption, OptionCode } from "../../wire/edns.ts";
import { Rcode, rcodeOf } from "../../wire/header.ts";
import { decodeMessage, type Message, type Question } from "../../wire/message.ts";
import { locateRecords } from "../../wire/records.ts";
import { RecordType } from "../../wire/types.ts";

const FINAL_RCODES = [Rcode.NoError, Rcode.NxDomain, Rcode.YxDomain];

export interface OneServerParts {
  name: string;
  exchange(query: Uint8Array): Promise<Uint8Array>;
  /** Why the server made this reply itself, if it did. Validating such a reply would wrongly show the zone as bogus. */
  localCause(question: Question, error: ExtendedError | undefined): Promise<string | undefined>;
}

export class OneServer implements Upstreams {
  readonly replies: Message[] = [];
  readonly unanswered: Question[] = [];

  constructor(private readonly parts: OneServerParts) {}

  ask(asker: Asker): void {
    const { query, avoid = [] } = asker;
    if (avoid.length > 0) return asker.settle(failure(query, NO_OTHER_SERVER));
    void this.#answer(asker)
      .catch((error: unknown) => {
        this.unanswered.push(query.key.question);
        return failure(query, { code: ErrorCode.NoReachableAuthority, text: messageOf(error) });
      })
      .then((answer) => asker.settle(answer));
  }

  async #answer(asker: Asker): Promise<Answer> {
    const { query } = asker;
    const { name } = this.parts;
    const reply = await this.parts.exchange(outgoingQuery({ query, wantsProofs: true }, []));
    const error = extendedErrorIn(reply);
    const localCause = await this.parts.localCause(query.key.question, error);
    if (localCause !== undefined) throw new Error(localCause);
    const rcode = rcodeOf(reply);
    if (!FINAL_RCODES.includes(rcode))
      throw new Error(
        `${name} answered ${Rcode[rcode]?.toUpperCase() ?? rcode}${error?.text ? `: ${error.text}` : ""}`,
      );
    const message = decodeMessage(reply);
    this.replies.push(message);
    const answer = builtAnswer(query, { ...message, additionals: [] }, Source.Upstream, error);
    answer.server = name;
    return answer;
  }
}

export function extendedErrorIn(reply: Uint8Array): ExtendedError | undefined {
  const opt = locateRecords(reply).find(({ type }) => type === RecordType.OPT);
  const option = opt && findOption(reply, opt.start, OptionCode.ExtendedError);
  return option && decodeExtendedError(option);
}
