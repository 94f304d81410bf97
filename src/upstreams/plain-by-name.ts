import { isIP } from "node:net";
import { createLookup } from "./bootstrap.ts";
import { PlainTransport } from "./plain.ts";
import type { PlainTarget } from "./server.ts";
import { type Exchange, type Pending, Transport, type TransportContext } from "./transport.ts";

/** A container that is made again gets another address, so none is trusted for long. */
const RENEW_MS = 10_000;
const RETRY_MS = 1000;

/** A proxy looks the name up itself. */
export function needsLookup({ endpoint, proxy }: PlainTarget): boolean {
  return proxy === undefined && isIP(endpoint.host) === 0;
}

/** Unencrypted DNS to a server that is known only by name, such as another container. */
export class PlainByName extends Transport {
  #current: { address: string; transport: PlainTransport } | undefined;
  #lookup: Promise<void> = Promise.resolve();
  #renewAt = -Infinity;
  #failure = new Error("closed");
  #closed = false;

  constructor(
    private readonly target: PlainTarget,
    private readonly context: TransportContext,
  ) {
    super();
  }

  send(exchange: Exchange): Pending {
    if (this.context.clock.now() >= this.#renewAt) this.#lookup = this.#renew();
    if (this.#current !== undefined) return this.#current.transport.send(exchange);
    let pending: Pending | undefined;
    let cancelled = false;
    void this.#lookup.then(() => {
      if (cancelled) return;
      if (this.#current === undefined) exchange.fail(this.#failure);
      else pending = this.#current.transport.send(exchange);
    });
    return {
      repeat: () => pending?.repeat(),
      cancel() {
        cancelled = true;
        pending?.cancel();
      },
    };
  }

  maintain(): void {
    this.#current?.transport.maintain();
  }

  close(): void {
    this.#closed = true;
    this.#current?.transport.close();
  }

  /** If it fails, the known address stays. */
  async #renew(): Promise<void> {
    const { settings, clock, log } = this.context;
    const { host, port } = this.target.endpoint;
    this.#renewAt = Infinity;
    try {
      // Not the shared lookup, which keeps an address for ten minutes.
      const addresses = await createLookup(settings, clock, log)(host, settings.timeout);
      const old = this.#current;
      if (this.#closed || (old !== undefined && addresses.includes(old.address))) return;
      const [address] = addresses;
      const transport = new PlainTransport({ ...this.target, endpoint: { host: address, port } }, this.context);
      this.#current = { address, transport };
      old?.transport.close();
    } catch (error) {
      if (error instanceof Error) this.#failure = error;
    } finally {
      this.#renewAt = clock.now() + (this.#current === undefined ? RETRY_MS : RENEW_MS);
    }
  }
}
