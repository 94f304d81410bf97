import type { Answer } from "../query/answer.ts";
import type { HashSeed, QueryKey } from "../query/key.ts";
import type { Query } from "../query/query.ts";
import type { SlowResolver } from "../query/resolver.ts";
import { IntMap } from "../system/int-map.ts";

/** Lets identical queries share one exchange, which also denies a spoofer many targets at once (RFC 5452 §5). */
export class Merge implements SlowResolver {
  readonly #inFlight = new IntMap<{ key: QueryKey; answer: Promise<Answer> }>();

  constructor(
    private readonly seed: HashSeed,
    private readonly next: SlowResolver,
  ) {}

  resolve(query: Query): Promise<Answer> {
    const { key } = query;
    const hash = key.hash(this.seed);
    const earlier = this.#inFlight.get(hash);
    if (earlier !== undefined) {
      return earlier.key.matches(key.words, 0, key.length) ? earlier.answer : this.next.resolve(query);
    }
    const answer = this.next.resolve(query);
    const forget = (): void => this.#inFlight.delete(hash);
    this.#inFlight.set(hash, { key, answer });
    answer.then(forget, forget);
    return answer;
  }
}
