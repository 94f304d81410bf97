/** TCP connections through a SOCKS5 proxy (RFC 1928, RFC 1929) or an HTTP one (RFC 9110 §9.3.6). */
import { on } from "node:events";
import type { Duplex } from "node:stream";
import { messageOf } from "../../system/errors.ts";
import {
  addressToBytes,
  type Endpoint,
  formatEndpoint,
  IPV4_BYTES,
  IPV6_BYTES,
  parseAddress,
} from "../../wire/address.ts";
import type { Proxy } from "../server.ts";
import { type Dial, dialTcp } from "./dial.ts";

const MAX_REPLY_BYTES = 16_384;

const SOCKS_VERSION = 5;
const LOGIN_VERSION = 1;
const CONNECT = 1;
const SUCCESS = 0;
const PORT_BYTES = 2;
const Method = { Anonymous: 0, Login: 2 } as const;
const AddressType = { IPv4: 1, Name: 3, IPv6: 4 } as const;
const SOCKS_FAILURES = new Map([
  [1, "general failure"],
  [2, "not allowed by its rules"],
  [3, "network unreachable"],
  [4, "host unreachable"],
  [5, "connection refused"],
  [6, "timed out"],
  [7, "command not supported"],
  [8, "address type not supported"],
]);

/** Direct without a proxy. With one, a host name is left for the proxy to look up. */
export function dialVia(proxy: Proxy | undefined, endpoint: Endpoint): Dial {
  if (proxy === undefined) return dialTcp(endpoint);
  const openTunnel = proxy.protocol === "socks5" ? openSocksTunnel : openHttpTunnel;
  return async (signal) => {
    let stream: Duplex | undefined;
    try {
      stream = await dialTcp(proxy.endpoint)(signal);
      await using handshake = new ProxyHandshake(stream);
      await openTunnel(handshake, endpoint, proxy.login);
      return stream;
    } catch (error) {
      stream?.destroy();
      throw new Error(`proxy ${formatEndpoint(proxy.endpoint)}: ${messageOf(error)}`, { cause: error });
    }
  };
}

/** No DNS or TLS server speaks first, so nothing that arrives during the handshake belongs to the tunnel. */
class ProxyHandshake {
  readonly #chunks: AsyncIterator<Buffer[]>;
  #unread = Buffer.alloc(0);

  constructor(private readonly stream: Duplex) {
    this.#chunks = on(stream, "data", { close: ["end", "close"] });
  }

  write(bytes: Iterable<number>): void {
    this.stream.write(Uint8Array.from(bytes));
  }

  async take(length: number): Promise<Buffer> {
    while (this.#unread.length < length) await this.#receive();
    const taken = this.#unread.subarray(0, length);
    this.#unread = this.#unread.subarray(length);
    return taken;
  }

  async takeUntil(end: string): Promise<Buffer> {
    while (!this.#unread.subarray(0, MAX_REPLY_BYTES).includes(end)) await this.#receive();
    return this.take(this.#unread.indexOf(end));
  }

  async #receive(): Promise<void> {
    if (this.#unread.length > MAX_REPLY_BYTES) throw new Error(`its reply is over ${MAX_REPLY_BYTES} bytes`);
    const next = await this.#chunks.next();
    if (next.done) throw new Error("it closed the connection");
    this.#unread = Buffer.concat([this.#unread, ...next.value]);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.#chunks.return?.();
  }
}

async function openSocksTunnel(proxy: ProxyHandshake, { host, port }: Endpoint, login: Proxy["login"]): Promise<void> {
  // Tor keeps circuits apart by login, so one that is set is the only method offered.
  const offered = login ? Method.Login : Method.Anonymous;
  proxy.write([SOCKS_VERSION, 1, offered]);
  const [version, method] = await proxy.take(2);
  if (version !== SOCKS_VERSION) throw new Error("it does not speak SOCKS5");
  if (method !== offered) throw new Error(login ? "it takes no password" : "it wants a user name and a password");
  if (login) {
    proxy.write([LOGIN_VERSION, ...counted(login.user), ...counted(login.password)]);
    const [, status] = await proxy.take(2);
    if (status !== SUCCESS) throw new Error("it refused the user name and password");
  }
  proxy.write([SOCKS_VERSION, CONNECT, 0, ...socksAddress(host), port >> 8, port & 0xff]);
  const [, status] = await proxy.take(2);
  if (status !== SUCCESS) throw new Error(`it could not connect: ${SOCKS_FAILURES.get(status) ?? `error ${status}`}`);
  await skipBoundAddress(proxy);
}

function counted(text: string): number[] {
  return [Buffer.byteLength(text), ...Buffer.from(text)];
}

function socksAddress(host: string): number[] {
  const address = parseAddress(host);
  if (address === undefined) return [AddressType.Name, ...counted(host)];
  const bytes = addressToBytes(address);
  return host.includes(":") ? [AddressType.IPv6, ...bytes] : [AddressType.IPv4, ...bytes.subarray(-IPV4_BYTES)];
}

async function skipBoundAddress(proxy: ProxyHandshake): Promise<void> {
  const [, type] = await proxy.take(2);
  const [length] =
    type === AddressType.Name ? await proxy.take(1) : [type === AddressType.IPv6 ? IPV6_BYTES : IPV4_BYTES];
  await proxy.take(length + PORT_BYTES);
}

async function openHttpTunnel(proxy: ProxyHandshake, endpoint: Endpoint, login: Proxy["login"]): Promise<void> {
  const authority = formatEndpoint(endpoint);
  const lines = [`CONNECT ${authority} HTTP/1.1`, `Host: ${authority}`];
  if (login) lines.push(`Proxy-Authorization: Basic ${Buffer.from(`${login.user}:${login.password}`).toBase64()}`);
  proxy.write(Buffer.from(`${lines.join("\r\n")}\r\n\r\n`));
  const [, status] = /^HTTP\/1\.\d (\d{3})/.exec((await proxy.takeUntil("\r\n\r\n")).toString("latin1")) ?? [];
  if (status === undefined) throw new Error("it does not speak HTTP");
  if (status === "407") throw new Error("it wants a valid user name and password (HTTP status 407)");
  if (!status.startsWith("2")) throw new Error(`it answered CONNECT with HTTP status ${status}`);
}
