import type { ResourceRecord } from "../wire/message.ts";
import type { Name } from "../wire/name.ts";
import type { Signing } from "./signed/signing.ts";

export interface ChangedName {
  name: Name;
  /** All that it has now, which may be none. Without these, it is as configured again. */
  records: ResourceRecord[] | undefined;
}

/** What the workers are told of an update. */
export interface ZoneChange {
  origin: Name;
  changes: ChangedName[];
}

/** One zone, as plain data that can be sent to the workers. */
export interface ZoneData {
  /** In lower case, as are the records' owners. */
  origin: Name;
  /** Memory that all the zones and threads share. */
  tables: ArrayBufferLike;
  /** Where its `RecordTable` starts. That has one SOA and at least one NS, at the origin. */
  tableAt: number;
  /** Whether the table has a delegation or a DNAME. */
  hasCuts: boolean;
  /** Of the table, if the zone takes updates. */
  fingerprint?: string;
  /** What updates have changed. */
  changes?: ChangedName[];
  /** Clients outside `allowed_clients` may query it. */
  public: boolean;
  /** Aliases in it are answered with the addresses that they lead to. */
  flatten: boolean;
  /** The order of addresses: as written, rotated, or one an answer in rotation. */
  rotate: "none" | "all" | "one";
  /** The keys that may update it, by their names in `[keys]`. */
  updateKeys: string[];
  /** If it was signed elsewhere. */
  signing?: Signing;
}
