import type { Address } from "../../wire/address.ts";
import { NetworkMap } from "../networks.ts";
import type { Group } from "./load.ts";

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
