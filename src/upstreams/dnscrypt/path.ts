import { addressToBytes, type Endpoint, parseAddress } from "../../wire/address.ts";
import type { Exchange } from "../net/exchange.ts";
import { dialVia } from "../net/proxy.ts";
import { type Dial, dialTcp } from "../net/stream-channel.ts";
import type { DnsCryptTarget } from "../server.ts";

const RELAY_MAGIC = Buffer.from("ffffffffffffffff0000", "hex");

/** One way to a server: straight there or through one relay, and through the target's proxy if it has one. */
export class Path {
  readonly firstHop: Endpoint;
  readonly dial: Dial;
  readonly tcpOnly: boolean;
  readonly #relayHeader: Uint8Array | undefined;

  constructor(
    readonly target: DnsCryptTarget,
    relay: Endpoint | undefined,
    forceTcp: boolean,
  ) {
    this.firstHop = relay ?? target.endpoint;
    this.dial = target.proxy === undefined ? dialTcp(this.firstHop) : dialVia(target.proxy, this.firstHop);
    this.tcpOnly = forceTcp || target.proxy !== undefined;
    this.#relayHeader = relay && relayHeader(target.endpoint);
  }

  get isRelayed(): boolean {
    return this.#relayHeader !== undefined;
  }

  /** Tells the relay, if there is one, where the exchange is going. Replies come back bare. */
  address(exchange: Exchange): Exchange {
    const header = this.#relayHeader;
    if (header === undefined) return exchange;
    return {
      deadline: exchange.deadline,
      encode: (tag) => Buffer.concat([header, exchange.encode(tag)]),
      accept: (message) => exchange.accept(message),
      fail: (error) => exchange.fail(error),
    };
  }
}

export function relayHeader({ host, port }: Endpoint): Uint8Array {
  const address = parseAddress(host);
  if (address === undefined) throw new Error(`a relay needs an IP address, not ${host}`);
  return Buffer.concat([RELAY_MAGIC, addressToBytes(address), Uint8Array.of(port >> 8, port)]);
}
