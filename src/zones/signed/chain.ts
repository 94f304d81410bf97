import type { Name } from "../../wire/name.ts";
import { TableBuilder } from "../table/builder.ts";
import { NONE } from "../table/layout.ts";
import { RecordTable } from "../table/table.ts";

/**
 * The owners of a zone's NSEC or NSEC3 records. They have a table of their own, since in the zone's any number of
 * other names can lie between two of them.
 */
export class NsecChain {
  readonly #owners: RecordTable;

  static build(owners: Name[]): SharedArrayBuffer {
    const builder = new TableBuilder();
    for (const owner of owners) builder.addName(owner);
    return builder.build();
  }

  constructor(memory: SharedArrayBuffer) {
    this.#owners = new RecordTable(memory);
  }

  /** The owner of the record that matches or covers a name. The last covers what comes before the first. */
  ownerFor(name: Name): Name {
    const owner = this.#owners.atOrBefore(name);
    return this.#owners.nameOf(owner === NONE ? this.#owners.nameCount - 1 : owner);
  }
}
