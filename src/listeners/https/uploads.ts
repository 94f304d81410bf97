/** POST bodies that are still arriving. Each holds memory, so their number and their time are bounded. */
import { type ClientPrefix, prefixOf } from "../../clients/prefix.ts";
import type { Address } from "../../wire/address.ts";
import type { ListenerContext } from "../listener.ts";
import { refusal, HttpStatus } from "./responses.ts";

/** As many as one HTTP/2 connection has streams. */
export const MAX_UPLOADS_PER_CLIENT = 256;
/** Past this, the oldest is refused. One client alone cannot reach it. */
const MAX_UPLOADS = 4 * MAX_UPLOADS_PER_CLIENT;

interface Upload {
  prefix: ClientPrefix;
  startedAt: number;
  settle: (response: Response | Promise<Response>) => void;
}

export class Uploads {
  /** Oldest first. */
  readonly #open = new Set<Upload>();
  readonly #counts = new Map<ClientPrefix, number>();

  constructor(private readonly context: ListenerContext) {}

  /** Responds with what `respond` makes of the body, or with a refusal if the body does not come. */
  read(
    request: Request,
    client: Address,
    respond: (body: Uint8Array) => Response | Promise<Response>,
  ): Response | Promise<Response> {
    const prefix = prefixOf(client);
    const count = this.#counts.get(prefix) ?? 0;
    if (count >= MAX_UPLOADS_PER_CLIENT) return refusal(HttpStatus.TooManyRequests);
    this.#counts.set(prefix, count + 1);
    if (this.#open.size >= MAX_UPLOADS) this.#refuse(this.#open.values().next().value, HttpStatus.RequestTimeout);

    const { promise, resolve, reject } = Promise.withResolvers<Response>();
    const upload = { prefix, startedAt: this.context.clock.now(), settle: resolve };
    this.#open.add(upload);
    request
      .bytes()
      .then(
        (body) => this.#forget(upload) && resolve(respond(body)),
        () => this.#refuse(upload, HttpStatus.BadRequest),
      )
      .catch(reject);
    return promise;
  }

  /** The time runs from the headers, so that a trickle of bytes does not renew it. */
  refuseSlow(): void {
    const tooOld = this.context.clock.now() - this.context.config.tcp_idle_timeout * 1000;
    for (const upload of this.#open) {
      if (upload.startedAt >= tooOld) return;
      this.#refuse(upload, HttpStatus.RequestTimeout);
    }
  }

  #refuse(upload: Upload | undefined, status: HttpStatus): void {
    if (upload !== undefined && this.#forget(upload)) upload.settle(refusal(status));
  }

  /** Returns whether it was still open. */
  #forget(upload: Upload): boolean {
    if (!this.#open.delete(upload)) return false;
    const count = this.#counts.get(upload.prefix) ?? 0;
    if (count > 1) this.#counts.set(upload.prefix, count - 1);
    else this.#counts.delete(upload.prefix);
    return true;
  }
}
