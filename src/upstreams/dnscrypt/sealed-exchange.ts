import { fillRandom } from "../../system/random.ts";
import { writeU16 } from "../../wire/bytes.ts";
import { isReplyTo } from "../../wire/records.ts";
import type { Exchange } from "../net/exchange.ts";
import { CLIENT_NONCE_BYTES } from "./box.ts";
import type { Sealer } from "./session.ts";

/** An exchange of DNSCrypt packets, whose tag starts the nonce. */
export class SealedExchange implements Exchange {
  readonly #nonce = new Uint8Array(CLIENT_NONCE_BYTES);

  constructor(
    private readonly sealer: Sealer,
    private readonly query: Uint8Array,
    private readonly size: number,
    readonly deadline: number,
    private readonly succeed: (reply: Uint8Array) => void,
    readonly fail: (error: Error) => void,
  ) {}

  encode(tag: number): Uint8Array {
    fillRandom(this.#nonce, 0, CLIENT_NONCE_BYTES);
    writeU16(this.#nonce, 0, tag);
    return this.sealer.seal(this.query, this.#nonce, this.size);
  }

  accept(packet: Uint8Array): boolean {
    const reply = this.sealer.open(packet, this.#nonce);
    if (reply === undefined || !isReplyTo(this.query, reply)) return false;
    this.succeed(reply);
    return true;
  }
}
