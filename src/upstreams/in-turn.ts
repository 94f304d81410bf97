import { type Answer, Source } from "../query/answer.ts";
import type { Asker, Upstreams } from "../query/resolver.ts";
import type { Clock } from "../system/clock.ts";
import { Rcode } from "../wire/header.ts";

/** The steps of a forwarding rule. A failure or NXDOMAIN moves on to the next, and each gets an even share of the time left. */
export function inTurn([step, ...later]: Upstreams[], clock: Clock): Upstreams {
  if (later.length === 0) return step;
  const rest = inTurn(later, clock);
  return {
    ask(asker: Asker, deadline: number): void {
      const { query, wantsProofs, avoid } = asker;
      const settle = (answer: Answer): void => {
        if (answer.source !== Source.Failed && answer.rcode !== Rcode.NxDomain) return asker.settle(answer);
        const better = (next: Answer): Answer =>
          next.source === Source.Failed && answer.source !== Source.Failed ? answer : next;
        rest.ask({ query, wantsProofs, avoid, settle: (next) => asker.settle(better(next)) }, deadline);
      };
      const now = clock.now();
      step.ask({ query, wantsProofs, avoid, settle }, now + (deadline - now) / (later.length + 1));
    },
  };
}
