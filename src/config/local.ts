/** Names that the resolver answers itself. */
import * as v from "valibot";
import { about, flag, list, path, seconds, table } from "./values.ts";

const captivePortals = table({
  map_file: about(v.optional(path))`A file of names and their addresses`,
});

export const localSettings = {
  captive_portals: about(v.optional(captivePortals, {}))`
    Fixed addresses for the names that connectivity checks ask for`,
  hosts_files: about(list(path))`Files in the format of "/etc/hosts"`,
  hosts_ttl: about(v.optional(seconds, 600))`The TTL of their answers, in seconds`,
  cloaking_rules: about(v.optional(path))`A file of name patterns and what they resolve to`,
  cloak_ttl: about(v.optional(seconds, 600))`The TTL of cloaked answers, in seconds`,
  cloak_ptr: about(flag(false))`Also answer reverse queries for cloaked addresses`,
  block_special_use: about(flag(true))`Keep special-use names and private reverse zones from the upstreams`,
  block_firefox_canary: about(flag(true))`
    Answer NXDOMAIN for "use-application-dns.net", which keeps Firefox from turning on its own DoH`,
  block_undelegated: about(flag(false))`Keep domains that are not in the public DNS from the upstreams`,
  block_unqualified: about(flag(false))`Answer NXDOMAIN to A and AAAA queries for a single label`,
};
