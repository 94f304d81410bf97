/** Opens the AF_XDP socket of one receive queue, with its frames and its four rings. See the kernel's af_xdp.rst. */
import { checked, libc } from "../../system/libc.ts";
import { Family, SocketType } from "../../system/sockaddr.ts";
import { type Option, setOption, SO_SNDBUF } from "../../system/socket-options.ts";
import type { Mode } from "./bpf.ts";
import { mapMemory, type Region } from "./memory.ts";

export const FRAME_BYTES = 2048;
/** The kernel keeps the start of each frame for itself. */
export const MAX_RECEIVED_BYTES = FRAME_BYTES - 256;
/** The frames for queries come first, then those for replies. Together they take 5 MiB of locked memory. */
export const RECEIVE_FRAMES = 2048;
export const TRANSMIT_FRAMES = 512;

const SOL_XDP = 283;
const XDP_MMAP_OFFSETS: Option = [SOL_XDP, 1];
const XDP_UMEM_REG: Option = [SOL_XDP, 4];
export const XDP_STATISTICS: Option = [SOL_XDP, 7];
const XDP_OPTIONS: Option = [SOL_XDP, 8];
const IS_ZERO_COPY = 1;
const XDP_COPY = 2;
const XDP_USE_NEED_WAKEUP = 8;

/** In the order of `struct xdp_mmap_offsets`. */
const RINGS = [
  { sizeOption: 2, mapAt: 0, entries: RECEIVE_FRAMES, entryBytes: 16 },
  { sizeOption: 3, mapAt: 0x8000_0000, entries: TRANSMIT_FRAMES, entryBytes: 16 },
  { sizeOption: 5, mapAt: 0x1_0000_0000, entries: RECEIVE_FRAMES, entryBytes: 8 },
  { sizeOption: 6, mapAt: 0x1_8000_0000, entries: TRANSMIT_FRAMES, entryBytes: 8 },
];
const OFFSETS_PER_RING = 4;

/** A ring's memory, and the offsets of its parts. */
export interface RingLayout extends Region {
  producer: number;
  consumer: number;
  entries: number;
  flags: number;
}

/** Plain data, so that it can be sent to a worker. */
export interface XdpSocket {
  fd: number;
  frames: Region;
  receive: RingLayout;
  transmit: RingLayout;
  fill: RingLayout;
  completion: RingLayout;
}

/** What it opens is left to `cleanup`. */
export function openSocket(cleanup: DisposableStack): XdpSocket {
  const fd = cleanup.adopt(checked(libc.socket(Family.Xdp, SocketType.Raw, 0)), libc.close);
  const { address, bytes } = cleanup.use(mapMemory((RECEIVE_FRAMES + TRANSMIT_FRAMES) * FRAME_BYTES));
  const registration = BigUint64Array.from([address, bytes, FRAME_BYTES], BigInt);
  checked(libc.setsockopt(fd, ...XDP_UMEM_REG, registration, registration.byteLength));
  setOption(fd, SO_SNDBUF, TRANSMIT_FRAMES * FRAME_BYTES);
  for (const { sizeOption, entries } of RINGS) setOption(fd, [SOL_XDP, sizeOption], entries);

  const offsets = new BigUint64Array(RINGS.length * OFFSETS_PER_RING);
  checked(libc.getsockopt(fd, ...XDP_MMAP_OFFSETS, offsets, Uint32Array.of(offsets.byteLength)));
  const [receive, transmit, fill, completion] = RINGS.map((ring, index): RingLayout => {
    const [producer, consumer, entries, flags] = Array.from(offsets.subarray(index * OFFSETS_PER_RING), Number);
    const mapping = cleanup.use(mapMemory(entries + ring.entries * ring.entryBytes, fd, ring.mapAt));
    return { address: mapping.address, bytes: mapping.bytes, producer, consumer, entries, flags };
  });
  return { fd, frames: { address, bytes }, receive, transmit, fill, completion };
}

/** In driver mode the kernel chooses zero-copy if the card can. Returns whether it did. */
export function bindToQueue({ fd }: XdpSocket, interfaceIndex: number, queue: number, mode: Mode): boolean {
  const flags = XDP_USE_NEED_WAKEUP | (mode === "generic" ? XDP_COPY : 0);
  const sockaddr = Uint32Array.of(Family.Xdp | (flags << 16), interfaceIndex, queue, 0);
  checked(libc.bind(fd, sockaddr, sockaddr.byteLength));
  const options = new Uint32Array(1);
  checked(libc.getsockopt(fd, ...XDP_OPTIONS, options, Uint32Array.of(options.byteLength)));
  return (options[0] & IS_ZERO_COPY) !== 0;
}
