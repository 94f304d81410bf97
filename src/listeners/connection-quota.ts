/** Counts open connections by client, and finds those to close when there are too many (RFC 7766 §6.2.3). */
import type { ClientPrefix } from "../clients/prefix.ts";

/**
 * A node of a circular list. The list's head is a node without a value. A `Set` would be slower, since it finds its
 * first value by walking past all that were deleted.
 */
class ListNode<Value> {
  #previous: ListNode<Value> = this;
  next: ListNode<Value> = this;

  constructor(readonly value?: Value) {}

  remove(): void {
    this.#previous.next = this.next;
    this.next.#previous = this.#previous;
    this.next = this.#previous = this;
  }

  /** Moves a node to the end of this list, from wherever it is. */
  append(node: ListNode<Value>): void {
    node.remove();
    node.#previous = this.#previous;
    node.next = this;
    this.#previous = this.#previous.next = node;
  }

  /** Returns the first value of this list, and moves it to the end. */
  rotate(): Value | undefined {
    const first = this.next;
    if (first !== this) this.append(first);
    return first.value;
  }
}

class Client<Connection> {
  count = 0;
  readonly connections = new ListNode<Connection>();
  /** Its node in the list of clients with the same count. */
  readonly node = new ListNode<Client<Connection>>(this);

  constructor(readonly prefix: ClientPrefix) {}
}

/** Adding, deleting and finding the largest client take constant time. */
export class ConnectionQuota<Connection> {
  /** The most connections that one client has. */
  most = 0;
  readonly #entries = new Map<Connection, { client: Client<Connection>; node: ListNode<Connection> }>();
  readonly #clients = new Map<ClientPrefix, Client<Connection>>();
  /** At index `n`, the clients that have `n` connections. */
  readonly #byCount = [new ListNode<Client<Connection>>()];

  get size(): number {
    return this.#entries.size;
  }

  all(): Iterable<Connection> {
    return this.#entries.keys();
  }

  *of(prefix: ClientPrefix): Iterable<Connection> {
    for (let node = this.#clients.get(prefix)?.connections.next; node?.value !== undefined; node = node.next)
      yield node.value;
  }

  countOf(prefix: ClientPrefix): number {
    return this.#clients.get(prefix)?.count ?? 0;
  }

  add(connection: Connection, prefix: ClientPrefix): void {
    const client = this.#clients.getOrInsertComputed(prefix, () => new Client(prefix));
    const node = new ListNode(connection);
    this.#entries.set(connection, { client, node });
    client.connections.append(node);
    (this.#byCount[++client.count] ??= new ListNode()).append(client.node);
    this.most = Math.max(this.most, client.count);
  }

  delete(connection: Connection): void {
    const entry = this.#entries.get(connection);
    if (entry === undefined) return;
    const { client, node } = entry;
    this.#entries.delete(connection);
    node.remove();
    client.node.remove();
    if (--client.count === 0) this.#clients.delete(client.prefix);
    else this.#byCount[client.count].append(client.node);
    if (this.#byCount[this.most].next.value === undefined) this.most--;
  }

  /** A connection of a client that has the most, which is `preferred` in a tie. Each call gives the next in turn. */
  nextOfLargest(preferred?: ClientPrefix): Connection | undefined {
    const own = preferred === undefined ? undefined : this.#clients.get(preferred);
    return (own?.count === this.most ? own : this.#byCount[this.most].rotate())?.connections.rotate();
  }
}

export interface OpenConnection {
  /** Whether it waits for the client to send or read, rather than for an answer. */
  readonly awaitsClient: boolean;
  readonly activeAt: number;
}

/** Of those that wait for their client, the one that has waited longest. */
export function idlest<Connection extends OpenConnection>(connections: Iterable<Connection>): Connection | undefined {
  let found: Connection | undefined;
  for (const each of connections) if (each.awaitsClient && each.activeAt < (found?.activeAt ?? Infinity)) found = each;
  return found;
}
