/**
 * Bun's HTTP server shows no connections, so it cannot limit them. This counts them from outside, among the process's
 * descriptors, and shuts down the excess. Bun then closes those as it would any that their clients had left.
 */
import { readdirSync } from "node:fs";
import { libc } from "../../system/libc.ts";
import { addressFromBytes } from "../../wire/address.ts";
import { holderOf } from "../holder.ts";
import { peerOf, socketNameOf } from "../socket-names.ts";

const SHUT_RDWR = 2;

/** Past `limit`, the clients that hold the most give way. Returns how many connections were ended. */
export function limitConnections(ports: number[], limit: number): number {
  const descriptors = readdirSync("/proc/self/fd").map(Number);
  if (descriptors.length <= limit) return 0;
  const held = new Map<string, number>();
  const connections = descriptors.flatMap((fd) => {
    const peer = ports.includes(socketNameOf(fd)?.port ?? 0) ? peerOf(fd) : undefined;
    if (peer === undefined) return [];
    const client = holderOf(addressFromBytes(peer.address));
    const nth = (held.get(client) ?? 0) + 1;
    held.set(client, nth);
    return { fd, nth };
  });
  const excess = connections.sort((a, b) => a.nth - b.nth).slice(limit);
  for (const { fd } of excess) libc.shutdown(fd, SHUT_RDWR);
  return excess.length;
}
