/** `[anonymized_dns] routes`: which relays stand between this resolver and a DNSCrypt server. */
import { isIPv6 } from "node:net";
import type { Problems } from "../../config/problems.ts";
import type { Config } from "../../config/schema.ts";
import { messageOf } from "../../system/errors.ts";
import { type Endpoint, formatEndpoint } from "../../wire/address.ts";
import type { Relay, Server } from "../server.ts";
import { type Catalog, findEntry, nearestName, unknownName } from "./catalog.ts";
import type { CatalogEntry } from "./entry.ts";
import { parseStamp } from "./stamp.ts";
import { hasName } from "./target.ts";

type RelayRoute = Config["anonymized_dns"]["routes"][number];
type Unusable = { unusable: string };

const KEY = "anonymized_dns.routes";
const ANY = "*";
const STAMP = /^\s*sdns:/i;
/** A relay passes a reply in the clear only if its name starts so. */
const CERTIFICATE_PREFIX = "2.dnscrypt-cert.";

const fold = (name: string): string => name.trim().toLowerCase();

/** The server with the relays of its route, if it has one, or why it must not be used. */
export function applyRoutes(server: Server, catalog: Catalog, config: Config, problems: Problems): Server | Unusable {
  const { name, target } = server;
  const { allow_direct, skip_incompatible, direct_cert_fallback } = config.anonymized_dns;
  const route = routeFor(name, config);
  if (route === undefined) return server;

  const withoutRelay = (cause: string): Server | Unusable => {
    if (skip_incompatible) return { unusable: `${cause}, and skip_incompatible is set` };
    if (!allow_direct) return { unusable: `${cause}; change ${KEY}, or set anonymized_dns.allow_direct = true` };
    problems.warn(KEY, `'${name}' is asked directly and sees this host's address: ${cause}`);
    return server;
  };
  if (target.protocol !== "dnscrypt") return withoutRelay("it has a route, but only DNSCrypt can be relayed");
  const relays = route.via.flatMap((via) => {
    const found = fold(via) === ANY ? everyRelay(target.endpoint, catalog, config) : lookUp(via, catalog);
    return "unusable" in found ? [] : found;
  });
  if (relays.length === 0) return withoutRelay("its route has no usable relay");
  if (target.fragmentsBlocked) {
    const cause = "it is in fragments_blocked, so large answers may not come through a relay";
    if (skip_incompatible) return withoutRelay(cause);
    problems.warn(KEY, `'${name}' is relayed, but ${cause}; skip_incompatible = true leaves it out`);
  }
  if (!target.providerName.toLowerCase().startsWith(CERTIFICATE_PREFIX)) {
    const cause = `its provider name does not start with '${CERTIFICATE_PREFIX}'`;
    const outcome = direct_cert_fallback
      ? "direct_cert_fallback will fetch it directly, which shows the server this host's address"
      : "choose another server, or set anonymized_dns.direct_cert_fallback = true";
    problems.warn(KEY, `'${name}' is relayed, but ${cause}, so relays drop its certificate; ${outcome}`);
  }
  const distinct = new Map(relays.map((relay) => [formatEndpoint(relay), relay]));
  return { ...server, target: { ...target, relays: [...distinct.values()] } };
}

export function checkRoutes(catalog: Catalog, config: Config, problems: Problems): void {
  const seen = new Set<string>();
  for (const { server_name: name, via } of config.anonymized_dns.routes) {
    if (seen.has(fold(name))) problems.error(KEY, `'${name}' has two routes; put all of its relays in one`);
    seen.add(fold(name));
    if (fold(name) !== ANY && !catalog.has(fold(name))) reportUnknownServer(name, catalog, config, problems);
    if (via.length === 0) problems.error(KEY, `via is empty for '${name}'; give relay names, relay stamps or '*'`);
    for (const relay of via.filter((each) => fold(each) !== ANY)) {
      const found = lookUp(relay, catalog);
      // A name may have been dropped from its list, so it only warns. A bad stamp is always an error.
      if ("unusable" in found) problems[STAMP.test(relay) ? "error" : "warn"](KEY, `for '${name}': ${found.unusable}`);
    }
  }
}

/** An error if the name looks like a misspelling of a chosen server, which would then be left without a relay. */
function reportUnknownServer(name: string, catalog: Catalog, config: Config, problems: Problems): void {
  const servers = [...catalog.values()].filter((entry) => relaysOf(entry).length === 0);
  const near = nearestName(name, servers);
  const isChosen = near && (findEntry(catalog, near)?.origin === "static" || hasName(config.server_names, near));
  problems[isChosen && routeFor(near, config) === undefined ? "error" : "warn"](KEY, unknownName(name, near));
}

function routeFor(name: string, { anonymized_dns: { routes } }: Config): RelayRoute | undefined {
  const named = (wanted: string): RelayRoute | undefined => routes.find((route) => fold(route.server_name) === wanted);
  return named(fold(name)) ?? named(ANY);
}

function lookUp(via: string, catalog: Catalog): Relay[] | Unusable {
  if (STAMP.test(via)) return fromStamp(via);
  const entry = findEntry(catalog, via);
  if (entry === undefined) {
    const known = [...catalog.values()].filter((each) => relaysOf(each).length > 0);
    return { unusable: unknownName(via, nearestName(via, known)) };
  }
  const relays = relaysOf(entry);
  return relays.length > 0 ? relays : { unusable: `'${via}' is not a DNSCrypt relay` };
}

function fromStamp(text: string): Endpoint[] | Unusable {
  try {
    const { route } = parseStamp(text);
    return route.protocol === "dnscrypt-relay" ? [route.endpoint] : { unusable: `'${text}' is not a DNSCrypt relay` };
  } catch (error) {
    return { unusable: messageOf(error) };
  }
}

/** A relay on the server's own host hides nothing from it, so those are the last resort. */
function everyRelay(server: Endpoint, catalog: Catalog, config: Config): Relay[] {
  const isWanted = ({ host }: Endpoint): boolean => (isIPv6(host) ? config.ipv6_servers : config.ipv4_servers);
  const relays = [...catalog.values()].flatMap((entry) => {
    if (entry.origin === "static") return relaysOf(entry);
    return hasName(config.disabled_server_names, entry.name) ? [] : relaysOf(entry).filter(isWanted);
  });
  const elsewhere = relays.filter(({ host }) => host !== server.host);
  return elsewhere.length > 0 ? elsewhere : relays;
}

function relaysOf({ name, variants }: CatalogEntry): Relay[] {
  return variants.flatMap(({ route }) => (route.protocol === "dnscrypt-relay" ? [{ ...route.endpoint, name }] : []));
}
