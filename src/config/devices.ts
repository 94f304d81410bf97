/** Clients by MAC address or lease name. */
import * as v from "valibot";
import { about, domain, list, outputPath, parsed, seconds, table } from "./values.ts";

/** A MAC address in small letters with colons, from any of its usual spellings. */
export function parseMac(text: string): string | undefined {
  if (!/^[\da-f]{2}([:-][\da-f]{2}){5}$|^[\da-f]{4}(\.[\da-f]{4}){2}$/i.test(text)) return undefined;
  return text.toLowerCase().match(/\w\w/g)?.join(":");
}

/** One label, in small letters. */
export function parseLeaseName(text: string): string | undefined {
  return /^\w[\w-]{0,62}$/.exec(text.toLowerCase())?.[0];
}

/** A MAC address or a lease name, in the form in which they are compared. */
export function parseDevice(text: string): string | undefined {
  return parseMac(text) ?? parseLeaseName(text);
}

export const device = parsed(parseDevice, "a MAC address, or a lease name without its domain, such as 'tablet'");

/** What a name has left after a label of 63 bytes. */
const MAX_DOMAIN_BYTES = 191;

const leaseDomain = v.pipe(
  domain,
  v.check((name) => name.length <= MAX_DOMAIN_BYTES, "is too long to take a host's name before it"),
);

const devices = table({
  // They change with every lease, which is no reason to reload.
  lease_files: about(list(outputPath))`
    Lease files of dnsmasq, Kea (CSV) or ISC dhcpd. The format is recognised, and changes are followed without a
    reload`,
  domain: about(v.optional(leaseDomain))`Serve each lease's name under this domain, with A, AAAA and PTR records`,
  ttl: about(v.optional(seconds, 60))`The TTL of those records, in seconds`,
});

export const deviceSettings = {
  devices: about(v.optional(devices))`Names for clients, from a DHCP server's leases`,
};
