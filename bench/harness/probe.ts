/** Single queries, outside the measured load. */
import { AUTHENTIC_DATA, decode, type DecodedPacket, encode, RECURSION_DESIRED, type RecordType } from "dns-packet";

const TIMEOUT_MS = 60_000;
const RETRY_MS = 1;
const POLL_MS = 20;

/** Asks until a reply holds an answer. Gives up after `TIMEOUT_MS`, or once the server is no longer `alive`. */
export async function firstAnswer(
  port: number,
  type: RecordType,
  alive: () => boolean = () => true,
  name: string = "probe.bench.example.com",
  retryMs: number = RETRY_MS,
): Promise<Buffer | undefined> {
  const questions = [{ name, type }];
  const query = encode({ type: "query", id: 1, flags: RECURSION_DESIRED, questions });
  const answered = Promise.withResolvers<Buffer>();
  const socket = await Bun.udpSocket({
    hostname: "127.0.0.1",
    socket: {
      data(_, reply) {
        if (decode(reply).answers?.length) answered.resolve(Buffer.from(reply));
      },
      error() {}, // The port is closed until the server binds it.
    },
  });
  try {
    for (const deadline = performance.now() + TIMEOUT_MS; alive() && performance.now() < deadline;) {
      try {
        socket.send(query, port, "127.0.0.1");
      } catch {
        // The refusal of an earlier query can surface here too.
      }
      const reply = await Promise.race([answered.promise, Bun.sleep(retryMs)]);
      if (reply) return reply;
    }
    return undefined;
  } finally {
    socket.close();
  }
}

/** Asks once for an address, and for the AD bit (RFC 6840 §5.7). */
export async function ask(port: number, name: string): Promise<DecodedPacket> {
  const { promise, resolve, reject } = Promise.withResolvers<DecodedPacket>();
  const socket = await Bun.udpSocket({ hostname: "127.0.0.1", socket: { data: (_, reply) => resolve(decode(reply)) } });
  const timer = setTimeout(() => reject(new Error(`no reply for ${name}`)), TIMEOUT_MS);
  const flags = RECURSION_DESIRED | AUTHENTIC_DATA;
  socket.send(encode({ type: "query", id: 1, flags, questions: [{ name, type: "A" }] }), port, "127.0.0.1");
  return promise.finally(() => {
    clearTimeout(timer);
    socket.close();
  });
}

/** A list that did not load would cost nothing. */
export async function confirmBlocked(port: number, name: string): Promise<void> {
  const reply = await firstAnswer(port, "A", () => true, name);
  const [answer] = reply ? (decode(reply).answers ?? []) : [];
  if (answer?.type !== "A" || answer.data !== "0.0.0.0") throw new Error(`${name} is listed, but was not blocked`);
}

/** Waits until a name has this address. Records that did not load would cost nothing. */
export async function awaitHost(port: number, name: string, address: string): Promise<void> {
  for (const deadline = performance.now() + TIMEOUT_MS; performance.now() < deadline; await Bun.sleep(POLL_MS)) {
    const reply = await firstAnswer(port, "A", () => true, name, POLL_MS);
    const [answer] = reply ? (decode(reply).answers ?? []) : [];
    if (answer?.type === "A" && answer.data === address) return;
  }
  throw new Error(`${name} was not given the address ${address}`);
}
