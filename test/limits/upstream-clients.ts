/** A transport on its own, with a clock that stands still until it is moved. */
import { Log } from "../../src/observe/log.ts";
import { Clock } from "../../src/system/clock.ts";
import { testCertificates } from "../support/certificates.ts";
import { decode, query } from "../support/dns.ts";
import { encodeReply } from "../support/mock-upstream.ts";

/** `open(target, context)` makes the transport. */
export function clientOf(open, target, settings = { workers: 1 }) {
  let now = 0;
  const clock = Object.assign(new Clock(), { now: () => now });
  const transport = open(target, { name: "test", settings, clock, log: new Log(() => {}) });
  const ask = async (message = query("a.test"), timeoutMs = 20_000) =>
    decode(await transport.exchange(message.fill(0, 0, 2), timeoutMs));
  const pass = (ms) => {
    now += ms;
    transport.maintain();
  };
  return { ask, pass, close: () => transport.close(), [Symbol.dispose]: () => transport.close() };
}

export function secureTarget(protocol, port, more = {}) {
  const { ca } = testCertificates();
  const endpoint = { host: "dns.test", port };
  return { protocol, endpoint, address: "127.0.0.1", path: "/dns-query", pins: [], ca, ...more };
}

/** The reply's rcode, or the cause of the failure. */
export const outcomeOf = (asked) =>
  asked.then(
    ({ rcode }) => rcode,
    ({ message }) => message,
  );

/** How many of the exchanges ended in each way. */
export async function tally(exchanges) {
  const counts = {};
  for (const outcome of await Promise.all(exchanges.map(outcomeOf))) counts[outcome] = (counts[outcome] ?? 0) + 1;
  return counts;
}

export function replyOfSize(request, bytes) {
  const reply = (data) => encodeReply(request, { answers: [{ name: ".", type: "NULL", data }] });
  return reply(Buffer.alloc(bytes - reply(Buffer.alloc(0)).length));
}
