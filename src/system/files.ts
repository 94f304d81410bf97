import { readFileSync, statSync } from "node:fs";

/** Reads a regular file. A device or a pipe could be endless, so those are refused too. */
export function readBounded(path: string, maxBytes: number): Buffer {
  const status = statSync(path, { throwIfNoEntry: false });
  if (status === undefined) throw new Error(`${path} does not exist`);
  if (!status.isFile()) throw new Error(`${path} is not a regular file`);
  if (status.size > maxBytes) throw new Error(`${path} has ${status.size} bytes; the limit is ${maxBytes}`);
  return readFileSync(path);
}
