import type { Log } from "../../observe/log.ts";
import type { Name } from "../../wire/name.ts";
import type { RedisValue } from "../value.ts";
import { decodeFormat1, encodeFormat1 } from "./format-1.ts";
import { deltaBetween, emptyReplica, isEmpty, joined, type Replica } from "./replica.ts";
import type { SharedReplica } from "./shared-replica.ts";

/**
 * A zone's key of format 1. Its records are taken in. While instances that know only that format are connected, it
 * is kept up to date for them. After that it is removed, or it would one day bring deleted records back.
 */
export class Format1Sync {
  /** Of the text that was last taken in. */
  #digest: string | undefined;
  /** Of the replica that the text was last known to reflect. */
  #checksum: bigint | undefined;

  constructor(
    private readonly register: RedisValue,
    private readonly shared: SharedReplica,
    private readonly origin: Name,
    private readonly log: Log,
  ) {}

  async isTakenIn(): Promise<boolean> {
    return (await this.register.digest()) === this.#digest;
  }

  async takeIn(): Promise<void> {
    const digest = await this.register.digest();
    if (digest === this.#digest) return;
    const { theirs } = await this.register.change((stored) => ({ theirs: this.#decode(stored), text: undefined }));
    await this.shared.absorb(theirs);
    [this.#digest, this.#checksum] = [digest, undefined];
  }

  /** It only reads the replica, so an update may run beside it. */
  async passOn(isInUse: boolean): Promise<void> {
    const { register, shared } = this;
    if (!isInUse) return this.#digest === undefined ? undefined : register.remove(this.#digest);
    const { checksum } = shared;
    if (this.#checksum === checksum) return;
    await register.change((stored) => {
      const theirs = this.#decode(stored);
      const both = joined(shared.replica, theirs);
      if (isEmpty(deltaBetween(theirs, both))) return { text: undefined };
      const text = encodeFormat1(both);
      if (text === undefined) this.log.warn(`${register.key} is too large for the older instances; upgrade them`);
      return { text };
    });
    this.#checksum = checksum;
  }

  #decode(stored: string | undefined): Replica {
    try {
      if (stored !== undefined) return decodeFormat1(stored, this.origin);
    } catch {
      this.log.warn(`ignoring ${this.register.key} in Redis: it is damaged`);
    }
    return emptyReplica();
  }
}
