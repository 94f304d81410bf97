/** `-list` and `-list-all`, in dnscrypt-proxy's formats. */
import { isIP } from "node:net";
import { loadConfig } from "../../config/load.ts";
import { Problems } from "../../config/problems.ts";
import { printable } from "../../observe/console.ts";
import { loadCatalog } from "../../upstreams/catalog/catalog.ts";
import type { CatalogEntry } from "../../upstreams/catalog/entry.ts";
import { exclusionOf } from "../../upstreams/catalog/filters.ts";
import { addressOf, type ServerRoute } from "../../upstreams/catalog/route.ts";
import { loadServers } from "../../upstreams/catalog/servers.ts";
import { printError } from "../print.ts";
import type { Flags } from "./flags.ts";

const LABELS: Record<ServerRoute["protocol"], string> = {
  udp: "Plain",
  tcp: "Plain",
  dnscrypt: "DNSCrypt",
  https: "DoH",
  h3: "DoH",
  tls: "TLS",
  quic: "QUIC",
  odoh: "oDoH target",
  "dnscrypt-relay": "DNSCrypt relay",
  "odoh-relay": "oDoH relay",
};

export async function list(configFile: string, flags: Flags): Promise<void> {
  const problems = new Problems(configFile);
  const config = loadConfig(problems);
  const entries = config.offline_mode ? [] : [...loadCatalog(config, problems).values()];
  problems.throwIfAny();

  let servers = entries.filter((entry) => !isRelay(entry));
  if (!flags["list-all"]) {
    const chosen = new Set(loadServers(config, problems).defaults.map(({ name }) => name));
    problems.throwIfAny();
    servers = servers
      .filter(({ name }) => chosen.has(name))
      .map((entry) => {
        const passing = entry.variants.filter((variant) => exclusionOf(variant, config) === undefined);
        return passing.length > 0 ? { ...entry, variants: passing } : entry;
      });
  }
  for (const warning of problems.warnings) printError(`warning: ${warning}`);
  const listed = [...(flags["include-relays"] ? entries.filter(isRelay) : []), ...servers];
  const text = flags.json
    ? JSON.stringify(listed.length > 0 ? listed.map(summarise) : null, undefined, 1)
    : listed.map(({ name }) => `${printable(name)}\n`).join("");
  await Bun.write(Bun.stdout, text);
}

function isRelay({ variants }: CatalogEntry): boolean {
  return variants[0].route.protocol.endsWith("-relay");
}

function summarise(entry: CatalogEntry): object {
  const [{ route, claims, text }] = entry.variants;
  const address = addressOf(route);
  const isDnscryptRelay = route.protocol === "dnscrypt-relay";
  return {
    name: entry.name,
    proto: LABELS[route.protocol],
    ipv6: isIP(address ?? "") === 6,
    addrs: [...new Set([route.endpoint.host, address ?? route.endpoint.host])],
    ports: [route.endpoint.port],
    dnssec: isRelay(entry) ? undefined : claims.dnssec,
    nolog: isDnscryptRelay || claims.noLog,
    nofilter: isDnscryptRelay || claims.noFilter,
    description: entry.description || undefined,
    stamp: text,
  };
}
