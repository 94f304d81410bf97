import { foldName, isWithin } from "../wire/ancestry.ts";
import { Labels } from "../wire/labels.ts";
import { NameMap } from "../wire/name-map.ts";
import type { Name } from "../wire/name.ts";
import { EntryWord, keyOf } from "./entry.ts";
import type { CacheStore } from "./store.ts";

/** Removes every answer for these domains and their subdomains, and returns how many there were. */
export function flushDomains(store: CacheStore, domains: Name[]): number {
  const flushed = new NameMap(domains.map((domain) => [domain, true] as const));
  const labels = new Labels();
  return flushWhere(store, (name) => flushed.closest(labels.read(name)) === true);
}

/** `storedAt` is by `clock.seconds()`. */
export function flushWhere(store: CacheStore, matches: (name: Name, storedAt: number) => boolean): number {
  let count = 0;
  for (const entry of store.entries()) {
    const key = keyOf(entry);
    if (!matches(key.name, entry[EntryWord.StoredAt])) continue;
    store.delete(key);
    count++;
  }
  return count;
}

/** Forgets the chain of trust below a domain, and above it too, since the broken link may be there. */
export function flushLinks(links: CacheStore, domain: Name): void {
  const folded = foldName(domain);
  for (const key of links.entries().map(keyOf)) {
    if (isWithin(key.name, folded) || isWithin(folded, key.name)) links.delete(key);
  }
}
