/** What DNS providers put in the files that they export, beyond RFC 1035. */
import { type Name, sameName } from "../../wire/name.ts";
import { shown } from "../../wire/text/words.ts";

/** Windows writes when a dynamic record was last refreshed before its TTL. */
export const AGE_TIMESTAMP = /^\[AGE:\d+\]$/i;

/** Whether `owner` is the origin, written without its final dot. Cloudflare writes the SOA's so. */
export function isOriginTwice(owner: Name, origin: Name): boolean {
  return sameName(owner, Uint8Array.of(...origin.subarray(0, -1), ...origin));
}

/** Throws what to write instead, if `words` start with a provider's own kind of alias where a type should be. */
export function refuseProviderAlias(words: string[]): void {
  const [first, second = "", , routeTarget] = words;
  const hasProvider = /^(AWS|AZURE) ALIAS$/i.test(`${first} ${second}`);
  if (!hasProvider && !/^(ALIAS|ANAME)$/i.test(first)) return;
  // Azure's target is the ID of a resource, not a name.
  const target = hasProvider ? (/^AWS$/i.test(first) ? routeTarget : undefined) : words[1];
  const alias = target !== undefined && /^[\w.@-]+$/.test(target) ? target : "TARGET";
  throw new Error(
    `${shown(hasProvider ? `${first} ${second}` : first)} works only at the provider that exported it; ` +
      `replace it and the rest of the line with: CNAME ${alias} (flatten = true then answers with addresses alone). ` +
      "At the origin, or at a name with other records, write the target's A and AAAA records instead",
  );
}
