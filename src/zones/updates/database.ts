/** Where the overlays are kept: a file in `state_dir` that one process writes, or else memory. */
import type { Database } from "bun:sqlite";
import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { AtomicFile } from "../../system/atomic-file.ts";
import { hasCode, messageOf } from "../../system/errors.ts";
import { FileLock } from "../../system/file-lock.ts";
import type { EditChanges, Overlay } from "./overlay.ts";
import { amendOverlay, Damage, readOverlays, SCHEMA, writeOverlay } from "./tables.ts";

const DATABASE_FILE = "dynamic-records.sqlite";
const LOCK_FILE = "dynamic-records.lock";
const PRIVATE_FILE = 0o600;
const RETRY_MS = 10;

/** The resolver that this one is replacing. */
export interface Predecessor {
  pid: number;
  exited: Promise<void>;
  /** Its database, if that was in memory. */
  image: Uint8Array | undefined;
}

/** Each `deadline` is by `performance.now()`, and ends the wait for another program that has the file open. */
export class OverlayDatabase {
  private constructor(
    private readonly database: Database,
    private readonly place: string,
    private readonly lock?: FileLock,
  ) {}

  /** Throws if any process but the predecessor keeps its records in this directory. */
  static async open(directory: string | undefined, predecessor: Predecessor | undefined): Promise<OverlayDatabase> {
    const sqlite = await import("bun:sqlite");
    using blank = new sqlite.Database(":memory:");
    blank.run(SCHEMA);
    const image = predecessor?.image ?? blank.serialize();
    if (directory === undefined) return new OverlayDatabase(sqlite.Database.deserialize(image), "memory");
    const path = join(directory, DATABASE_FILE);
    let lock: FileLock | undefined;
    try {
      lock = new FileLock(join(directory, LOCK_FILE));
      take(lock, predecessor?.pid);
      if (!existsSync(path)) create(path, image);
      return new OverlayDatabase(new sqlite.Database(path), path, lock);
    } catch (error) {
      lock?.close();
      throw explained(error, path);
    }
  }

  /** For a successor, which can only read the file until its predecessor has gone. */
  claim(): void {
    try {
      if (this.lock) take(this.lock);
    } catch (error) {
      throw explained(error, this.place);
    }
  }

  /** A file that cannot be read is an error: starting without it would lose acknowledged updates. */
  load(deadline: number): Promise<Map<string, Overlay>> {
    return this.#whenFree(deadline, () => this.database.transaction(readOverlays)(this.database));
  }

  /** Resolves once all of them are on the disk, or rejects having stored none. */
  async save(overlays: ReadonlyMap<string, Overlay>, deadline: number): Promise<void> {
    if (overlays.size === 0) return;
    await this.#write(deadline, () => overlays.forEach((each, origin) => writeOverlay(this.database, origin, each)));
  }

  /** `save`, for one overlay that differs from the stored one by these changes. */
  amend(origin: string, overlay: Overlay, changes: EditChanges, deadline: number): Promise<void> {
    return this.#write(deadline, () => amendOverlay(this.database, origin, overlay, changes));
  }

  /** All that a successor needs, unless it is in a file. */
  get image(): Uint8Array | undefined {
    return this.lock ? undefined : this.database.serialize();
  }

  close(): void {
    this.database.close();
    this.lock?.close();
  }

  #write(deadline: number, write: () => void): Promise<void> {
    return this.#whenFree(deadline, () => {
      // EXTRA syncs the directory too, without which a power cut could undo the last commit.
      this.database.run("PRAGMA synchronous = EXTRA");
      this.database.transaction(write).exclusive();
    });
  }

  /** SQLite's own wait would block the thread that supervises the workers. */
  async #whenFree<Result>(deadline: number, work: () => Result): Promise<Result> {
    for (;;) {
      try {
        return work();
      } catch (error) {
        if (!hasCode(error, "SQLITE_BUSY") || performance.now() >= deadline) throw explained(error, this.place);
      }
      await Bun.sleep(RETRY_MS);
    }
  }
}

function take(lock: FileLock, predecessor?: number): void {
  const holder = lock.takeOrFindHolder();
  if (holder === undefined || holder === predecessor) return;
  const other = holder > 0 ? `process ${holder}` : "in another container";
  throw new Error(`another resolver, ${other}, keeps its own there; stop it, or give each its own state_dir`);
}

/** The file appears whole, so an empty one is always damage. */
function create(path: string, image: Uint8Array): void {
  // SQLite would apply the journal of a removed database to this one.
  rmSync(`${path}-journal`, { force: true });
  using draft = new AtomicFile(path, PRIVATE_FILE);
  draft.write(image);
  draft.commit();
}

/** The statements are fixed, so a plain `SQLITE_ERROR` means that the tables are not as they were made. */
function explained(error: unknown, place: string): Error {
  const cause =
    error instanceof Damage || hasCode(error, "SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")
      ? `it is damaged (${messageOf(error)}); restore a backup, or remove it to start with no dynamic records`
      : messageOf(error);
  return new Error(`cannot keep dynamic records in ${place}: ${cause}`, { cause: error });
}
