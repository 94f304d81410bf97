import type { Address, Network } from "../wire/address.ts";
import { NetworkMap } from "./networks.ts";

/** One `[clients.NAME]` table, as plain data. */
export interface Group {
  name: string;
  networks: Network[];
  /** MAC addresses and lease names that select it, ahead of the address. */
  devices: string[];
  /** Client IDs that select it, whatever the address. */
  ids: string[];
  /** Whether a client with one of those IDs is served from outside `allowed_clients`. */
  roaming: boolean;
  lists: GroupList[];
  /** Whether a name that no allow rule matches is blocked. */
  allowOnly: boolean;
  safeSearch: boolean;
  upstreamSet: number;
}

export interface GroupList {
  name: string;
  /** Without one, the list always applies. */
  schedule: string | undefined;
}

/** The index of `[clients.default]`. */
const DEFAULT_GROUP = 0;

/** Finds a client's group. The longest prefix wins. */
export class Groups {
  readonly #indexes: NetworkMap;
  readonly #byId: Map<string, number>;

  constructor(groups: Group[]) {
    const entries = groups.flatMap(({ networks }, index) => networks.map((network) => ({ network, value: index })));
    this.#indexes = new NetworkMap(entries, DEFAULT_GROUP);
    this.#byId = new Map(groups.flatMap(({ ids }, index) => ids.map((id) => [id, index])));
  }

  indexOfId(id: string): number | undefined {
    return this.#byId.get(id);
  }

  indexOf(client: Address): number {
    return this.#indexes.get(client);
  }
}
