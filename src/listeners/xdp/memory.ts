/** Memory that the kernel and every thread share. It is handed between threads by its address. */
import { toArrayBuffer } from "bun:ffi";
import { checked, libc } from "../../system/libc.ts";

const READ_WRITE = 3;
const MAP_SHARED = 0x01;
const MAP_PRIVATE = 0x02;
const MAP_FIXED = 0x10;
const MAP_ANONYMOUS = 0x20;

export interface Mapping extends Disposable {
  address: number;
  bytes: number;
}

export type Region = Pick<Mapping, "address" | "bytes">;

/** Maps part of what `fd` offers, or fresh memory without one. */
export function mapMemory(bytes: number, fd: number = -1, offset: number = 0): Mapping {
  const flags = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
  const address = checked(Number(libc.mmap(0, bytes, READ_WRITE, flags, fd, offset)));
  // Untouched pages take its place, so that a stuck worker that was replaced cannot crash if it runs again.
  const release = (): void =>
    void libc.mmap(address, bytes, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  return { address, bytes, [Symbol.dispose]: release };
}

export function bufferOf({ address, bytes }: Region): ArrayBuffer {
  return toArrayBuffer(address, 0, bytes);
}
