/** Socket options whose value is an integer. */
import { checked, libc } from "./libc.ts";

export type Option = readonly [level: number, name: number];

export const SO_REUSEADDR: Option = [1, 2];
export const SO_TYPE: Option = [1, 3];
export const SO_SNDBUF: Option = [1, 7];
export const SO_RCVBUF: Option = [1, 8];
export const SO_REUSEPORT: Option = [1, 15];
export const IP_PKTINFO: Option = [0, 8];
export const IP_MTU_DISCOVER: Option = [0, 10];
export const IP_RECVERR: Option = [0, 11];
export const IP_FREEBIND: Option = [0, 15];
export const IPV6_MTU_DISCOVER: Option = [41, 23];
export const IPV6_RECVERR: Option = [41, 25];
export const IPV6_V6ONLY: Option = [41, 26];
export const IPV6_RECVPKTINFO: Option = [41, 49];

export function setOption(fd: number, [level, name]: Option, value: number): void {
  checked(libc.setsockopt(fd, level, name, Int32Array.of(value), Int32Array.BYTES_PER_ELEMENT));
}

/** `undefined` if the socket has no such option. */
export function getOption(fd: number, option: Option): number | undefined {
  const value = new Int32Array(1);
  return libc.getsockopt(fd, ...option, value, Uint32Array.of(value.byteLength)) < 0 ? undefined : value[0];
}
