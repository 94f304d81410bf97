import type { Answer } from "../../query/answer.ts";
import { type AttemptParts, Attempts, type Errand } from "./attempts.ts";

/** A set of servers that can stand in for one another. It always answers, with SERVFAIL if it must. */
export class Pool {
  constructor(private readonly parts: AttemptParts) {}

  ask(errand: Errand): Promise<Answer> {
    return new Promise((settle) => new Attempts(this.parts, errand, settle).start());
  }
}
