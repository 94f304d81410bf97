import type { Answer } from "../../query/answer.ts";
import type { Query } from "../../query/query.ts";
import type { Resolver } from "../../query/resolver.ts";
import { chain } from "../../query/stage.ts";
import type { Address } from "../../wire/address.ts";
import { nameToText } from "../../wire/name.ts";
import { RecordType } from "../../wire/types.ts";
import type { ExactTable } from "../local/exact-builder.ts";
import { ExactNames, recordsIn } from "../local/exact.ts";
import { parentsStage } from "../local/parents.ts";
import { valueAt } from "../../clients/networks.ts";
import { type DeviceView, NO_DEVICES, NO_GROUP } from "./view.ts";

const MAX_WAITING = 256;
/** The main thread's own search ends sooner, so this matters only if that thread is busy. */
const MAX_WAIT_MS = 500;

/** Gives the name of the group that has the device at an address, once the device has been looked for. */
export type FindGroup = (client: Address) => Promise<string | undefined>;

/** One worker's copy of the view. */
export class KnownDevices {
  #waiting = 0;

  constructor(
    public view: DeviceView = NO_DEVICES,
    private readonly traceOnMain?: FindGroup,
  ) {}

  /** A group's index, `NO_GROUP` or `NEWCOMER`. */
  groupOf(client: Address): number {
    const { groups } = this.view;
    return groups === undefined ? NO_GROUP : valueAt(groups, client);
  }

  /** Undefined if the query cannot wait. */
  trace(client: Address): ReturnType<FindGroup> | undefined {
    if (this.traceOnMain === undefined || this.#waiting >= MAX_WAITING) return undefined;
    const { promise, resolve } = Promise.withResolvers<string | undefined>();
    const timer = setTimeout(resolve, MAX_WAIT_MS);
    this.#waiting++;
    void this.traceOnMain(client)
      .then(resolve, () => resolve(undefined))
      .finally(() => {
        this.#waiting--;
        clearTimeout(timer);
      });
    return promise;
  }
}

/** Answers for lease names, which change without a reload. */
export class LeaseNames implements Resolver {
  #names: ExactTable | undefined;
  #resolver: Resolver;

  constructor(
    private readonly devices: KnownDevices,
    private readonly next: Resolver,
  ) {
    this.#resolver = next;
  }

  resolve(query: Query): Answer | PromiseLike<Answer> {
    const { names } = this.devices.view;
    if (names !== this.#names) this.#take(names);
    return this.#resolver.resolve(query);
  }

  #take(names: ExactTable | undefined): void {
    this.#names = names;
    this.#resolver = this.next;
    if (names === undefined) return;
    const exact = new ExactNames("leases", names, this.next, (name) => `the lease of ${hostAt(names, name)}`);
    this.#resolver = chain<Resolver>([parentsStage({ tables: [names] })], exact);
  }
}

/** What the device calls itself, from its name or its reverse name. */
function hostAt(names: ExactTable, name: number): string {
  const [record] = recordsIn(names).recordsAt(name);
  return nameToText(record.type === RecordType.PTR ? record.data : record.name).split(".")[0];
}
