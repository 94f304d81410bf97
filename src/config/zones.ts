/** The `[[zone]]` tables. */
import * as v from "valibot";
import { about, choice, domain, flag, list, path, seconds, table, text } from "./values.ts";

const zone = table({
  origin: about(domain)`The zone's name. No two zones may share one`,
  records: about(v.optional(text))`
    Records in master-file text. They are read after "file", and inherit nothing from it`,
  file: about(v.optional(path))`A master file`,
  ttl: about(v.optional(seconds))`
    The TTL of records that state none, in seconds. It acts as a "$TTL" at the top of the text`,
  update_keys: about(list(text))`The names of the "[keys]" that may update the zone`,
  public: about(flag(false))`Clients outside "allowed_clients" may query the zone`,
  flatten: about(flag(false))`Answer A and AAAA queries for an alias with only the addresses that it leads to`,
  rotate: about(v.optional(choice("none", "all", "one"), "none"))`
    "none" gives addresses as written, "all" starts each answer one address further on, and "one" gives one address an
    answer, in turn`,
});

export type ZoneSettings = v.InferOutput<typeof zone>;

export const zoneSettings = { zone: about(list(zone))`A zone that this resolver answers with authority` };
