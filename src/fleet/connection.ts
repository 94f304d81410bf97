import { RedisClient } from "bun";
import type { Log } from "../observe/log.ts";
import { messageOf } from "../system/errors.ts";

/** Short enough that a client hears SERVFAIL before it gives up on an update. */
const TIMEOUT_MS = 2000;
/** The client must not hold a command back for a later connection: by then it has been reported as failed. */
const OPTIONS = { autoReconnect: false, enableOfflineQueue: false, connectionTimeout: TIMEOUT_MS };
const TLS_SCHEMES = ["rediss:", "valkeys:"];

/** A connection that subscribes can do nothing else, so there are two. If either fails, both are closed. */
interface Connections {
  commands: RedisClient;
  subscriber: RedisClient;
}

export interface RedisParts {
  url: string;
  /** A key that never exists. Deleting it changes nothing, and shows whether the server takes writes. */
  probeKey: string;
  /** A listener for each channel. */
  channels: Record<string, (message: string) => void>;
  onUp: () => void;
}

/** Every command gets its reply or fails within the timeout. */
export class RedisConnection {
  up = false;
  /** The server is a replica, as a primary is after a failover. It is still read from. */
  readOnly = false;
  #connections: Connections | undefined;
  #closed = false;
  #lastFault: string | undefined;
  /** Without the credentials. */
  readonly #name: string;

  constructor(
    private readonly parts: RedisParts,
    readonly log: Log,
  ) {
    const { host, pathname } = new URL(parts.url);
    this.#name = `Redis at ${host || pathname}`;
  }

  /** Connects, or checks that the connections are alive. Never rejects. */
  async maintain(): Promise<void> {
    if (this.#closed) return;
    if (this.#connections === undefined) return this.#connect();
    const connections = this.#connections;
    if (!this.up) return;
    await this.#inTime(connections, this.#check(connections)).catch((error) => this.#drop(connections, error));
  }

  async run<Result>(commands: (client: RedisClient) => Promise<Result>): Promise<Result> {
    const connections = this.#connections;
    if (!this.up || connections === undefined) throw new Error(`${this.#name} is down`);
    try {
      return await this.#inTime(connections, commands(connections.commands));
    } catch (error) {
      throw new Error(`${this.#name}: ${this.#describe(error)}`, { cause: error });
    }
  }

  async hasListeners(channel: string): Promise<boolean> {
    const reply: unknown = await this.run((client) => client.send("PUBSUB", ["NUMSUB", channel]));
    return !Bun.deepEquals(reply, [channel, 0]);
  }

  close(): void {
    this.#closed = true;
    this.#disconnect();
  }

  #newClient(): RedisClient {
    const { url } = this.parts;
    // Stated, so that `NODE_TLS_REJECT_UNAUTHORIZED` cannot switch verification off.
    const tls = TLS_SCHEMES.includes(new URL(url).protocol) && { rejectUnauthorized: true };
    return new RedisClient(url, { ...OPTIONS, tls });
  }

  /** After a failover the connections still lead to the old primary. Only a new connection can find the new one. */
  async #check(connections: Connections): Promise<void> {
    const { commands, subscriber } = connections;
    const [readOnly] = await Promise.all([this.#isReadOnly(commands), commands.ping(), subscriber.ping()]);
    if (this.#connections !== connections) return;
    if (readOnly && !this.readOnly) this.log.warn(`${this.#name} is read-only; dynamic updates will fail`);
    if (!readOnly && this.readOnly) this.log.notice(`${this.#name} takes writes again`);
    this.readOnly = readOnly;
    if (!readOnly || !(await this.#leadsToPrimary()) || this.#connections !== connections) return;
    this.#disconnect();
    void this.maintain();
  }

  async #leadsToPrimary(): Promise<boolean> {
    const client = this.#newClient();
    const timer = setTimeout(() => client.close(), TIMEOUT_MS);
    try {
      await client.connect();
      return !(await this.#isReadOnly(client));
    } finally {
      clearTimeout(timer);
      client.close();
    }
  }

  /** Any other refusal, such as an access rule's, would be the same on a new connection. */
  #isReadOnly(client: RedisClient): Promise<boolean> {
    return client.del(this.parts.probeKey).then(
      () => false,
      (error: unknown) => messageOf(error).startsWith("READONLY"),
    );
  }

  async #connect(): Promise<void> {
    let connections: Connections | undefined;
    try {
      connections = { commands: this.#newClient(), subscriber: this.#newClient() };
      this.#connections = connections;
      await this.#inTime(connections, this.#open(connections));
    } catch (error) {
      return this.#drop(connections, error);
    }
    if (this.#connections !== connections) return;
    this.up = true;
    this.#lastFault = undefined;
    this.log.notice(`${this.#name} is connected`);
    this.parts.onUp();
  }

  async #open(connections: Connections): Promise<void> {
    const { commands, subscriber } = connections;
    await Promise.all([commands.connect(), subscriber.connect()]);
    commands.onclose = subscriber.onclose = (error) => this.#drop(connections, error);
    for (const [channel, listener] of Object.entries(this.parts.channels))
      await subscriber.subscribe(channel, listener);
    // A server that is still loading its data accepts all of the above, and refuses this.
    await commands.ping();
  }

  #inTime<Result>(connections: Connections, work: Promise<Result>): Promise<Result> {
    const { promise: late, reject } = Promise.withResolvers<never>();
    const timer = setTimeout(() => {
      const error = new Error(`no reply within ${TIMEOUT_MS} ms`);
      reject(error);
      this.#drop(connections, error);
    }, TIMEOUT_MS);
    return Promise.race([work, late]).finally(() => clearTimeout(timer));
  }

  #drop(connections: Connections | undefined, error: unknown): void {
    if (this.#connections !== connections) return;
    this.#disconnect();
    const fault = this.#describe(error);
    if (fault !== this.#lastFault) this.log.warn(`${this.#name} is down: ${fault}; dynamic updates will fail`);
    this.#lastFault = fault;
  }

  #disconnect(): void {
    const connections = this.#connections;
    this.#connections = undefined;
    this.up = this.readOnly = false;
    connections?.commands.close();
    connections?.subscriber.close();
  }

  /** A server that does not know a command quotes its arguments, and those of HELLO include the password. */
  #describe(error: unknown): string {
    return messageOf(error).replace(/,? with args beginning with.*/s, "");
  }
}
