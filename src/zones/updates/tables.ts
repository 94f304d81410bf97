/** The overlays as SQLite tables, and the checks that they are as they were written. */
import type { Database } from "bun:sqlite";
import { skipPlainName } from "../../wire/name.ts";
import { RecordClass } from "../../wire/types.ts";
import type { Edit, EditChanges, Overlay } from "./overlay.ts";
import { identityOf } from "./records.ts";

const FORMAT_VERSION = 1;

export const SCHEMA = `
  CREATE TABLE zones (origin TEXT PRIMARY KEY, serial INTEGER NOT NULL, fingerprint TEXT NOT NULL) STRICT;
  CREATE TABLE edits (
    origin TEXT NOT NULL, identity TEXT NOT NULL,
    kind TEXT NOT NULL CHECK (kind IN ('added', 'deleted', 'retimed')),
    name BLOB NOT NULL, type INTEGER NOT NULL, ttl INTEGER NOT NULL, data BLOB NOT NULL,
    PRIMARY KEY (origin, identity)
  ) STRICT;
  PRAGMA user_version = ${FORMAT_VERSION};`;

/**
 * Optional in this format, and made by the first write. A release that knows no checksums can still write the file:
 * every write replaces the zone's row, and the trigger then drops the checksum that would be out of date.
 */
const OPTIONAL_SCHEMA = `
  CREATE TABLE IF NOT EXISTS replicas (origin TEXT PRIMARY KEY, replica TEXT NOT NULL) STRICT;
  CREATE TABLE IF NOT EXISTS sums (origin TEXT PRIMARY KEY, sum TEXT NOT NULL) STRICT;
  CREATE TRIGGER IF NOT EXISTS drop_sum AFTER INSERT ON zones
    BEGIN DELETE FROM sums WHERE origin = new.origin; END;
  CREATE TABLE IF NOT EXISTS replica_fields (
    origin TEXT NOT NULL, name TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (origin, name)
  ) STRICT, WITHOUT ROWID;
  CREATE TABLE IF NOT EXISTS replica_sums (origin TEXT PRIMARY KEY, sum TEXT NOT NULL) STRICT;
  CREATE TRIGGER IF NOT EXISTS drop_replica_sum AFTER INSERT ON zones
    BEGIN DELETE FROM replica_sums WHERE origin = new.origin; END;`;

type Head = Omit<Overlay, "edits">;
type Field = [name: string, value: string];
type ZoneRow = [origin: string, serial: number, fingerprint: string];
type EditRow = [identity: string, kind: Edit["kind"], name: Uint8Array, type: number, ttl: number, data: Uint8Array];

export class Damage extends Error {}

/** Every overlay, by origin. Throws rather than give one that is not as it was written. */
export function readOverlays(database: Database): Map<string, Overlay> {
  checkFile(database);
  const replicas = readOptional(database, "replicas", "replica");
  const checksums = readOptional(database, "sums", "sum");
  const replicaSums = readOptional(database, "replica_sums", "sum");
  const overlays = new Map<string, Overlay>();
  for (const [origin, serial, fingerprint] of rows<ZoneRow>(
    database,
    "SELECT origin, serial, fingerprint FROM zones",
  )) {
    const checksum = replicaSums.get(origin);
    const replica = checksum === undefined ? replicas.get(origin) : { checksum, fields: readFields(database, origin) };
    const overlay = { serial, fingerprint, replica, edits: editsIn(database, "origin = ?", origin) };
    if (!overlay.edits.entries().every(isSound)) throw new Damage(`a record of ${origin} has been altered`);
    if (checksums.has(origin) && checksums.get(origin) !== checksumOf(overlay))
      throw new Damage(`the records of ${origin} do not match their checksum`);
    overlays.set(origin, overlay);
  }
  return overlays;
}

export function writeOverlay(database: Database, origin: string, overlay: Overlay): void {
  const stored = editsIn(database, "origin = ?", origin);
  for (const identity of stored.keys()) if (!overlay.edits.has(identity)) writeEdit(database, origin, identity);
  for (const [identity, edit] of overlay.edits) {
    const before = stored.get(identity);
    if (before === undefined || textOf(before) !== textOf(edit)) writeEdit(database, origin, identity, edit);
  }
  writeHead(database, origin, overlay, checksumOf(overlay));
}

/** Reads and writes only the rows that change, once the zone has a checksum to adjust. */
export function amendOverlay(database: Database, origin: string, overlay: Overlay, changes: EditChanges): void {
  database.run(OPTIONAL_SCHEMA);
  const select = `SELECT sums.sum, serial, fingerprint, coalesce(replica_sums.sum, replica)
    FROM sums JOIN zones USING (origin) LEFT JOIN replicas USING (origin) LEFT JOIN replica_sums USING (origin)
    WHERE origin = ?`;
  const head = rows<[string, number, string, string | null]>(database, select, origin).at(0);
  if (head === undefined) return writeOverlay(database, origin, overlay);
  const [stored, serial, fingerprint, replica] = head;
  let sum = BigInt(stored) ^ headSum({ serial, fingerprint, replica: replica ?? undefined }) ^ headSum(overlay);
  for (const [identity, edit] of changes) {
    const before = editsIn(database, "origin = ? AND identity = ?", origin, identity).get(identity);
    sum ^= editSum(identity, before) ^ editSum(identity, edit);
    writeEdit(database, origin, identity, edit);
  }
  writeHead(database, origin, overlay, String(sum));
}

