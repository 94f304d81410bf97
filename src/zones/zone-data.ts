import type { ResourceRecord } from "../wire/message.ts";
import type { Name } from "../wire/name.ts";
import type { Signing } from "./signed/signing.ts";

/** One zone, as plain data that can be sent to the workers. */
export interface ZoneData {
  /** In lower case, as are the records' owners. */
  origin: Name;
  /** Class IN, without duplicates, all at or under the origin. There is one SOA and at least one NS, at the origin. */
  records: ResourceRecord[];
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
