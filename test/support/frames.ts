/** Ethernet frames that hold UDP, written and read without the resolver's code, as a second opinion on it. */

export const ETHERNET_BYTES = 14;
const UDP = 17;

const word = (value) => Buffer.of(value >> 8, value & 0xff);
export const macBytes = (text) => Buffer.from(text.replaceAll(":", ""), "hex");

/** Bytes are taken as they are. */
export function addressBytes(address) {
  if (typeof address !== "string") return Buffer.from(address);
  if (!address.includes(":")) return Buffer.from(address.split(".").map(Number));
  const [head, tail = []] = address.split("::").map((half) => half.split(":").filter(Boolean));
  const groups = [...head, ...Array(8 - head.length - tail.length).fill("0"), ...tail];
  return Buffer.concat(groups.map((group) => word(parseInt(group, 16))));
}

/** The one's complement sum of RFC 1071. */
function sum(...parts) {
  const bytes = Buffer.concat(parts);
  let total = 0;
  for (let at = 0; at < bytes.length; at += 2) total += (bytes[at] << 8) | (bytes[at + 1] ?? 0);
  return total === 0 ? 0 : total % 0xffff || 0xffff;
}

const pseudoHeader = (source, target, length) => Buffer.concat([source, target, word(UDP), word(length)]);

/**
 * A valid frame, unless a field is overridden. `checksum(right, unfinished)` chooses the UDP checksum. `options` are
 * IPv4's options or IPv6's extension headers, and `tag` goes before the EtherType.
 */
export function udpFrame(fields) {
  const { fromMac, toMac, fromPort, toPort, payload, checksum = (right, _) => right } = fields;
  const { options = Buffer.alloc(0), tag = Buffer.alloc(0), padding = Buffer.alloc(0), protocol = UDP } = fields;
  const [source, target] = [fields.from, fields.to].map(addressBytes);
  const length = fields.udpLength ?? 8 + payload.length;
  const udp = Buffer.concat([word(fromPort), word(toPort), word(length), word(0), payload]);
  const pseudo = pseudoHeader(source, target, length);
  udp.writeUInt16BE(checksum(0xffff - sum(pseudo, udp) || 0xffff, sum(pseudo)), 6);
  const carried = options.length + udp.length;
  let ip;
  if (source.length === 4) {
    const start = Buffer.of(fields.firstByte ?? 0x45 + options.length / 4, 0);
    const sizes = [word(fields.ipLength ?? 20 + carried), word(7), word(fields.fragment ?? 0)];
    ip = Buffer.concat([start, ...sizes, Buffer.of(64, protocol), word(0), source, target, options]);
    ip.writeUInt16BE(fields.headerChecksum ?? 0xffff - sum(ip), 10);
  } else {
    const start = Buffer.of(fields.firstByte ?? 0x60, 0, 0, 0);
    ip = Buffer.concat([start, word(fields.ipLength ?? carried), Buffer.of(protocol, 64), source, target, options]);
  }
  const type = word(fields.etherType ?? (source.length === 4 ? 0x0800 : 0x86dd));
  return Buffer.concat([macBytes(toMac), macBytes(fromMac), tag, type, ip, udp, padding]);
}

/** The fields of a whole, plain UDP datagram whose lengths agree, or else `undefined`. */
export function readFrame(frame) {
  const type = frame.length > ETHERNET_BYTES && frame.readUInt16BE(12);
  const ip = frame.subarray(ETHERNET_BYTES);
  const isIPv4 = type === 0x0800;
  const header = isIPv4 ? 20 : 40;
  if ((!isIPv4 && type !== 0x86dd) || ip.length < header + 8) return undefined;
  const isPlain = isIPv4
    ? ip[0] === 0x45 && (ip.readUInt16BE(6) & 0x3fff) === 0 && ip[9] === UDP
    : ip[0] >> 4 === 6 && ip[6] === UDP;
  const length = isIPv4 ? ip.readUInt16BE(2) - header : ip.readUInt16BE(4);
  const udp = ip.subarray(header, header + length);
  if (!isPlain || length < 8 || udp.length !== length || udp.readUInt16BE(4) !== length) return undefined;
  const [from, to] = isIPv4 ? [ip.subarray(12, 16), ip.subarray(16, 20)] : [ip.subarray(8, 24), ip.subarray(24, 40)];
  const hasChecksum = udp.readUInt16BE(6) !== 0;
  const isUdpRight = hasChecksum ? sum(pseudoHeader(from, to, length), udp) === 0xffff : isIPv4;
  return {
    toMac: frame.subarray(0, 6),
    fromMac: frame.subarray(6, 12),
    from,
    to,
    fromPort: udp.readUInt16BE(0),
    toPort: udp.readUInt16BE(2),
    payload: udp.subarray(8),
    hops: ip[isIPv4 ? 8 : 7],
    hasChecksum,
    isIntact: isUdpRight && (!isIPv4 || sum(ip.subarray(0, header)) === 0xffff),
  };
}

/** A copy in which the checksums are right for whatever the headers claim, as far as the frame reaches. */
export function withChecksums(original) {
  const frame = Buffer.from(original);
  const isIPv4 = frame[12] === 0x08;
  const [addresses, udp] = isIPv4 ? [26, 34] : [22, 54];
  if (frame.length < udp + 8) return frame;
  if (isIPv4) frame.fill(0, 24, 26).writeUInt16BE(0xffff - sum(frame.subarray(ETHERNET_BYTES, udp)), 24);
  const length = frame.fill(0, udp + 6, udp + 8).readUInt16BE(udp + 4);
  const total = sum(frame.subarray(addresses, udp), word(UDP), word(length), frame.subarray(udp, udp + length));
  frame.writeUInt16BE(0xffff - total || 0xffff, udp + 6);
  return frame;
}
