import type { Log } from "../observe/log.ts";
import type { FromWorker, ToWorker, WorkerSetup } from "./messages.ts";
import type { Ports } from "./ports.ts";
import { releaseHoldings } from "./shared.ts";

/** Keeps a worker that dies at once, every time, from taking a whole core. */
const MIN_LIFETIME_MS = 250;

/** Keeps one worker running. Its sockets outlive it, so queries wait there for its replacement. */
export class Supervisor {
  /** Settles when the first worker is listening, or has died before that. */
  readonly ready: Promise<void>;
  readonly #started = Promise.withResolvers<void>();
  #thread: Worker | undefined;
  #exited: Promise<void> = Promise.resolve();
  #stopping = false;

  constructor(
    private readonly setup: WorkerSetup,
    private readonly ports: Ports,
    private readonly log: Log,
  ) {
    this.ready = this.#started.promise;
    this.#spawn();
  }

  updateSockets(): void {
    this.#tell({ kind: "listen", sockets: this.ports.socketsOf(this.setup.number) });
  }

  /** Ends the thread wherever it is. Another takes its place. */
  kill(): Promise<void> {
    this.#thread?.terminate();
    return this.#exited;
  }

  stop(): Promise<void> {
    this.#stopping = true;
    return this.kill();
  }

  #spawn(): void {
    if (this.#stopping) return;
    const { number, shared } = this.setup;
    const startedAt = performance.now();
    const thread = new Worker(new URL("./worker-thread.ts", import.meta.url));
    const exited = Promise.withResolvers<void>();
    let cause = "it was ended";
    thread.onmessage = ({ data }: MessageEvent<FromWorker>): void => this.#onMessage(data);
    thread.onerror = ({ message }): void => void (cause = /^\w*error: (.*)/im.exec(message)?.[1] ?? message);
    thread.addEventListener("close", () => {
      this.#thread = undefined;
      releaseHoldings(shared, number);
      exited.resolve();
      if (this.#stopping) return;
      this.#started.reject(new Error(`worker ${number} could not start: ${cause}`));
      this.log.error(`worker ${number} died (${cause}); starting another`);
      setTimeout(() => this.#spawn(), Math.max(0, startedAt + MIN_LIFETIME_MS - performance.now()));
    });
    this.#thread = thread;
    this.#exited = exited.promise;
    this.#tell({ kind: "start", setup: this.setup });
    this.updateSockets();
  }

  #onMessage(message: FromWorker): void {
    if (message.kind === "log") this.log.write(message.level, message.message);
    else this.#started.resolve();
  }

  #tell(message: ToWorker): void {
    this.#thread?.postMessage(message);
  }
}
