import { connect } from "node:net";
import type { Duplex } from "node:stream";
import type { Endpoint } from "../../wire/address.ts";

/** Opens a stream that is ready for DNS messages. It gives up, and frees what it holds, when `signal` aborts. */
export type Dial = (signal: AbortSignal) => Promise<Duplex>;

export function dialTcp({ host, port }: Endpoint): Dial {
  return (signal) =>
    new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const socket = connect({ host, port, noDelay: true }, () => resolve(socket)).on("error", reject);
      const giveUp = (): void => {
        socket.destroy();
        reject(signal.reason);
      };
      signal.addEventListener("abort", giveUp);
      socket.on("close", () => signal.removeEventListener("abort", giveUp));
    });
}
