/** Method calls from one thread to another. Arguments and results are cloned on the way. */
import { messageOf } from "../../system/errors.ts";

type Method = (...args: never[]) => unknown;
type Methods<Side> = { [Name in keyof Side]: Method };

export type Envelope =
  | { kind: "call"; id: number | undefined; method: string; args: unknown[] }
  | { kind: "result"; id: number; value: unknown }
  | { kind: "error"; id: number; cause: string };

export class Calls<Remote extends Methods<Remote>> {
  readonly #pending = new Map<number, PromiseWithResolvers<unknown>>();
  #lastId = 0;

  constructor(
    private readonly post: (envelope: Envelope) => void,
    private readonly local: object,
  ) {}

  ask<Name extends keyof Remote & string>(
    method: Name,
    ...args: Parameters<Remote[Name]>
  ): Promise<Awaited<ReturnType<Remote[Name]>>> {
    const outcome = Promise.withResolvers<unknown>();
    this.#pending.set(++this.#lastId, outcome);
    this.post({ kind: "call", id: this.#lastId, method, args });
    // The other thread implements `Remote`.
    return outcome.promise as Promise<Awaited<ReturnType<Remote[Name]>>>;
  }

  /** A call whose outcome nobody waits for. */
  tell<Name extends keyof Remote & string>(method: Name, ...args: Parameters<Remote[Name]>): void {
    this.post({ kind: "call", id: undefined, method, args });
  }

  receive(envelope: Envelope): void {
    if (envelope.kind === "call") return void this.#serve(envelope.id, envelope.method, envelope.args);
    const outcome = this.#pending.get(envelope.id);
    this.#pending.delete(envelope.id);
    if (envelope.kind === "result") outcome?.resolve(envelope.value);
    else outcome?.reject(new Error(envelope.cause));
  }

  /** The other thread is gone. */
  abandon(cause: Error): void {
    for (const outcome of this.#pending.values()) outcome.reject(cause);
    this.#pending.clear();
  }

  async #serve(id: number | undefined, method: string, args: unknown[]): Promise<void> {
    try {
      // The other thread calls only what its `Remote` type names.
      const value: unknown = await (this.local as Record<string, (...args: unknown[]) => unknown>)[method](...args);
      if (id !== undefined) this.post({ kind: "result", id, value });
    } catch (error) {
      if (id !== undefined) this.post({ kind: "error", id, cause: messageOf(error) });
    }
  }
}
