/** DNS stamps: `sdns://`, then a server's protocol, address and keys in base64url. */
import { nameFromText } from "../../wire/name.ts";
import { DNS_PORT, HTTPS_PORT, TLS_PORT } from "../../wire/ports.ts";
import { httpPath, ipAndPort, type TlsRoute, peerAt, type ServerRoute } from "./route.ts";

/** What a server's operator says about it. */
export interface StampClaims {
  dnssec: boolean;
  noLog: boolean;
  noFilter: boolean;
}

export interface DnsStamp {
  route: ServerRoute;
  claims: StampClaims;
  /** The provider key is spelled in hexadecimal, an outdated form. */
  hexKey: boolean;
}

export const NO_CLAIMS: StampClaims = { dnssec: false, noLog: false, noFilter: false };

const Kind = { Plain: 0, DnsCrypt: 1, Doh: 2, Dot: 3, Doq: 4, Odoh: 5, Relay: 0x81, OdohRelay: 0x85 } as const;
const Claim = { Dnssec: 1, NoLog: 2, NoFilter: 4 } as const;
const CLAIMS_BYTES = 8;
const KEY_BYTES = 32;
const HASH_BYTES = 32;
/** In a list, this bit of an item's length says that another item follows. */
const MORE_ITEMS = 0x80;
/** Published stamps are under 300 characters. */
const MAX_STAMP_LENGTH = 4096;

class Fields {
  #rest: Buffer;
  hexKey = false;

  constructor(bytes: Buffer) {
    this.#rest = bytes;
  }

  get remaining(): number {
    return this.#rest.length;
  }

  take(length: number, field: string): Buffer {
    if (length > this.remaining) throw new Error(`the stamp is cut short in its ${field}; copy it again, whole`);
    const taken = this.#rest.subarray(0, length);
    this.#rest = this.#rest.subarray(length);
    return taken;
  }

  text(field: string): string {
    return this.#item(field).toString("latin1");
  }

  list(field: string): Buffer[] {
    const items: Buffer[] = [];
    for (let more = true; more;) {
      const [length] = this.take(1, field);
      items.push(this.take(length & ~MORE_ITEMS, field));
      more = (length & MORE_ITEMS) !== 0;
    }
    return items.filter((item) => item.length > 0);
  }

  providerKey(): Uint8Array {
    const key = this.#item("provider key");
    if (key.length === KEY_BYTES) return Uint8Array.from(key);
    const hex = key.toString("latin1").replaceAll(":", "");
    this.hexKey = hex.length === 2 * KEY_BYTES && /^[\da-f]+$/i.test(hex);
    if (this.hexKey) return Uint8Array.fromHex(hex);
    throw new Error(`the stamp's provider key has ${key.length} bytes instead of ${KEY_BYTES}`);
  }

  #item(field: string): Buffer {
    return this.take(this.take(1, field)[0], field);
  }
}

export function parseStamp(text: string): DnsStamp {
  const fields = new Fields(decode(text.trim()));
  const [kind] = fields.take(1, "protocol");
  if (!Object.values<number>(Kind).includes(kind)) throw new Error(`the stamp is for an unknown protocol (${kind})`);
  const claims = kind === Kind.Relay ? NO_CLAIMS : readClaims(fields);
  const route = readRoute(kind, fields);
  if (fields.remaining > 0) throw new Error(`the stamp has ${fields.remaining} stray bytes at its end`);
  return { route, claims, hexKey: fields.hexKey };
}

function decode(text: string): Buffer {
  if (text.length > MAX_STAMP_LENGTH) throw new Error(`the stamp is over ${MAX_STAMP_LENGTH} characters`);
  const [, encoded] = /^sdns:(?:\/\/)?(.*)$/is.exec(text) ?? [];
  if (encoded === undefined) throw new Error("a stamp starts with sdns://");
  const bytes = Buffer.from(encoded, "base64url");
  // The decoder passes over what it does not understand; encoding again shows whether it did.
  if (bytes.toString("base64url") === encoded) return bytes;
  throw new Error("the stamp is not unpadded base64url; copy it again, whole");
}

function readClaims(fields: Fields): StampClaims {
  const [bits] = fields.take(CLAIMS_BYTES, "properties"); // Little-endian, so the known bits are in the first byte.
  const has = (claim: number): boolean => (bits & claim) !== 0;
  return { dnssec: has(Claim.Dnssec), noLog: has(Claim.NoLog), noFilter: has(Claim.NoFilter) };
}

function readRoute(kind: number, fields: Fields): ServerRoute {
  switch (kind) {
    case Kind.Plain:
      return { protocol: "udp", endpoint: ipAndPort(fields.text("address"), DNS_PORT) };
    case Kind.Relay:
      return { protocol: "dnscrypt-relay", endpoint: ipAndPort(fields.text("address"), HTTPS_PORT) };
    case Kind.DnsCrypt:
      return readDnsCrypt(fields);
    case Kind.Odoh:
      return { protocol: "odoh", ...peerAt(fields.text("host"), HTTPS_PORT), path: httpPath(fields.text("path")) };
    case Kind.Dot:
    case Kind.Doq: {
      const peer = readPeer(fields, TLS_PORT);
      skipBootstrap(fields);
      return { protocol: kind === Kind.Dot ? "tls" : "quic", ...peer };
    }
    default: {
      const peer = readPeer(fields, HTTPS_PORT);
      const path = httpPath(fields.text("path"));
      skipBootstrap(fields);
      return { protocol: kind === Kind.Doh ? "https" : "odoh-relay", ...peer, path };
    }
  }
}

function readDnsCrypt(fields: Fields): ServerRoute {
  const endpoint = ipAndPort(fields.text("address"), HTTPS_PORT);
  const providerKey = fields.providerKey();
  const providerName = fields.text("provider name");
  nameFromText(providerName); // Throws if it cannot be asked for.
  return { protocol: "dnscrypt", endpoint, providerKey, providerName };
}

function readPeer(fields: Fields, defaultPort: number): TlsRoute {
  const written = fields.text("address");
  const pins = fields.list("hashes").map((hash) => Uint8Array.from(hash));
  const odd = pins.find((pin) => pin.length !== HASH_BYTES);
  if (odd) throw new Error(`a certificate hash in the stamp has ${odd.length} bytes instead of ${HASH_BYTES}`);
  // The port belongs with the host, but older stamps put it with the address, or alone in its place.
  const [, lonePort] = /^:(\d+)$/.exec(written) ?? [];
  const dial = written === "" || lonePort !== undefined ? undefined : ipAndPort(written, defaultPort);
  const host = fields.text("host");
  const peer = peerAt(host, dial?.port ?? Number(lonePort ?? defaultPort));
  return { endpoint: peer.endpoint, address: dial?.host ?? peer.address, pins };
}

/** A stamp may suggest resolvers for finding its host. Only those that the configuration names are ever asked. */
function skipBootstrap(fields: Fields): void {
  if (fields.remaining > 0) fields.list("bootstrap resolvers");
}
