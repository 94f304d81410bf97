/** One sealed packet and the wait for its response. Each is sealed once, with a nonce of its own. */
import { fillRandom } from "../../system/random.ts";
import { writeU16 } from "../../wire/bytes.ts";
import { isReplyTo } from "../../wire/records.ts";
import { UdpExchange } from "../net/udp-socket.ts";
import { CLIENT_NONCE_BYTES } from "./box.ts";
import type { DnsCryptExchange } from "./exchange.ts";
import type { Path } from "./path.ts";
import type { Sealer } from "./session.ts";

export const MAX_CONNECTIONS = 512;

/** Over UDP, the tag is the first two bytes of the nonce. After `withdraw`, the sender is told nothing. */
export class Attempt extends UdpExchange {
  isOpen = true;
  readonly #nonce = new Uint8Array(CLIENT_NONCE_BYTES);
  #connection: AbortController | undefined = undefined;

  constructor(
    private readonly sender: DnsCryptExchange,
    readonly path: Path,
    readonly protocol: "udp" | "tcp",
    private readonly sealer: Sealer,
    readonly size: number,
    readonly sentAt: number,
  ) {
    super();
    fillRandom(this.#nonce, 0, CLIENT_NONCE_BYTES);
  }

  start(): void {
    if (this.protocol === "udp") this.path.udp.send(this);
    else this.#askOverTcp().catch((error: Error) => this.fail(error));
  }

  encode(datagram: Uint8Array): number {
    writeU16(this.#nonce, 0, this.tag);
    return this.path.writeDatagram(datagram, this.#seal());
  }

  accept(packet: Uint8Array): boolean {
    const reply = this.sealer.open(packet, this.#nonce);
    if (reply === undefined || !isReplyTo(this.sender.query, reply)) return false;
    this.isOpen = false;
    this.sender.onReply(this, reply);
    return true;
  }

  fail(error: Error): void {
    if (!this.isOpen) return;
    this.isOpen = false;
    this.sender.onError(this, error);
  }

  override withdraw(): void {
    this.isOpen = false;
    super.withdraw();
    this.#connection?.abort();
  }

  #seal(): Uint8Array {
    return this.sealer.seal(this.sender.query, this.#nonce, this.size);
  }

  async #askOverTcp(): Promise<void> {
    const { connections } = this.path;
    if (connections.size >= MAX_CONNECTIONS) throw new Error("too many TCP connections are open");
    const connection = (this.#connection = new AbortController());
    connections.add(connection);
    const packet = await this.path
      .askOverTcp(this.#seal(), connection.signal)
      .finally(() => connections.delete(connection));
    if (this.isOpen && !this.accept(packet)) throw new Error("the reply over TCP does not answer the query");
  }
}
