/** What a listening UDP socket needs, whoever bound it. */
import {
  IP_FREEBIND,
  IP_MTU_DISCOVER,
  IP_PKTINFO,
  IP_RECVERR,
  IPV6_MTU_DISCOVER,
  IPV6_RECVERR,
  IPV6_RECVPKTINFO,
  setOption,
} from "../system/socket-options.ts";
import { socketNameOf } from "./socket-names.ts";

const IPV6_BYTES = 16;
/** Only the interface's MTU counts, and routers may fragment. */
const PMTUDISC_OMIT = 5;

/** An inherited IPv6 socket may carry IPv4 too, so it gets the options of both. */
export function prepareUdp(fd: number): { isWildcard: boolean } {
  const address = socketNameOf(fd)?.address;
  const isIPv6 = address?.length === IPV6_BYTES;
  const isWildcard = address?.every((byte) => byte === 0) ?? false;
  // A forged ICMP message can lower a path's MTU, and a forged fragment then replace part of a reply (RFC 9715).
  setOption(fd, IP_MTU_DISCOVER, PMTUDISC_OMIT);
  if (isIPv6) setOption(fd, IPV6_MTU_DISCOVER, PMTUDISC_OMIT);
  if (isWildcard) {
    setOption(fd, isIPv6 ? IPV6_RECVPKTINFO : IP_PKTINFO, 1);
    // IPv6 otherwise refuses to send from an address that is local only by a route.
    setOption(fd, IP_FREEBIND, 1);
    // A predecessor may have asked for ICMP errors. Unread, they would keep the socket readable for ever.
    setOption(fd, IP_RECVERR, 0);
    if (isIPv6) setOption(fd, IPV6_RECVERR, 0);
  }
  return { isWildcard };
}
