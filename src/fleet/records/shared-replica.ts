import type { Name } from "../../wire/name.ts";
import { CONFLICT, retryOnConflict } from "../retry.ts";
import { checksumAfter, checksumOf, decodeDelta, decodeFormat2, encodeDelta } from "./format-2.ts";
import { applyDelta, type Delta, deltaBetween, emptyReplica, isEmpty, joined, type Replica } from "./replica.ts";
import { hasChecksum, type Head, headAfter, type StoredFields, type StoredZone } from "./stored-zone.ts";

const FIELDS_PER_WRITE = 10_000;

/** The changes to a replica that are not yet in the database. */
export interface Unsaved extends Delta {
  /** Two diverged replicas were joined, so the edits may conflict with any others. */
  isJoin: boolean;
}

/** This instance's replica of a zone, kept in step with that in Redis. Its methods must not overlap. */
export class SharedReplica {
  /** The owner clears it, once it has stored and served it. */
  unsaved: Unsaved | undefined;
  /** The state in Redis that the replica equals, if one is known to. */
  #head: Head | undefined;
  checksum: bigint;

  constructor(
    readonly replica: Replica,
    private readonly stored: StoredZone,
    private readonly origin: Name,
  ) {
    this.checksum = checksumOf(replica);
  }

  /** For a replica that the database does not hold in this format. */
  markAllUnsaved(): void {
    this.unsaved = { ...deltaBetween(emptyReplica(), this.replica), isJoin: true };
  }

  async isCurrent(): Promise<boolean> {
    return (await this.stored.head()) === this.#head;
  }

  /** Reads only the changes, if the journal has them. */
  async catchUp(): Promise<void> {
    if (this.#head !== undefined && this.#follow(await this.stored.changesSince(this.#head))) return;
    await this.#joinWithRedis(this.replica);
  }

  /** Takes in a replica from elsewhere. */
  async join(other: Replica): Promise<void> {
    const both = joined(this.replica, other);
    if (!isEmpty(deltaBetween(this.replica, both))) await this.#joinWithRedis(both);
  }

  /** Follows `catchUp`. Gives false, having changed nothing, if another instance has got in since. */
  async propose(delta: Delta): Promise<boolean> {
    if (this.#head === undefined) return false;
    const checksum = checksumAfter(delta, this.replica, this.checksum);
    const head = headAfter(this.#head, checksum);
    if (!(await this.stored.write(this.#head, { head, fields: encodeDelta(delta) }, { journal: true }))) return false;
    this.#advance(delta, head, checksum);
    return true;
  }

  #follow({ head, fields }: StoredFields): boolean {
    if (head === this.#head) return true;
    try {
      const delta = decodeDelta(fields, this.origin);
      const checksum = checksumAfter(delta, this.replica, this.checksum);
      if (!hasChecksum(head, checksum)) return false;
      this.#advance(delta, head, checksum);
      return true;
    } catch {
      return false;
    }
  }

  #joinWithRedis(ours: Replica): Promise<void> {
    return retryOnConflict(this.stored.key, async () => {
      const reading = await this.stored.readAll();
      const theirs = reading && (await this.#decode(reading));
      if (reading === undefined || theirs === undefined) return CONFLICT;
      const both = joined(ours, theirs);
      const head = await this.#writeInPieces(deltaBetween(theirs, both), theirs, reading.head);
      if (head === undefined) return CONFLICT;
      this.#advance(deltaBetween(this.replica, both), head, checksumOf(both), true);
      return undefined;
    });
  }

  /** Each piece leaves a sound replica in Redis. Gives the last head, or none if another instance got in. */
  async #writeInPieces(delta: Delta, theirs: Replica, start: Head): Promise<Head | undefined> {
    const all = encodeDelta(delta);
    let [head, checksum] = [start, checksumOf(theirs)];
    for (let at = 0; at < all.length; at += FIELDS_PER_WRITE) {
      const fields = all.slice(at, at + FIELDS_PER_WRITE);
      checksum = checksumAfter(decodeDelta(fields, this.origin), theirs, checksum);
      const next = headAfter(head, checksum);
      if (!(await this.stored.write(head, { head: next, fields }, { journal: false }))) return undefined;
      head = next;
    }
    return head;
  }

  /** A damaged copy is discarded, and the instances restore it. */
  async #decode({ head, fields }: StoredFields): Promise<Replica | undefined> {
    try {
      const replica = decodeFormat2(fields, this.origin);
      if (hasChecksum(head, checksumOf(replica))) return replica;
    } catch {
      // The same as a wrong checksum.
    }
    await this.stored.discardDamaged(head);
    return undefined;
  }

  #advance(delta: Delta, head: Head, checksum: bigint, isJoin = false): void {
    applyDelta(this.replica, delta);
    [this.#head, this.checksum] = [head, checksum];
    if (isEmpty(delta)) return;
    const unsaved = (this.unsaved ??= { ...emptyReplica(), isJoin });
    unsaved.isJoin ||= isJoin;
    unsaved.serial = delta.serial ?? unsaved.serial;
    for (const [identity, edit] of delta.edits) unsaved.edits.set(identity, edit);
    for (const [writer, at] of delta.seen) unsaved.seen.set(writer, at);
  }
}
