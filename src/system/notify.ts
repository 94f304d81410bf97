import { libc } from "./libc.ts";
import { encodeUnixSockaddr, Family, SocketType } from "./sockaddr.ts";

/** Sends one datagram to a Unix socket, and says whether it went. A path that starts with `@` is abstract. */
export function sendToUnix(path: string, text: string): boolean {
  const address = encodeUnixSockaddr(path);
  const message = Buffer.from(text);
  const fd = libc.socket(Family.Unix, SocketType.Udp, 0);
  const sent = libc.sendto(fd, message, message.length, 0, address, address.length);
  libc.close(fd);
  return sent >= 0;
}

/** sd_notify(3). Without systemd it does nothing. */
export function notifyServiceManager(state: string): void {
  if (process.env.NOTIFY_SOCKET) sendToUnix(process.env.NOTIFY_SOCKET, state);
}
