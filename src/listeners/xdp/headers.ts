/** Offsets in an Ethernet frame that holds a UDP datagram, with no VLAN tag, IP option or extension header. */

export const enum Ethernet {
  Destination = 0,
  Source = 6,
  Type = 12,
  Bytes = 14,
}

/** RFC 791 §3.1, from the start of the frame. */
export const enum IPv4 {
  VersionAndLength = 14,
  TotalLength = 16,
  Identification = 18,
  Fragment = 20,
  TimeToLive = 22,
  Protocol = 23,
  Checksum = 24,
  Source = 26,
  Destination = 30,
  End = 34,
}

/** RFC 8200 §3, from the start of the frame. */
export const enum IPv6 {
  Version = 14,
  PayloadLength = 18,
  NextHeader = 20,
  HopLimit = 21,
  Source = 22,
  Destination = 38,
  End = 54,
}

/** RFC 768, from the end of the IP header. */
export const enum Udp {
  SourcePort = 0,
  DestinationPort = 2,
  Length = 4,
  Checksum = 6,
  Bytes = 8,
}

export const UDP_PROTOCOL = 17;
/** Version 4, and a header of five words. */
export const IPV4_WITHOUT_OPTIONS = 0x45;
/** The "more fragments" flag and the fragment's offset. */
export const IPV4_FRAGMENT_MASK = 0x3fff;
export const IPV6_VERSION = 6;
/** Sums in ones' complement are sums modulo this (RFC 1071 §2). */
export const CHECKSUM_MODULUS = 0xffff;

/** What differs between the two versions of IP, where they are otherwise read alike. */
export interface IpVersion {
  etherType: number;
  source: number;
  destination: number;
  addressBytes: number;
  /** Where the packet's length is, and from where it counts. */
  length: number;
  countsFrom: number;
  udp: number;
}

export const V4: IpVersion = {
  etherType: 0x0800,
  source: IPv4.Source,
  destination: IPv4.Destination,
  addressBytes: 4,
  length: IPv4.TotalLength,
  countsFrom: Ethernet.Bytes,
  udp: IPv4.End,
};

export const V6: IpVersion = {
  etherType: 0x86dd,
  source: IPv6.Source,
  destination: IPv6.Destination,
  addressBytes: 16,
  length: IPv6.PayloadLength,
  countsFrom: IPv6.End,
  udp: IPv6.End,
};

/** A 16-bit field in network order, as a little-endian load sees it. */
export const swapped = (value: number): number => ((value & 0xff) << 8) | (value >> 8);
