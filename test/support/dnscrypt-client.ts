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
  const pass = (seconds) => {
    clock.advance(seconds);
    transport.maintain();
  };
  return { transport, clock, warnings, ask, pass, [Symbol.dispose]: () => transport.close() };
}

/** `900.test` gets an answer with 900 bytes of data, and any other name an address. */
export function sized({ name }) {
  const size = parseInt(name);
  return { answers: [size ? { name, type: "NULL", data: Buffer.alloc(size) } : a(name)] };
}
