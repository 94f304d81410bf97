import type { DnsStamp } from "./stamp.ts";

/** One way to reach an entry's server. `text` is the stamp or the URL as it was written. */
export interface Variant extends DnsStamp {
  text: string;
}

/** A named server or relay from `[static]` or from a source, whether or not it is used. */
export interface CatalogEntry {
  name: string;
  origin: "static" | "source";
  /** Where the configuration brings it in: `static.office`, `sources.public-resolvers`. */
  key: string;
  description: string;
  /** Empty for a static entry in error, which still keeps its name from the sources. */
  variants: Variant[];
  /** The certificates of its `ca_file`. */
  ca?: string;
}
