/** One connection, with queries pipelined on it and replies in any order (RFC 7766 §6.2.1.1). */
import { connect } from "node:net";
import type { Duplex } from "node:stream";
import { messageOf } from "../../system/errors.ts";
import type { Endpoint } from "../../wire/address.ts";
import { frame, FrameReader } from "../../wire/framing.ts";
import { Channel } from "./channel.ts";
import { EmptyReply, type Exchange, Silence } from "./exchange.ts";

/** Opens a stream that is ready for DNS messages. It gives up, and frees what it holds, when `signal` aborts. */
export type Dial = (signal: AbortSignal) => Promise<Duplex>;

/** Takes a query that was lost with a connection that had been working. */
export type Resend = (exchange: Exchange, cause: Error) => void;

/** What may wait for a server that does not read. */
const MAX_UNSENT_BYTES = 1 << 20;

export function dialTcp({ host, port }: Endpoint): Dial {
  return (signal) =>
    new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const socket = connect({ host, port, noDelay: true }, () => resolve(socket)).on("error", reject);
      const giveUp = (): void => {
        socket.destroy();
        reject(signal.reason);
      };
      signal.addEventListener("abort", giveUp);
      socket.on("close", () => signal.removeEventListener("abort", giveUp));
    });
}

export class StreamChannel extends Channel {
  readonly silence = new Silence();
  readonly #dialling = new AbortController();
  readonly #frames = new FrameReader();
  readonly #resend: Resend | undefined;
  #stream: Duplex | undefined;
  #batch: Uint8Array[] = [];
  #batchBytes = 0;
  #isWriting = false;
  #hasWorked = false;

  constructor(dial: Dial, tagAt: number, siblings: Set<Channel>, resend?: Resend) {
    super(tagAt, siblings);
    this.#resend = resend;
    this.#connect(dial).catch((error: unknown) => this.abort(new Error(`cannot connect: ${messageOf(error)}`)));
  }

  override send(exchange: Exchange): void {
    const unsent = this.#batchBytes + (this.#stream?.writableLength ?? 0);
    if (unsent >= MAX_UNSENT_BYTES) return exchange.fail(new Error("the server is not reading its queries"));
    this.silence.expect(exchange.deadline, this.roundTrips.overdueMs);
    super.send(exchange);
  }

  /** Queries that are sent together leave in one write, except over TLS. */
  protected write(packet: Uint8Array): void {
    const framed = frame(packet);
    if (this.#batch.push(framed) === 1) queueMicrotask(() => this.#flush());
    this.#batchBytes += framed.length;
  }

  protected release(): void {
    this.#batch = [];
    if (this.#stream === undefined) this.#dialling.abort();
    else this.#stream.destroy();
  }

  async #connect(dial: Dial): Promise<void> {
    const closed = (): void => this.#lose(new Error("the server closed the connection"));
    this.#stream = (await dial(this.#dialling.signal))
      .on("data", (chunk: Uint8Array) => this.#read(chunk))
      .on("error", (error) => this.#lose(new Error(`the connection failed: ${error.message}`)))
      .on("end", closed)
      .on("close", closed);
    if (this.isClosed) this.release();
    else this.#flush();
  }

  #flush(): void {
    if (this.#stream === undefined || this.#batch.length === 0) return;
    if ("encrypted" in this.#stream) return this.#writeRecord(this.#stream);
    const bytes = Buffer.concat(this.#batch);
    this.#batch = [];
    this.#batchBytes = 0;
    this.#stream.write(bytes);
  }

  /** dnsdist 1.7 reads only the first query of a TLS record, and a stream merges the writes that it has to queue. */
  #writeRecord(stream: Duplex): void {
    const framed = this.#isWriting ? undefined : this.#batch.shift();
    if (framed === undefined) return;
    this.#isWriting = true;
    this.#batchBytes -= framed.length;
    stream.write(framed, () => {
      this.#isWriting = false;
      this.#flush();
    });
  }

  #read(chunk: Uint8Array): void {
    this.#frames.push(chunk);
    for (let message = this.#frames.take(); message !== undefined; message = this.#frames.take()) {
      if (message.length === 0) return this.#lose(new EmptyReply());
      this.#hasWorked = true;
      this.silence.end();
      this.deliver(message);
    }
  }

  #lose(cause: Error): void {
    if (!this.#hasWorked || this.#resend === undefined) return this.abort(cause);
    for (const exchange of this.close()) this.#resend(exchange, cause);
  }
}
