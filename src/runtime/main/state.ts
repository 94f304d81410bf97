/** `state_dir`, and the cache snapshot in it. */
import { chownSync, existsSync, lchownSync, mkdirSync, readdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { flushDomains } from "../../cache/flush.ts";
import { encodeSnapshot, restoreSnapshot } from "../../cache/snapshot.ts";
import type { CacheStore } from "../../cache/store.ts";
import type { Log } from "../../observe/log.ts";
import { AtomicFile } from "../../system/atomic-file.ts";
import type { Clock } from "../../system/clock.ts";
import { messageOf } from "../../system/errors.ts";
import { SerialQueue } from "../../system/serial-queue.ts";
import type { Routing } from "../../upstreams/routes.ts";
import type { Name } from "../../wire/name.ts";
import type { User } from "./privileges.ts";

export const DECISIONS_FILE = "blocking.json";
const SAVE_EVERY_MS = 600_000;
/** The cache reveals which names clients have asked for. */
export const PRIVATE_FILE = 0o600;
const PRIVATE_DIRECTORY = 0o700;

export function checkStateDirectory(directory: string): void {
  if (statSync(directory, { throwIfNoEntry: false })?.isDirectory() === false) {
    throw new Error(`${directory} is not a directory`);
  }
}

/** Before privileges are dropped, so that the new user owns a directory that it could not have made. */
export function makeStateDirectory(directory: string, user: User | undefined): void {
  if (existsSync(directory)) return;
  mkdirSync(join(directory, ".."), { recursive: true });
  mkdirSync(directory, { mode: PRIVATE_DIRECTORY });
  if (user !== undefined) chownSync(directory, user.uid, user.gid);
}

/** Changes the owner of the files that were made there as root. */
export function giveStateTo(directory: string, { uid, gid }: User): void {
  if (process.getuid?.() !== 0) return;
  for (const name of readdirSync(directory)) {
    if (name.startsWith("dynamic-records.") || name === DECISIONS_FILE) lchownSync(join(directory, name), uid, gid);
  }
}

/** Neither reading nor writing can fail the service: without its snapshot, it only starts cold. */
export class CacheFile {
  readonly #path: string;
  #savedAt: number;
  readonly #saves = new SerialQueue();

  constructor(
    directory: string,
    private readonly store: CacheStore,
    private readonly routing: () => Routing,
    private readonly clock: Clock,
    private readonly log: Log,
  ) {
    this.#path = join(directory, "cache.snapshot");
    this.#savedAt = clock.now();
  }

  async restore(excluded: Name[]): Promise<void> {
    if (!existsSync(this.#path)) return;
    try {
      const file = await Bun.file(this.#path).arrayBuffer();
      const { restored, leftOut } = restoreSnapshot(file, this.store, this.clock, this.routing());
      if (excluded.length > 0) flushDomains(this.store, excluded);
      const why = `from other servers${this.routing().isValidated ? ", or not validated under these anchors" : ""}`;
      this.log.notice(`restored ${restored} cached answers${leftOut > 0 ? `, and left out ${leftOut} ${why}` : ""}`);
    } catch (error) {
      this.log.warn(`ignoring ${this.#path}: ${messageOf(error)}`);
    }
  }

  maintain(): void {
    if (this.clock.now() - this.#savedAt >= SAVE_EVERY_MS) void this.save();
  }

  save(): Promise<void> {
    this.#savedAt = this.clock.now();
    return this.#saves.run(() => this.#write());
  }

  async #write(): Promise<void> {
    try {
      // Earlier releases wrote here, and left what did not fit.
      rmSync(`${this.#path}.new`, { force: true });
      using draft = new AtomicFile(this.#path, PRIVATE_FILE);
      // Synchronous, so that a snapshot too large for the disk is removed before an update needs the space.
      draft.write(encodeSnapshot(this.store, this.clock, this.routing()));
      await draft.flush();
      draft.commit();
    } catch (error) {
      this.log.warn(`could not save the cache: ${messageOf(error)}`);
    }
  }
}
