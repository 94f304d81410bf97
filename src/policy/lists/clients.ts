import { parseNetwork } from "../../wire/address.ts";
import { NetworkSet } from "../../clients/networks.ts";
import type { ListClient, Clients } from "./types.ts";

/** `$client`, made ready for this thread. */
export class ClientTest {
  readonly #only: ClientSet | undefined;
  readonly #except: ClientSet;

  constructor({ only, except }: Clients) {
    this.#only = only.length > 0 ? new ClientSet(only) : undefined;
    this.#except = new ClientSet(except);
  }

  covers(client: ListClient, group: string): boolean {
    return !this.#except.has(client, group) && (this.#only?.has(client, group) ?? true);
  }
}

class ClientSet {
  readonly #networks: NetworkSet;
  readonly #names: Set<string | undefined>;

  constructor(clients: string[]) {
    this.#networks = new NetworkSet(clients.flatMap((client) => parseNetwork(client) ?? []));
    this.#names = new Set(clients.filter((client) => parseNetwork(client) === undefined));
  }

  has({ client, clientId }: ListClient, group: string): boolean {
    return this.#networks.has(client) || this.#names.has(clientId) || this.#names.has(group);
  }
}