function writeHead(database: Database, origin: string, { serial, fingerprint, replica }: Head, checksum: string): void {
  database.run(OPTIONAL_SCHEMA);
  writeFields(database, origin, typeof replica === "object" ? replica.fields : undefined);
  database.query("REPLACE INTO zones VALUES (?, ?, ?)").run(origin, serial, fingerprint);
  database.query("REPLACE INTO sums VALUES (?, ?)").run(origin, checksum);
  if (typeof replica === "object")
    database.query("REPLACE INTO replica_sums VALUES (?, ?)").run(origin, replica.checksum);
  if (typeof replica !== "string") database.query("DELETE FROM replicas WHERE origin = ?").run(origin);
  else database.query("REPLACE INTO replicas VALUES (?, ?)").run(origin, replica);
}

/** Fields count only while they have a sum, which a write by a release that does not know them drops. */
function writeFields(database: Database, origin: string, fields: Field[] | undefined): void {
  if (fields === undefined || rows(database, "SELECT 1 FROM replica_sums WHERE origin = ?", origin).length === 0)
    database.query("DELETE FROM replica_fields WHERE origin = ?").run(origin);
  for (const [name, value] of fields ?? []) {
    if (value === "") database.query("DELETE FROM replica_fields WHERE origin = ? AND name = ?").run(origin, name);
    else database.query("REPLACE INTO replica_fields VALUES (?, ?, ?)").run(origin, name, value);
  }
}

function readFields(database: Database, origin: string): Field[] {
  return rows<Field>(database, "SELECT name, value FROM replica_fields WHERE origin = ?", origin);
}

/** Without an edit, it deletes the row. */
function writeEdit(database: Database, origin: string, identity: string, edit?: Edit): void {
  if (edit === undefined) {
    database.query("DELETE FROM edits WHERE origin = ? AND identity = ?").run(origin, identity);
    return;
  }
  const { name, type, ttl, data } = edit.record;
  database
    .query("REPLACE INTO edits VALUES (?, ?, ?, ?, ?, ?, ?)")
    .run(origin, identity, edit.kind, name, type, ttl, data);
}

function checkFile(database: Database): void {
  const [[version]] = database.query("PRAGMA user_version").values();
  if (version === 0) throw new Damage("it is empty, or has lost its header");
  if (version !== FORMAT_VERSION)
    throw new Error(`it has format ${String(version)}, and this version of resolver reads format ${FORMAT_VERSION}`);
  const [[verdict]] = database.query("PRAGMA integrity_check(1)").values();
  if (verdict !== "ok") throw new Damage(String(verdict).replaceAll("\n", " "));
  if (database.query("SELECT 1 FROM edits WHERE origin NOT IN (SELECT origin FROM zones)").get() !== null)
    throw new Damage("it has records that belong to no zone");
}

function editsIn(database: Database, condition: string, ...parameters: string[]): Map<string, Edit> {
  const select = `SELECT identity, kind, name, type, ttl, data FROM edits WHERE ${condition} ORDER BY rowid`;
  const edits = new Map<string, Edit>();
  for (const [identity, kind, name, type, ttl, data] of rows<EditRow>(database, select, ...parameters))
    edits.set(identity, { kind, record: { name, type, class: RecordClass.IN, ttl, data } });
  return edits;
}

function readOptional(database: Database, table: string, column: string): Map<string, string> {
  if (rows(database, "SELECT 1 FROM pragma_table_info(?)", table).length === 0) return new Map();
  return new Map(rows<[string, string]>(database, `SELECT origin, ${column} FROM ${table}`));
}

/** By position. Columns' names come from the file, where a flipped bit can change their case unnoticed by SQLite. */
function rows<Row extends unknown[]>(database: Database, select: string, ...parameters: string[]): Row[] {
  // The tables are STRICT, and `integrity_check` holds them to their types.
  return database.query(select).values(...parameters) as Row[];
}

/** The identity repeats the name, type and data, so it can verify them even where there is no checksum. */
function isSound([identity, { record }]: [string, Edit]): boolean {
  return skipPlainName(record.name, 0, record.name.length) === record.name.length && identityOf(record) === identity;
}

/** What the identity leaves out. */
function textOf({ kind, record }: Edit): string {
  return `${kind} ${record.ttl} ${record.data.toBase64()}`;
}

/** The exclusive or of its parts' hashes, so that a write need hash only what it changes. */
function checksumOf(overlay: Overlay): string {
  return String(
    overlay.edits.entries().reduce((sum, [identity, edit]) => sum ^ editSum(identity, edit), headSum(overlay)),
  );
}

function headSum({ serial, fingerprint, replica = "" }: Head): bigint {
  return Bun.hash.xxHash64(`${serial} ${fingerprint} ${typeof replica === "string" ? replica : replica.checksum}`);
}

function editSum(identity: string, edit: Edit | undefined): bigint {
  return edit === undefined ? 0n : Bun.hash.xxHash64(`${identity} ${textOf(edit)}`);
}
