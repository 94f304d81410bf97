/** Unpacks a gzip file (RFC 1952) as it is read. */
import { constants, createGunzip, type Gunzip } from "node:zlib";

/** Ten million names as hosts lines take about 300 MiB. */
const MAX_UNPACKED_BYTES = 512 << 20;
const PIECE_BYTES = 64 * 1024;

/** zlib's public calls either wait for the event loop or hold the whole output. This is the call beneath both. */
interface Inflater extends Gunzip {
  _handle: {
    writeSync(
      flush: number,
      from: Uint8Array,
      at: number,
      size: number,
      to: Uint8Array,
      toAt: number,
      room: number,
    ): void;
  };
  /** After a write: the room left in the output, and the input left unread. */
  _writeState: Uint32Array;
}

/** The pieces of a file, unpacked if it is gzip. Each is overwritten by the next. */
export function* unpacked(chunks: Iterable<Uint8Array>): Generator<Uint8Array> {
  let unpacker: Unpacker | undefined;
  let first = true;
  try {
    for (const chunk of chunks) {
      if (first && chunk[0] === 0x1f && chunk[1] === 0x8b) unpacker = new Unpacker();
      first = false;
      if (unpacker === undefined) yield chunk;
      else yield* unpacker.write(chunk, constants.Z_NO_FLUSH);
    }
    if (unpacker !== undefined) yield* unpacker.write(new Uint8Array(0), constants.Z_FINISH);
  } finally {
    unpacker?.close();
  }
}

class Unpacker {
  // The types leave out the stream's inner members. An error is read from `errored`, and not as an event.
  readonly #stream = createGunzip().on("error", () => {}) as Inflater;
  readonly #piece = new Uint8Array(PIECE_BYTES);
  #total = 0;

  *write(chunk: Uint8Array, flush: number): Generator<Uint8Array> {
    const { _handle: handle, _writeState: state } = this.#stream;
    for (let room = 0, unread = chunk.length; room === 0;) {
      handle.writeSync(flush, chunk, chunk.length - unread, unread, this.#piece, 0, PIECE_BYTES);
      const { errored } = this.#stream;
      if (errored) throw new Error(`it is a damaged gzip file (${errored.message}): fetch it again`);
      [room, unread] = state;
      this.#total += PIECE_BYTES - room;
      if (this.#total > MAX_UNPACKED_BYTES) throw new Error(`it unpacks to over ${MAX_UNPACKED_BYTES >> 20} MiB`);
      if (room < PIECE_BYTES) yield this.#piece.subarray(0, PIECE_BYTES - room);
    }
  }

  close(): void {
    this.#stream.destroy();
  }
}
