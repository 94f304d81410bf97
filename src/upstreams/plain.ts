import { MAX_DATAGRAM_BYTES } from "../system/datagrams.ts";
import { writeU16 } from "../wire/bytes.ts";
import { Header, isTruncated } from "../wire/header.ts";
import { isReplyTo } from "../wire/records.ts";
import { dialVia } from "./net/proxy.ts";
import { TcpTransport } from "./net/tcp.ts";
import { UdpPool } from "./net/udp-pool.ts";
import { UdpExchange } from "./net/udp-socket.ts";
import type { PlainTarget } from "./server.ts";
import { type Exchange, type Pending, Transport, type TransportContext } from "./transport.ts";

/** Unencrypted DNS: over TCP, or over UDP with TCP for the answers that do not fit. */
export class PlainTransport extends Transport {
  readonly #udp: UdpPool | undefined;
  readonly #tcp: Transport;

  constructor({ protocol, endpoint, proxy }: PlainTarget, { clock }: TransportContext<never>) {
    super();
    this.#udp = protocol === "udp" && proxy === undefined ? new UdpPool(endpoint, Header.Id, clock) : undefined;
    this.#tcp = new TcpTransport(clock, ({ closed }) => dialVia(proxy, endpoint)(closed));
  }

  send(exchange: Exchange): Pending {
    if (this.#udp === undefined || exchange.query.length > MAX_DATAGRAM_BYTES) return this.#tcp.send(exchange);
    const pending = new PlainExchange(exchange, this.#tcp);
    this.#udp.send(pending);
    return pending;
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

/** A query over UDP, whose tag is the message ID. */
class PlainExchange extends UdpExchange implements Pending {
  #overTcp: Pending | undefined = undefined;

  constructor(
    private readonly exchange: Exchange,
    private readonly tcp: Transport,
  ) {
    super();
  }

  encode(packet: Uint8Array): number {
    const { query } = this.exchange;
    packet.set(query);
    writeU16(packet, Header.Id, this.tag);
    return query.length;
  }

  accept(datagram: Uint8Array): boolean {
    if (!isReplyTo(this.exchange.query, datagram, this.tag)) return false;
    // A datagram that fills its buffer may have been cut.
    if (isTruncated(datagram) || datagram.length >= MAX_DATAGRAM_BYTES) this.#overTcp = this.tcp.send(this.exchange);
    else this.exchange.succeed(datagram);
    return true;
  }

  fail(error: Error): void {
    this.exchange.fail(error);
  }

  repeat(): void {
    if (this.#overTcp === undefined) this.resend();
    else this.#overTcp.repeat();
  }

  cancel(): void {
    this.withdraw();
    this.#overTcp?.cancel();
  }
}
