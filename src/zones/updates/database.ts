/** The overlays, in SQLite. */
import type { Database } from "bun:sqlite";
import { closeSync, openSync } from "node:fs";
import { messageOf } from "../../system/errors.ts";
import { RecordClass } from "../../wire/types.ts";
import { type Edit, type Overlay, sameEdit } from "./overlay.ts";
import { identityOf } from "./records.ts";

const FORMAT_VERSION = 1;
const PRIVATE_FILE = 0o600;

const SCHEMA = `
  CREATE TABLE zones (origin TEXT PRIMARY KEY, serial INTEGER NOT NULL, fingerprint TEXT NOT NULL) STRICT;
  CREATE TABLE edits (
    origin TEXT NOT NULL, identity TEXT NOT NULL,
    kind TEXT NOT NULL CHECK (kind IN ('added', 'deleted', 'retimed')),
    name BLOB NOT NULL, type INTEGER NOT NULL, ttl INTEGER NOT NULL, data BLOB NOT NULL,
    PRIMARY KEY (origin, identity)
  ) STRICT;
  PRAGMA user_version = ${FORMAT_VERSION};`;

/** Optional in this format: a file without it is that of an instance that has shared nothing. */
const REPLICAS = "CREATE TABLE IF NOT EXISTS replicas (origin TEXT PRIMARY KEY, replica TEXT NOT NULL) STRICT";

type ZoneRow = Pick<Overlay, "serial" | "fingerprint"> & { replica: string | null };
type EditRow = Pick<Edit, "kind"> & Omit<Edit["record"], "class">;

export class OverlayDatabase {
  private constructor(private readonly database: Database) {}

  /** A file that cannot be read is an error: starting without it would lose acknowledged updates. */
  static async open(path: string): Promise<OverlayDatabase> {
    const sqlite = await import("bun:sqlite");
    let database: Database | undefined;
    try {
      closeSync(openSync(path, "a", PRIVATE_FILE));
      database = new sqlite.Database(path);
      prepare(database);
      return new OverlayDatabase(database);
    } catch (error) {
      database?.close();
      throw new Error(`cannot keep dynamic records in ${path}: ${messageOf(error)}`, { cause: error });
    }
  }

  load(origin: string): Overlay | undefined {
    const zone = this.database
      .query<ZoneRow, [string]>(
        "SELECT serial, fingerprint, replica FROM zones LEFT JOIN replicas USING (origin) WHERE origin = ?",
      )
      .get(origin);
    if (zone === null) return undefined;
    const rows = this.database
      .query<EditRow, [string]>("SELECT kind, name, type, ttl, data FROM edits WHERE origin = ? ORDER BY rowid")
      .all(origin);
    const edits = rows.map(({ kind, ...fields }): Edit => ({ kind, record: { ...fields, class: RecordClass.IN } }));
    return {
      ...zone,
      replica: zone.replica ?? undefined,
      edits: new Map(edits.map((edit) => [identityOf(edit.record), edit])),
    };
  }

  /** Returns once all of them are on the disk, or throws having stored none. */
  save(overlays: ReadonlyMap<string, Overlay>): void {
    this.database.transaction(() => overlays.forEach((overlay, origin) => this.#write(origin, overlay)))();
  }

  close(): void {
    this.database.close();
  }

  #write(origin: string, { serial, fingerprint, replica, edits }: Overlay): void {
    const { database } = this;
    const stored = this.load(origin)?.edits;
    database.query("REPLACE INTO zones VALUES (?, ?, ?)").run(origin, serial, fingerprint);
    if (replica === undefined) database.query("DELETE FROM replicas WHERE origin = ?").run(origin);
    else database.query("REPLACE INTO replicas VALUES (?, ?)").run(origin, replica);
    for (const identity of stored?.keys() ?? []) {
      if (!edits.has(identity))
        database.query("DELETE FROM edits WHERE origin = ? AND identity = ?").run(origin, identity);
    }
    for (const [identity, edit] of edits) {
      if (sameEdit(edit, stored?.get(identity))) continue;
      const { name, type, ttl, data } = edit.record;
      database
        .query("REPLACE INTO edits VALUES (?, ?, ?, ?, ?, ?, ?)")
        .run(origin, identity, edit.kind, name, type, ttl, data);
    }
  }
}

function prepare(database: Database): void {
  // EXTRA syncs the directory too, without which a power cut could undo the last commit.
  database.run("PRAGMA synchronous = EXTRA");
  const version = database.query<{ user_version: number }, []>("PRAGMA user_version").get()?.user_version;
  if (version === 0) database.transaction(() => database.run(SCHEMA))();
  else if (version !== FORMAT_VERSION) {
    throw new Error(`it has format ${version}, and this version of resolver reads format ${FORMAT_VERSION}`);
  }
  database.run(REPLICAS);
}
