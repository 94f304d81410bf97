import { busyLoop } from "../system/busy-loop.ts";
import type { Answer } from "./answer.ts";

export interface AnswerWaiter {
  /** A buffer for the reply, good until `onAnswer` returns. */
  readonly lent?: Answer;
  onAnswer(answer: Answer): void;
}

/**
 * An answer that is still to come, for one waiter. A stage can await it like a promise. But promises would be a sixth
 * of a miss's cost, so a query that no stage looks at on the way back is handed on by calls alone.
 */
export class PendingAnswer implements PromiseLike<Answer> {
  answer: Answer | undefined = undefined;
  protected waiter: AnswerWaiter | undefined = undefined;
  #promise: Promise<Answer> | undefined = undefined;

  /** Only the first answer counts. */
  give(answer: Answer): void {
    if (this.answer !== undefined) return;
    this.answer = answer;
    this.waiter?.onAnswer(answer);
    if (this.#promise !== undefined) busyLoop.noteResolved();
  }

  tell(waiter: AnswerWaiter): void {
    if (this.answer === undefined) this.waiter = waiter;
    else waiter.onAnswer(this.answer);
  }

  // oxlint-disable-next-line no-thenable -- Being awaited is its purpose.
  then<Given = Answer, Failed = never>(
    onAnswer?: ((answer: Answer) => Given | PromiseLike<Given>) | null,
    onError?: ((error: unknown) => Failed | PromiseLike<Failed>) | null,
  ): Promise<Given | Failed> {
    this.#promise ??= new Promise((resolve) => this.tell({ onAnswer: resolve }));
    return this.#promise.then(onAnswer, onError);
  }
}
