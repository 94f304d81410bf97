/** One client's stream: pipelined queries in, replies out as they become ready (RFC 7766 §6.2.1.1). */
import { Answer, Source } from "../query/answer.ts";
import { Packet } from "../query/packet.ts";
import { type Protocol, Query } from "../query/query.ts";
import type { Address } from "../wire/address.ts";
import { WORD_BYTES, wordsFor } from "../wire/bytes.ts";
import { FrameReader, LENGTH_PREFIX_BYTES } from "../wire/framing.ts";
import { MAX_MESSAGE_BYTES } from "../wire/header.ts";
import type { ListenerContext } from "./listener.ts";

/** Past this many unanswered queries, or with a reply that the kernel will not take, the connection is not read. */
const MAX_PIPELINED = 128;
/** Replies are gathered up to about this size, and written with one call. */
const WRITE_BYTES = 16_384;

// A thread serves one connection at a time, so all its connections share these.
const packet = new Packet(MAX_MESSAGE_BYTES);
const lent = new Answer(MAX_MESSAGE_BYTES);
const gathered = new Uint8Array(WRITE_BYTES + LENGTH_PREFIX_BYTES + WORD_BYTES * wordsFor(MAX_MESSAGE_BYTES));
const gatheredView = new DataView(gathered.buffer);

export class StreamConnection {
  /** When it last brought a whole query or took all its replies. Single bytes do not count, in or out. */
  activeAt: number;
  readonly #query: Query;
  readonly #reader = new FrameReader();
  #unsent: Uint8Array | undefined;
  #waiting = 0;
  #paused = false;
  #ended = false;
  #closed = false;

  constructor(
    private readonly socket: Bun.Socket<unknown>,
    protocol: Protocol,
    client: Address,
    clientId: string | undefined,
    private readonly context: ListenerContext,
  ) {
    this.#query = new Query(protocol, packet, client);
    this.#query.clientId = clientId;
    this.#query.lent = lent;
    this.activeAt = context.clock.now();
  }

  /** Whether it waits for the client to send or read, rather than for an answer. */
  get awaitsClient(): boolean {
    return this.#waiting === 0 || this.#unsent !== undefined;
  }

  onData(chunk: Uint8Array): void {
    this.#reader.push(chunk);
    this.#serve();
  }

  onDrain(): void {
    const unsent = this.#unsent;
    this.#unsent = undefined;
    if (unsent !== undefined) this.#write(unsent, unsent.length);
    this.#serve();
  }

  /** The client has stopped sending, but may still be reading. */
  onEnd(): void {
    this.#ended = true;
    this.#serve();
  }

  onClose(): void {
    this.#closed = true;
  }

  close(): void {
    this.#closed = true;
    // A client that does not read would keep an orderly close waiting.
    if (this.#unsent === undefined) this.socket.close();
    else this.socket.terminate();
  }

  get #congested(): boolean {
    return this.#unsent !== undefined || this.#waiting >= MAX_PIPELINED;
  }

  #serve(): void {
    while (!this.#closed && !this.#congested && this.#answerSome());
    if (this.#closed) return;
    if (this.#ended && this.#waiting === 0 && this.#unsent === undefined) return this.close();
    if (this.#paused === this.#congested) return;
    this.#paused = this.#congested;
    if (this.#paused) this.socket.pause();
    else this.socket.resume();
  }

  /** Answers queries until there is a write's worth of replies. Returns whether more may be waiting. */
  #answerSome(): boolean {
    const { pipeline, clock } = this.context;
    this.#query.now = clock.seconds();
    let length = 0;
    while (length < WRITE_BYTES && this.#waiting < MAX_PIPELINED) {
      const taken = this.#reader.takeInto(packet.bytes);
      if (taken === undefined) break;
      packet.length = taken;
      const reply = pipeline.resolve(this.#query);
      if (!(reply instanceof Answer)) void this.#replyLater(reply);
      else length = gather(reply, length);
    }
    if (length > 0) this.#write(gathered, length);
    return length >= WRITE_BYTES;
  }

  async #replyLater(reply: PromiseLike<Answer>): Promise<void> {
    this.#waiting++;
    const length = gather(await reply, 0);
    this.#waiting--;
    if (this.#closed) return;
    this.#write(gathered, length);
    this.#serve();
  }

  /** Bun takes what fits and drops the rest, so the rest is kept for `onDrain`. */
  #write(bytes: Uint8Array, length: number): void {
    if (this.#unsent !== undefined) {
      this.#unsent = Buffer.concat([this.#unsent, bytes.subarray(0, length)]);
      return;
    }
    const written = Math.max(0, this.socket.write(bytes, 0, length));
    if (written < length) this.#unsent = Buffer.from(bytes.subarray(written, length));
    else this.activeAt = this.context.clock.now();
  }
}

/** Copies by words, since `set` would need a new view of each reply. */
function gather(reply: Answer, at: number): number {
  if (reply.source === Source.Dropped) return at;
  const { words, length } = reply;
  const start = at + LENGTH_PREFIX_BYTES;
  gatheredView.setUint16(at, length);
  for (let word = 0; word < wordsFor(length); word++)
    gatheredView.setInt32(start + word * WORD_BYTES, words[word], true);
  return start + length;
}
