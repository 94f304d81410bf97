import { Header, isTruncated } from "../wire/header.ts";
import { DnsExchange } from "./net/dns-exchange.ts";
import { Truncated } from "./net/exchange.ts";
import { KeptConnection } from "./net/kept-connection.ts";
import { dialVia } from "./net/proxy.ts";
import { UdpPool } from "./net/udp-pool.ts";
import type { PlainTarget } from "./server.ts";
import { ENDED, type Exchange, type Pending, Transport, type TransportContext } from "./transport.ts";

/** Unencrypted DNS: over TCP, or over UDP with TCP for the answers that do not fit. */
export class PlainTransport extends Transport {
  readonly #udp: UdpPool | undefined;
  readonly #tcp: KeptConnection;

  constructor({ protocol, endpoint, proxy }: PlainTarget, { clock }: TransportContext<never>) {
    super();
    this.#udp = protocol === "udp" && proxy === undefined ? new UdpPool(endpoint, Header.Id, clock) : undefined;
    this.#tcp = new KeptConnection(dialVia(proxy, endpoint), clock);
  }

  send(exchange: Exchange): Pending {
    this.exchange(exchange.query, exchange.timeoutMs).then(
      (reply) => exchange.succeed(reply),
      (error: Error) => exchange.fail(error),
    );
    return ENDED;
  }

  override exchange(query: Uint8Array, timeoutMs: number): Promise<Uint8Array> {
    const deadline = performance.now() + timeoutMs;
    return new Promise((resolve, reject) => {
      const askOverTcp = (): void => {
        const onMessage = (reply: Uint8Array): void => (isTruncated(reply) ? reject(new Truncated()) : resolve(reply));
        this.#tcp.send(new DnsExchange(query, deadline, onMessage, reject));
      };
      if (this.#udp === undefined) return askOverTcp();
      const onDatagram = (reply: Uint8Array): void => (isTruncated(reply) ? askOverTcp() : resolve(reply));
      this.#udp.send(new DnsExchange(query, deadline, onDatagram, reject));
    });
  }

  maintain(): void {
    this.#udp?.maintain();
    this.#tcp.maintain();
  }

  close(): void {
    this.#udp?.close();
    this.#tcp.close();
  }
}
