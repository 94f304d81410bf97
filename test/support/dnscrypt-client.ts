/** The DNSCrypt transport under test, with a clock that can be moved. */
import { Level, Log } from "../../src/observe/log.ts";
import { Clock } from "../../src/system/clock.ts";
import { DnsCryptTransport } from "../../src/upstreams/dnscrypt/transport.ts";
import { decode, query } from "./dns.ts";
import { a } from "./mock-upstream.ts";

const DEFAULTS = { timeout: 8000, cert_refresh_delay: 240, anonymized_dns: {} };

export function client(
  { port, providerName, providerKey },
  { fragmentsBlocked = false, relays = undefined, proxy = undefined, ...settings } = {},
) {
  const clock = new Clock();
  const warnings = [];
  const log = new Log((_level, message) => warnings.push(message), Level.Warning);
  const endpoint = { host: "127.0.0.1", port };
  const transport = new DnsCryptTransport(
    { protocol: "dnscrypt", endpoint, providerName, providerKey, fragmentsBlocked, relays, proxy },
    { name: "test", settings: { ...DEFAULTS, ...settings }, clock, log },
  );
  const ask = async (name = "a.test", timeout = 8000) => decode(await transport.exchange(query(name), timeout));
  /** Calls `repeat` as a miss does: after `firstMs`, and then at doubling intervals. */
  const insist = (name, firstMs = 50) => {
    const { promise, resolve, reject } = Promise.withResolvers();
    const succeed = (reply) => resolve(decode(Buffer.from(reply)));
    const pending = transport.send({ query: query(name), timeoutMs: 8000, succeed, fail: reject });
    // Real timers, since these repeats recover from real losses, some by dnsdist.
    const timers = [1, 3, 7, 15].map((step) => setTimeout(() => pending.repeat(), step * firstMs));
    timers.push(setTimeout(() => (pending.cancel(), reject(new Error(`${name} timed out`))), 8000));
    return promise.finally(() => timers.forEach(clearTimeout));
  };
  const pass = (seconds) => {
    clock.advance(seconds);
    transport.maintain();
  };
  return { transport, clock, warnings, ask, insist, pass, [Symbol.dispose]: () => transport.close() };
}

/** `900.test` gets an answer with 900 bytes of data, and any other name an address. */
export function sized({ name }) {
  const size = parseInt(name);
  return { answers: [size ? { name, type: "NULL", data: Buffer.alloc(size) } : a(name)] };
}
