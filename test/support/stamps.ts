/** Writes DNS stamps for tests. It shares no code with the parser. */

export const DNSSEC = 1;
export const NO_LOG = 2;
export const NO_FILTER = 4;
const ALL = DNSSEC | NO_LOG | NO_FILTER;

function item(value, flags = 0) {
  const bytes = Buffer.from(value);
  return Buffer.concat([Buffer.of(bytes.length | flags), bytes]);
}

function items(values) {
  if (values.length === 0) return item("");
  return Buffer.concat(values.map((value, index) => item(value, index < values.length - 1 ? 0x80 : 0)));
}

const optionalItems = (values) => (values ? items(values) : Buffer.alloc(0));
const properties = (props) => Buffer.of(props, 0, 0, 0, 0, 0, 0, 0);
const stamp = (id, ...fields) => `sdns://${Buffer.concat([Buffer.of(id), ...fields]).toString("base64url")}`;

/** `address` is the field as it is written, such as `[::1]:53`. Without it, the server is at `port` on loopback. */
export function plainStamp({ port = 0, address = `127.0.0.1:${port}`, props = ALL }) {
  return stamp(0x00, properties(props), item(address));
}

/** `providerKey` is the 32 raw bytes. */
export function dnscryptStamp({ port = 0, address = `127.0.0.1:${port}`, providerName, providerKey, props = ALL }) {
  return stamp(0x01, properties(props), item(address), item(providerKey), item(providerName));
}

export function relayStamp({ port = 0, address = `127.0.0.1:${port}` }) {
  return stamp(0x81, item(address));
}

export function odohTargetStamp({ host, path = "/dns-query", props = ALL }) {
  return stamp(0x05, properties(props), item(host), item(path));
}

function httpsStamp(id, { address = "", host, path = "/dns-query", hashes = [], bootstrap = undefined, props = ALL }) {
  return stamp(id, properties(props), item(address), items(hashes), item(host), item(path), optionalItems(bootstrap));
}

function tlsStamp(id, { address = "", host, hashes = [], bootstrap = undefined, props = ALL }) {
  return stamp(id, properties(props), item(address), items(hashes), item(host), optionalItems(bootstrap));
}

/** In these four the port goes in `host`, as in `dns.test:8443`, and each hash is 32 raw bytes. */
export const dohStamp = (fields) => httpsStamp(0x02, fields);
export const dotStamp = (fields) => tlsStamp(0x03, fields);
export const doqStamp = (fields) => tlsStamp(0x04, fields);
export const odohRelayStamp = (fields) => httpsStamp(0x85, fields);
