/** What the tests of the listeners' limits share. */
import { connect } from "../listeners/streams.ts";
import { query } from "../support/dns.ts";

const PADDING = 12;

export function paddedQuery(bytes) {
  const padded = (length) => query("localhost", "A", { edns: { options: [{ code: PADDING, length }] } });
  return padded(bytes - padded(0).length);
}

/** TCP connections, made one after another. The options are those of `connect`. */
export async function connectMany(count, port, options = {}) {
  const clients = [];
  while (clients.length < count) clients.push(await connect(port, options));
  return Object.assign(clients, { [Symbol.dispose]: () => clients.forEach(({ socket }) => socket.destroy()) });
}

export const closedAmong = (clients) => clients.filter(({ socket }) => socket.closed).length;

/** For the `wrap` option of `startBinary`. */
export const withDescriptors = (limit) => (command) => [
  "sh",
  "-c",
  `ulimit -n ${limit} && exec "$@"`,
  "sh",
  ...command,
];
