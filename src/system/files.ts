import { closeSync, constants, openSync, readFileSync, readSync, statSync } from "node:fs";
import { hasCode } from "./errors.ts";
import { isReady, Readiness } from "./poll.ts";

const CHUNK_BYTES = 64 * 1024;
const POLL_MS = 100;
const UTF16_SNIFFED_BYTES = 4;

/** How long this thread waits, in all, for one pipe or device. */
export let pipeWaitMs = Infinity;

export function limitPipeWait(ms: number): void {
  pipeWaitMs = ms;
}

/** The pieces of a file, a pipe or a device. Each is overwritten by the next. */
export function* chunksOf(path: string): Generator<Uint8Array> {
  const chunk = new Uint8Array(CHUNK_BYTES);
  const fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  try {
    for (let waitedMs = 0; waitedMs < pipeWaitMs;) {
      // A pipe that has yet to get its writer would read as empty.
      const size = isReady(fd, Readiness.Readable) ? readSome(fd, chunk) : undefined;
      if (size === 0) return;
      if (size === undefined) waitedMs += waitForInput(fd);
      else yield chunk.subarray(0, size);
    }
    throw new Error(`${path} is a pipe or a device that did not end within ${pipeWaitMs / 1000} s; use a regular file`);
  } finally {
    closeSync(fd);
  }
}

/** Returns how long it waited. */
function waitForInput(fd: number): number {
  const since = performance.now();
  isReady(fd, Readiness.Readable, POLL_MS);
  return performance.now() - since;
}

function readSome(fd: number, chunk: Uint8Array): number | undefined {
  try {
    return readSync(fd, chunk);
  } catch (error) {
    if (hasCode(error, "EAGAIN")) return undefined;
    throw error;
  }
}

/** Reads a regular file of text. A device or a pipe could be endless, so those are refused too. */
export function readBounded(path: string, maxBytes: number): Buffer {
  const status = statSync(path, { throwIfNoEntry: false });
  if (status === undefined) throw new Error(`${path} does not exist`);
  if (!status.isFile()) throw new Error(`${path} is not a regular file`);
  if (status.size > maxBytes) throw new Error(`${path} has ${status.size} bytes; the limit is ${maxBytes}`);
  const bytes = readFileSync(path);
  refuseUtf16(path, bytes);
  return bytes;
}

/** As Windows tools save it: with a byte order mark, or else with a zero in every other byte. */
export function refuseUtf16(path: string, bytes: Buffer): void {
  const start = bytes.toString("hex", 0, UTF16_SNIFFED_BYTES);
  if (/^(fffe|feff|((?!00)..00){2}|(00(?!00)..){2})/.test(start))
    throw new Error(`${path} is not UTF-8 text but UTF-16; save it as UTF-8`);
}
