import type { Name } from "../../wire/name.ts";
import type { RedisValue } from "../value.ts";
import { decodeFormat1, encodeFormat1 } from "./format-1.ts";
import { deltaBetween, emptyReplica, isEmpty, joined, type Replica } from "./replica.ts";
import type { SharedReplica } from "./shared-replica.ts";

/**
 * A zone's key of format 1. Its records are imported. While instances that know only that format are connected, it
 * is kept up to date for them. After that it is removed, or it would one day bring deleted records back.
 */
export class Format1Sync {
  /** The digest of the text that was last imported. */
  #digest: string | undefined;
  /** The checksum of the replica that the text was last known to reflect. */
  #checksum: bigint | undefined;

  constructor(
    private readonly value: RedisValue,
    private readonly shared: SharedReplica,
    private readonly origin: Name,
  ) {}

  async isImported(): Promise<boolean> {
    return (await this.value.digest()) === this.#digest;
  }

  async importChanges(): Promise<void> {
    const digest = await this.value.digest();
    if (digest === this.#digest) return;
    const { theirs } = await this.value.change((stored) => ({ theirs: this.#decode(stored), text: undefined }));
    await this.shared.join(theirs);
    [this.#digest, this.#checksum] = [digest, undefined];
  }

  /** It only reads the replica, so an update may run beside it. */
  async exportChanges(isInUse: boolean): Promise<void> {
    const { value, shared } = this;
    if (!isInUse) return this.#digest === undefined ? undefined : value.remove(this.#digest);
    const { checksum } = shared;
    if (this.#checksum === checksum) return;
    await value.change((stored) => {
      const theirs = this.#decode(stored);
      const both = joined(shared.replica, theirs);
      if (isEmpty(deltaBetween(theirs, both))) return { text: undefined };
      const text = encodeFormat1(both);
      if (text === undefined) value.redis.log.warn(`${value.key} is too large for the older instances; upgrade them`);
      return { text };
    });
    this.#checksum = checksum;
  }

  #decode(stored: string | undefined): Replica {
    try {
      if (stored !== undefined) return decodeFormat1(stored, this.origin);
    } catch {
      this.value.redis.log.warn(`ignoring ${this.value.key} in Redis: it is damaged`);
    }
    return emptyReplica();
  }
}
