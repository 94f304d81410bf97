import { on } from "node:events";
import type { Clock } from "../../system/clock.ts";
import { messageOf } from "../../system/errors.ts";
import { addressToBytes, type Endpoint, formatEndpoint, parseAddress } from "../../wire/address.ts";
import { frame, FrameReader } from "../../wire/framing.ts";
import { OverdueDetector } from "../net/overdue.ts";
import { dialVia } from "../net/proxy.ts";
import { UdpPool } from "../net/udp-pool.ts";
import type { DnsCryptTarget, Relay } from "../server.ts";
import { ResponseAt } from "./box.ts";

const RELAY_MAGIC = Buffer.from("ffffffffffffffff0000", "hex");

/** One way to a server: straight there or through one relay, and through the target's proxy if it has one. */
export class Path {
  readonly firstHop: Endpoint;
  readonly tcpOnly: boolean;
  readonly isRelayed: boolean;
  readonly relayName: string | undefined;
  /** Goes before each packet, to tell the relay where it is going. Replies come back bare. */
  readonly header: Uint8Array;
  readonly udp: UdpPool;
  readonly connections = new Set<AbortController>();
  /** Whether it has been answering at all, and whether over UDP. */
  readonly replies = new OverdueDetector();
  readonly udpReplies = new OverdueDetector();

  constructor(
    readonly target: DnsCryptTarget,
    relay: Relay | undefined,
    forceTcp: boolean,
    clock: Clock,
  ) {
    this.firstHop = relay ?? target.endpoint;
    this.tcpOnly = forceTcp || target.proxy !== undefined;
    this.isRelayed = relay !== undefined;
    this.relayName = relay && (relay.name ?? formatEndpoint(relay));
    this.header = relay === undefined ? new Uint8Array(0) : relayHeader(target.endpoint);
    this.udp = new UdpPool(this.firstHop, ResponseAt.Nonce, clock);
  }

  /** Writes the datagram that carries `packet`, and returns its length. */
  writeDatagram(datagram: Uint8Array, packet: Uint8Array): number {
    if (this.isRelayed) datagram.set(this.header);
    datagram.set(packet, this.header.length);
    return this.header.length + packet.length;
  }

  /** A connection for one packet and its reply, since servers need not take more. `packet` is copied at once. */
  async askOverTcp(packet: Uint8Array, signal: AbortSignal): Promise<Uint8Array> {
    const framed = frame(Buffer.concat([this.header, packet]));
    const dial = dialVia(this.target.proxy, this.firstHop);
    const stream = await dial(signal).catch((error: unknown) => {
      throw new Error(`cannot connect: ${messageOf(error)}`);
    });
    try {
      stream.write(framed);
      const frames = new FrameReader();
      const chunks: AsyncIterable<Buffer[]> = on(stream, "data", { signal, close: ["end", "close"] });
      for await (const [chunk] of chunks) {
        frames.push(chunk);
        const reply = frames.take();
        if (reply !== undefined) return reply;
      }
    } catch (error) {
      signal.throwIfAborted();
      throw new Error(`the connection failed: ${messageOf(error)}`, { cause: error });
    } finally {
      stream.destroy();
    }
    throw new Error("the server closed the connection");
  }
}

export function relayHeader({ host, port }: Endpoint): Uint8Array {
  const address = parseAddress(host);
  if (address === undefined) throw new Error(`a relay needs an IP address, not ${host}`);
  return Buffer.concat([RELAY_MAGIC, addressToBytes(address), Uint8Array.of(port >> 8, port)]);
}
