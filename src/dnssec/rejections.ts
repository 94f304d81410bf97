/** Collects the bogus replies to one question, and finds the cause: the zone, a filter, or stripped signatures. */
import type { Answer } from "../query/answer.ts";
import type { Message } from "../wire/message.ts";
import { type UpstreamBlock, blockIn, matchesValidated, isUnsigned } from "./blocks.ts";
import { Bogus, FinalBogus, OverBudget, Unanswered } from "./failures.ts";

/** How many servers may give a bogus reply before it is the zone that is blamed. Those that strip do not count. */
const MAX_SERVERS = 3;

export interface ServerTraits {
  /** The servers that say that they block names. */
  filteringServers: ReadonlySet<string>;
  /** Whether a server gives no signatures for any name. That may take a probe. */
  strips: (server: string) => Promise<boolean>;
}

interface Rejection {
  server: string;
  fault: Bogus;
  isUnsigned: boolean;
  block: UpstreamBlock | undefined;
  strips: Promise<boolean>;
}

export class Rejections {
  readonly #all: Rejection[] = [];

  /**
   * `blocksHold` is true only for the client's own question. Fetching DS or DNSKEY records from another server unblocks
   * nothing: it only shows whether the filter's answer can be passed on as unsigned.
   */
  constructor(
    private readonly traits: ServerTraits,
    private readonly blocksHold: boolean,
  ) {}

  get servers(): string[] {
    return this.#all.map(({ server }) => server);
  }

  /** `reply` is absent if it could not be read. Throws if no other server is to be asked. */
  async add(answer: Answer, reply: Message | undefined, fault: Bogus): Promise<void> {
    if (fault instanceof OverBudget) throw fault;
    const { server = "" } = answer;
    const block = reply && blockIn(reply, answer, fault.reason, this.traits.filteringServers.has(server));
    if (fault instanceof FinalBogus)
      throw block === undefined || block.certainty === "possible" ? fault : new FinalBogus(block.reason);
    if (this.blocksHold && block?.certainty === "certain") throw new FinalBogus(block.reason);

    const unsigned = reply !== undefined && isUnsigned(reply);
    const strips = unsigned ? this.traits.strips(server) : Promise.resolve(false);
    this.#all.push({ server, fault, isUnsigned: unsigned, block, strips });
    if (this.#all.length >= MAX_SERVERS && (await this.#fromNonStripping()).length >= MAX_SERVERS)
      throw await this.finalError({ allReplied: true });
  }

  /** Throws if passing on this validated reply would undo an earlier server's block. */
  async upholdBlocks(validated: Message): Promise<void> {
    if (!this.blocksHold) return;
    for (const { block, strips } of this.#all)
      if (block !== undefined && !matchesValidated(block, validated) && !(await strips))
        throw new FinalBogus(block.reason);
  }

  /** The error when no reply was valid. Only `Bogus` is cached as a fault of the zone. */
  async finalError({ allReplied }: { allReplied: boolean }): Promise<Bogus | Unanswered> {
    const counted = await this.#fromNonStripping();
    if (counted.length === 0) {
      const [{ server, fault }] = this.#all;
      const text = `upstream ${server} strips DNSSEC signatures (${fault.reason.text})`;
      return new Unanswered({ code: fault.reason.code, text });
    }
    const clearest =
      counted.find(({ block }) => block !== undefined && block.certainty !== "possible") ??
      counted.find((each) => !each.isUnsigned) ??
      counted.find(({ block }) => block === undefined) ??
      counted[0];
    const reason = clearest.block?.reason ?? clearest.fault.reason;
    // A silent server may have had the signatures, so the outcome is open. A block stays bogus, or a stale answer would
    // replace it.
    const isOpen = clearest.isUnsigned && !allReplied && !(this.blocksHold && clearest.block !== undefined);
    if (isOpen) return new Unanswered(reason);
    return clearest.block === undefined ? clearest.fault : new Bogus(reason);
  }

  async #fromNonStripping(): Promise<Rejection[]> {
    const strips = await Promise.all(this.#all.map((each) => each.strips));
    return this.#all.filter((_, index) => !strips[index]);
  }
}
