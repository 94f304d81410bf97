import { OverBudget } from "./failures.ts";

/** Enough for a long chain of aliases, each in a zone of its own whose keys are not yet known. */
const MAX_VERIFICATIONS = 64;
/** A correct zone causes a failed check only if two of its keys have the same tag. */
const MAX_FAILURES = 16;
const MAX_HASHES = 128;
/** A reverse name in ip6.arpa has 34 labels, and each may be a zone cut. */
const MAX_QUESTIONS = 64;

/** The work that one client's query may cause, in all the zones and on all the servers that it involves. */
export class Budget {
  /** The processor time that the query has taken. */
  spentMs = 0;
  #verifications = 0;
  #failures = 0;
  #hashes = 0;
  #questions = 0;

  get isSpent(): boolean {
    return (
      this.#verifications > MAX_VERIFICATIONS ||
      this.#failures > MAX_FAILURES ||
      this.#hashes > MAX_HASHES ||
      this.#questions > MAX_QUESTIONS
    );
  }

  spendVerification(): void {
    if (++this.#verifications > MAX_VERIFICATIONS) throw new OverBudget("signature checks");
  }

  spendFailure(): void {
    if (++this.#failures > MAX_FAILURES) throw new OverBudget("failed signature checks");
  }

  spendHash(): void {
    if (++this.#hashes > MAX_HASHES) throw new OverBudget("NSEC3 hashes");
  }

  /** Returns false if none is left. */
  trySpendQuestion(): boolean {
    return ++this.#questions <= MAX_QUESTIONS;
  }
}
