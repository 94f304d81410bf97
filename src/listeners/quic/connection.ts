/** One client's connection: a stream for each query and its reply (RFC 9250 §4.2). */
import type { QuicSession, QuicStream } from "node:quic";
import { Answer, Source } from "../../query/answer.ts";
import { packetOf } from "../../query/packet.ts";
import { Query } from "../../query/query.ts";
import { closeSession, DoqError, resetStream } from "../../upstreams/quic/errors.ts";
import { ignore } from "../../upstreams/quic/load.ts";
import type { Address } from "../../wire/address.ts";
import { readU16 } from "../../wire/bytes.ts";
import type { OptionCode } from "../../wire/edns.ts";
import { frame, FrameReader } from "../../wire/framing.ts";
import { HEADER_BYTES } from "../../wire/header.ts";
import type { ListenerContext } from "../listener.ts";

/** Open at once. QUIC makes the client wait for more. */
export const MAX_STREAMS = 128;
/** The queries that one connection has begun and not ended may add up to four of the largest. */
const MAX_UNFINISHED_BYTES = 262_144;
/** RFC 9250 §5.5.2 forbids this option. The cast is for a code that nothing else here reads. */
const TCP_KEEPALIVE = 11 as OptionCode;

export class QuicConnection {
  /** When it last brought a whole query or was given a reply. */
  activeAt: number;
  /** The streams that wait for the client to finish asking or to read, and since when. */
  readonly #awaited = new Map<QuicStream, number>();
  #unfinishedBytes = 0;
  #resolving = 0;

  constructor(
    readonly session: QuicSession,
    private readonly client: Address,
    private readonly clientId: string | undefined,
    private readonly context: ListenerContext,
  ) {
    this.activeAt = context.clock.now();
  }

  get awaitsClient(): boolean {
    return this.#resolving === 0;
  }

  /** Never rejects. */
  async serve(stream: QuicStream): Promise<void> {
    this.#awaited.set(stream, this.context.clock.now());
    void stream.closed.catch(ignore).then(() => this.#awaited.delete(stream));
    try {
      const received = await this.#receive(stream);
      if (received instanceof Query) await this.#answer(stream, received);
      else closeSession(this.session, received);
    } catch {
      // The client has cancelled the query (§4.3.1), or the connection has gone.
      resetStream(stream, DoqError.RequestCancelled);
    }
  }

  /** Closes it if it has been idle since then, or has left a stream dangling for as long (§4.2). */
  expire(idleSince: number): void {
    const [oldest = Infinity] = this.#awaited.values();
    if (oldest < idleSince) closeSession(this.session, DoqError.Protocol);
    else if (this.awaitsClient && this.activeAt < idleSince) closeSession(this.session, DoqError.None);
  }

  /** The stream's one query, or the error that ends the connection (§4.3.3). */
  async #receive(stream: QuicStream): Promise<Query | DoqError> {
    if (stream.direction !== "bidi") return DoqError.Protocol;
    const reader = new FrameReader();
    let message: Uint8Array | undefined;
    let bytes = 0;
    try {
      for await (const batch of stream) {
        const chunk = Buffer.concat(batch);
        bytes += chunk.length;
        this.#unfinishedBytes += chunk.length;
        if (this.#unfinishedBytes > MAX_UNFINISHED_BYTES) return DoqError.ExcessiveLoad;
        reader.push(chunk);
        message ??= reader.take();
        if (message !== undefined && reader.pending > 0) return DoqError.Protocol;
      }
    } finally {
      this.#unfinishedBytes -= bytes;
    }
    if (stream.destroyed) throw new Error("the stream was cancelled");
    if (message === undefined || message.length < HEADER_BYTES || readU16(message, 0) !== 0) return DoqError.Protocol;
    const query = new Query("quic", packetOf(message), this.client);
    return query.parse() && query.option(TCP_KEEPALIVE) !== undefined ? DoqError.Protocol : query;
  }

  async #answer(stream: QuicStream, query: Query): Promise<void> {
    const { pipeline, clock } = this.context;
    // A cancelled stream no longer counts against QUIC's limit, but its query is still being resolved.
    if (this.#resolving >= MAX_STREAMS) return resetStream(stream, DoqError.ExcessiveLoad);
    query.clientId = this.clientId;
    query.now = clock.seconds();
    this.#awaited.delete(stream);
    this.#resolving++;
    const pending = pipeline.resolve(query);
    const reply = pending instanceof Answer ? pending : await pending;
    this.#resolving--;
    this.activeAt = clock.now();
    if (stream.destroyed) return;
    if (reply.source === Source.Dropped) return resetStream(stream, DoqError.RequestCancelled);
    this.#awaited.set(stream, this.activeAt);
    stream.setBody(frame(reply.message));
  }
}
