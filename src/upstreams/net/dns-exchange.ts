import { copyOf, writeU16 } from "../../wire/bytes.ts";
import { Header } from "../../wire/header.ts";
import { isReplyTo } from "../../wire/records.ts";
import type { Exchange } from "./exchange.ts";

/** An exchange of bare DNS messages, whose tag is the ID. */
export class DnsExchange implements Exchange {
  readonly #query: Uint8Array;

  constructor(
    query: Uint8Array,
    readonly deadline: number,
    private readonly succeed: (reply: Uint8Array) => void,
    readonly fail: (error: Error) => void,
  ) {
    this.#query = copyOf(query);
  }

  encode(tag: number): Uint8Array {
    writeU16(this.#query, Header.Id, tag);
    return this.#query;
  }

  accept(message: Uint8Array): boolean {
    if (!isReplyTo(this.#query, message)) return false;
    this.succeed(message);
    return true;
  }
}
