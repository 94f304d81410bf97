/** Queries pipelined on a stream, with replies in any order (RFC 7766 §6.2.1.1). */
import type { Duplex } from "node:stream";
import type { Clock } from "../../system/clock.ts";
import { messageOf } from "../../system/errors.ts";
import { readU16, writeU16 } from "../../wire/bytes.ts";
import { frame, FrameReader, LENGTH_PREFIX_BYTES } from "../../wire/framing.ts";
import { Header, isTruncated } from "../../wire/header.ts";
import { isReplyTo } from "../../wire/records.ts";
import type { Call } from "./call.ts";
import { PooledTransport } from "./pooled-transport.ts";
import type { Connector, ProtocolConnection, PooledConnection } from "./pooled-connection.ts";

/** An eighth of all IDs, so that a free one is soon drawn. */
const MAX_CALLS = 8192;
/** What may wait for a server that does not read. */
const MAX_UNSENT_BYTES = 1 << 20;
const IDLE_MS = 20_000;

type Encode = (query: Uint8Array) => Uint8Array;

export class TcpTransport extends PooledTransport {
  protected readonly connector: Connector;
  protected override readonly idleMs: number = IDLE_MS;
  protected override readonly keepAliveMs: number = 0;
  protected override readonly closedMessage = "the transport was closed";

  constructor(
    clock: Clock,
    dial: (connection: PooledConnection, timeoutMs: number) => Promise<Duplex>,
    encode: Encode = (same) => same,
  ) {
    super(clock);
    this.connector = {
      maxCalls: MAX_CALLS,
      mayAnswerInOrder: true,
      open: (connection, timeoutMs) => new StreamConnection(connection, dial(connection, timeoutMs), encode),
    };
  }

  protected override refusal(): Error | undefined {
    return this.calls < MAX_CALLS ? undefined : new Error("too many queries are waiting");
  }

  protected override timeoutError(): Error {
    return new Error("timed out");
  }
}

class StreamConnection implements ProtocolConnection {
  readonly usable = true;
  readonly #frames = new FrameReader();
  #stream: Duplex | undefined;
  #batch: Uint8Array[] = [];
  #batchBytes = 0;
  #isWriting = false;

  constructor(
    private readonly connection: PooledConnection,
    dialled: Promise<Duplex>,
    private readonly encode: Encode,
  ) {
    dialled.then(
      (stream) => this.#adopt(stream),
      (error: unknown) => connection.lose(new Error(`cannot connect: ${messageOf(error)}`)),
    );
  }

  send(call: Call): void {
    const unsent = this.#batchBytes + (this.#stream?.writableLength ?? 0);
    if (unsent >= MAX_UNSENT_BYTES) return call.fail("the server is not reading its queries");
    const framed = frame(this.encode(call.query));
    writeU16(framed, LENGTH_PREFIX_BYTES + Header.Id, call.tag);
    if (this.#batch.push(framed) === 1) queueMicrotask(this.#flush);
    this.#batchBytes += framed.length;
  }

  #adopt(stream: Duplex): void {
    const { connection } = this;
    const closed = (): void => connection.lose(new Error("the server closed the connection"));
    this.#stream = stream
      .on("data", (chunk: Uint8Array) => this.#read(chunk))
      .on("error", (error) => connection.lose(new Error(`the connection failed: ${error.message}`)))
      .on("end", closed)
      .on("close", closed);
    if (!connection.isUsable) return void stream.destroy();
    connection.connected();
    this.#flush();
  }

  /** Queries that are sent together leave in one write, except over TLS. */
  readonly #flush = (): void => {
    const stream = this.#stream;
    if (stream === undefined || stream.destroyed || this.#isWriting || this.#batch.length === 0) return;
    // dnsdist 1.7 reads only the first query of a TLS record, and a stream merges the writes that it has to queue.
    this.#isWriting = "encrypted" in stream;
    const bytes = (this.#isWriting && this.#batch.shift()) || Buffer.concat(this.#batch.splice(0));
    this.#batchBytes -= bytes.length;
    stream.write(bytes, this.#onWritten);
  };

  readonly #onWritten = (): void => {
    this.#isWriting = false;
    this.#flush();
  };

  #read(chunk: Uint8Array): void {
    this.#frames.push(chunk);
    for (let reply = this.#frames.take(); reply !== undefined; reply = this.#frames.take()) {
      if (reply.length === 0) return this.connection.lose(new Error("the server sent an empty message"));
      const call = this.connection.calls.get(readU16(reply, Header.Id));
      if (call === undefined || !isReplyTo(call.query, reply, call.tag)) continue;
      call.settle(isTruncated(reply) ? new Error("the answer was truncated even over TCP") : reply);
    }
  }
}
