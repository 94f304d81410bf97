/** The control message that says which local address a datagram came to, or is to leave from (RFC 3542 §6). */

/** A `struct cmsghdr` with an `in_pktinfo` or an `in6_pktinfo`, in 32-bit words. */
export const enum Pktinfo {
  Length = 0,
  Level = 2,
  Type = 3,
  Words = 10,
}

const enum InPktinfo {
  Interface = 4,
  /** The address to reply from. It differs from the destination of a broadcast. */
  Local = 5,
  Destination = 6,
}

const enum In6Pktinfo {
  Address = 4,
  Interface = 8,
}

const IPV4 = { level: 0, type: 8, bytes: 28 };
const IPV6 = { level: 41, type: 50, bytes: 36 };

/** An address's first bytes are the low ones of its first word. */
const isMulticast = (word: number): boolean => (word & 0xff) === 0xff;
const isLinkLocal = (word: number): boolean => (word & 0xc0ff) === 0x80fe;

/**
 * Turns what came with a query into what goes with its reply. The interface is left to routing, as the way back may be
 * another, unless the address means nothing without it.
 */
export function turnToReply(info: Int32Array): void {
  const level = info[Pktinfo.Level];
  const type = info[Pktinfo.Type];
  if (level === IPV4.level && type === IPV4.type) {
    info[InPktinfo.Interface] = 0;
    // It is missing from a datagram that was queued before the option was set, as with socket activation.
    info[InPktinfo.Local] ||= info[InPktinfo.Destination];
  } else if (level === IPV6.level && type === IPV6.type && !isMulticast(info[In6Pktinfo.Address])) {
    if (!isLinkLocal(info[In6Pktinfo.Address])) info[In6Pktinfo.Interface] = 0;
  } else leaveToKernel(info);
}

/** What goes with the reply to a query that came without one. `address` has 4 or 16 bytes. */
export function replyingFrom(address: Uint8Array, interfaceIndex: number): Int32Array {
  const info = new Int32Array(Pktinfo.Words);
  const words = new Int32Array(Uint8Array.from(address).buffer);
  const { bytes, level, type } = words.length === 1 ? IPV4 : IPV6;
  info[Pktinfo.Length] = bytes;
  info[Pktinfo.Level] = level;
  info[Pktinfo.Type] = type;
  if (words.length === 1) info.set(words, InPktinfo.Local);
  else info.set([...words, interfaceIndex], In6Pktinfo.Address);
  turnToReply(info);
  return info;
}

/** With this, a socket of either family lets the kernel choose the source address. */
function leaveToKernel(info: Int32Array): void {
  info.fill(0);
  info[Pktinfo.Length] = IPV4.bytes;
  info[Pktinfo.Level] = IPV4.level;
  info[Pktinfo.Type] = IPV4.type;
}
