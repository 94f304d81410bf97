import { didYouMean, nearest } from "../../config/nearest.ts";
import type { Problems } from "../../config/problems.ts";
import type { Config } from "../../config/schema.ts";
import type { CatalogEntry } from "./entry.ts";
import { loadSource } from "./source.ts";
import { loadStatic } from "./static.ts";

/** Entries under their names in lower case: the static ones, then each source's, in file order. */
export type Catalog = Map<string, CatalogEntry>;

/** Every entry, before any filter. The first to take a name keeps it, so that no list can replace a static stamp. */
export function loadCatalog(config: Config, problems: Problems): Catalog {
  const catalog: Catalog = new Map();
  for (const [name, settings] of Object.entries(config.static)) {
    const entry = loadStatic(name, settings, problems);
    const earlier = catalog.get(name.toLowerCase());
    if (earlier) problems.error(entry.key, `differs from ${earlier.key} only in letter case; rename one`);
    else catalog.set(name.toLowerCase(), entry);
  }
  for (const [name, source] of Object.entries(config.sources)) {
    const repeated: string[] = [];
    for (const entry of loadSource(name, source, problems)) {
      const earlier = catalog.get(entry.name.toLowerCase());
      if (earlier === undefined) catalog.set(entry.name.toLowerCase(), entry);
      else if (earlier.origin === "source") repeated.push(entry.name);
    }
    if (repeated.length > 0) {
      const cause = `skipped ${repeated.length} whose name is already taken, such as '${repeated[0]}'`;
      problems.warn(`sources.${name}`, `${cause}; a prefix keeps lists apart`);
    }
  }
  return catalog;
}

export function findEntry(catalog: Catalog, name: string): CatalogEntry | undefined {
  return catalog.get(name.trim().toLowerCase());
}

export function notFound(catalog: Catalog, name: string): string {
  return unknownName(name, nearestName(name, [...catalog.values()]));
}

export function nearestName(name: string, entries: CatalogEntry[]): string | undefined {
  const names = entries.map((entry) => entry.name);
  return nearest(name, names);
}

export function unknownName(name: string, near: string | undefined): string {
  return `'${name}' is not in [static] or in any source${didYouMean(near)}`;
}
