/** What several programs' settings have in common. */
import {
  type Endpoint,
  formatEndpoint,
  isIPv4,
  isUnspecified,
  type Network,
  parseAddress,
} from "../../wire/address.ts";
import { pointerName } from "../../wire/rdata.ts";
import type { TomlDraft, TomlValues } from "./draft.ts";
import type { Setting } from "./setting.ts";

export function plainDomain(text: string): string {
  return text.trim().toLowerCase().replace(/\.$/, "");
}

/** A wildcard address already covers others on its port, and `[::]` covers IPv4 too. */
export function listenAddresses(endpoints: Endpoint[]): string[] {
  const isWildcard = ({ host }: Endpoint): boolean => {
    const address = parseAddress(host);
    return address !== undefined && isUnspecified(address);
  };
  const wildcards = endpoints.filter(isWildcard).toSorted((a, b) => Number(isIPv6(b)) - Number(isIPv6(a)));
  const covering = (endpoint: Endpoint): Endpoint =>
    wildcards.find((any) => any.port === endpoint.port && (isIPv6(any) || !isIPv6(endpoint))) ?? endpoint;
  return [...new Set(endpoints.map(covering).map(formatEndpoint))];
}

function isIPv6({ host }: Endpoint): boolean {
  return host.includes(":");
}

/** `reasons` maps each reason to the paths that it explains. Only the settings that are switched on are reported. */
export function leaveOutInUse(parent: Setting, reasons: Record<string, string>): void {
  for (const [reason, paths] of Object.entries(reasons)) {
    for (const setting of paths.split(/\s+/).map((path) => parent.get(path))) {
      if (isInUse(setting)) setting.leaveOut(reason);
      else setting.skip();
    }
  }
}

function isInUse(setting: Setting): boolean {
  if (!setting.isTable) return setting.items().some((item) => item.isTable || !/^(false|no|0|)$/.test(item.word()));
  const toggle = setting.get("enabled", "active");
  return toggle.given ? toggle.flag() : setting.entries().some(isInUse);
}

/** Where a list is read from: a file, or a URL that is fetched every `refresh` into `state_dir`. */
export function listSource(address: string, refresh: string, draft: TomlDraft): TomlValues {
  if (!/^https?:\/\//i.test(address)) return { files: [address.replace(/^file:\/\//, "")] };
  setStateDir(draft);
  return { url: address, refresh };
}

export function setStateDir(draft: TomlDraft): void {
  const heading = "Downloaded lists and the cache are kept here. Under systemd, use '/var/lib/resolver'";
  draft.set(heading, { state_dir: "state" });
}

/** The reverse zones that make up a network. Their borders fall between labels. */
export function reverseZones({ address, bits }: Network): string[] {
  const labels = pointerName(address).split(".");
  const [labelBits, radix] = isIPv4(address) ? [8, 10] : [4, 16];
  const hostBits = Math.min(128 - bits, (labels.length - 2) * labelBits - 1);
  const [first, ...rest] = labels.slice(Math.floor(hostBits / labelBits));
  const count = 2 ** (hostBits % labelBits);
  return Array.from({ length: count }, (_, at) => [(parseInt(first, radix) + at).toString(radix), ...rest].join("."));
}
