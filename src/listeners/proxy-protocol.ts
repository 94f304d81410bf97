/** The header of PROXY protocol version 2, in which a proxy names the client that it speaks for. */
import type { Packet } from "../query/packet.ts";
import { type Address, ADDRESS_WORDS, setIPv4 } from "../wire/address.ts";
import { readU16, readU32 } from "../wire/bytes.ts";

const SIGNATURE = Buffer.from("\r\n\r\n\0\r\nQUIT\n");
/** TLVs included. Proxies send a few hundred bytes at most. */
export const MAX_PROXY_HEADER_BYTES = 2048;

const enum Offset {
  Command = 12,
  Transport = 13,
  Length = 14,
  Source = 16,
}

/** With the version in the high four bits. */
const enum Command {
  Local = 0x20,
  Proxy = 0x21,
}

/** The high four bits of the transport. The low four are 0 (unknown), 1 (stream) or 2 (datagram). */
const enum Family {
  Unknown,
  IPv4,
  IPv6,
  Unix,
}

const LAST_SOCKET_TYPE = 2;
/** Both addresses and both ports, by family. */
const ADDRESS_BLOCK_BYTES = [0, 12, 36, 216];

export const enum ProxyHeader {
  Absent = 0,
  Incomplete = -1,
  Malformed = -2,
}

/**
 * Returns the length of the header that starts the first `length` bytes, or a `ProxyHeader`.
 * `client` changes only if a whole header names an IP address: a proxy's health check, for one, names none.
 */
export function readProxyHeader(bytes: Uint8Array, length: number, client: Address): number {
  for (let at = 0; at < SIGNATURE.length && at < length; at++) {
    if (bytes[at] !== SIGNATURE[at]) return ProxyHeader.Absent;
  }
  if (length < Offset.Source) return ProxyHeader.Incomplete;
  const end = Offset.Source + readU16(bytes, Offset.Length);
  const family = bytes[Offset.Command] === Command.Local ? Family.Unknown : familyIn(bytes);
  if (family === undefined || end < Offset.Source + ADDRESS_BLOCK_BYTES[family] || end > MAX_PROXY_HEADER_BYTES) {
    return ProxyHeader.Malformed;
  }
  if (length < end) return ProxyHeader.Incomplete;
  if (family === Family.IPv4) setIPv4(client, readU32(bytes, Offset.Source));
  if (family === Family.IPv6) {
    for (let word = 0; word < ADDRESS_WORDS; word++) client[word] = readU32(bytes, Offset.Source + 4 * word);
  }
  return end;
}

function familyIn(header: Uint8Array): Family | undefined {
  const family = header[Offset.Transport] >> 4;
  const socketType = header[Offset.Transport] & 0xf;
  const known = header[Offset.Command] === Command.Proxy && family <= Family.Unix && socketType <= LAST_SOCKET_TYPE;
  return known ? family : undefined;
}

/** Leaves a proxy's datagram holding the query alone. A bad header leaves it empty, which the pipeline drops. */
export function stripProxyHeader(datagram: Packet, client: Address): void {
  const headerBytes = readProxyHeader(datagram.bytes, datagram.length, client);
  if (headerBytes > 0) datagram.bytes.copyWithin(0, headerBytes, datagram.length);
  datagram.length = headerBytes < 0 ? 0 : datagram.length - headerBytes;
}
