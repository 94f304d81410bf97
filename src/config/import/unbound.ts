/** An Unbound that forwards. Where its defaults differ from ours, they are written out. */
import { isIP } from "node:net";
import { type Endpoint, formatEndpoint, networkOf, parseNetwork } from "../../wire/address.ts";
import { leaveOutInUse, listenAddresses, plainDomain } from "./common.ts";
import { literal, literals, underDomain } from "./conditions.ts";
import { type TomlDraft, unlessEmpty } from "./draft.ts";
import { stampOf, StaticServers } from "./servers.ts";
import type { Setting } from "./setting.ts";
import { importLocalZones } from "./unbound-local.ts";
import { last } from "./unbound-syntax.ts";
import { certificateOf, pathOf, YEAR } from "./values.ts";

const ADDRESS = /^([^@#]+)(?:@(\d{1,5}))?(?:#(.+))?$/;
const SYSTEM_BUNDLE = /\/(ca-certificates\.crt|ca-bundle(\.trust)?\.(crt|pem)|tls-ca-bundle\.pem|cert\.pem)$/;
const RECURSES =
  "none has the name '.', so this Unbound resolves from the root, and resolver only forwards; " +
  "add a forward-zone for '.', or keep Unbound as the upstream";

const WITHOUT_EQUIVALENT = {
  "it concerns resolving from the root": `root-hints qname-minimisation qname-minimisation-strict harden-glue
    harden-referral-path target-fetch-policy`,
  "the cache is sized in entries, by cache_size": "msg-cache-size rrset-cache-size key-cache-size neg-cache-size",
  "it tunes Unbound's own workings": `msg-cache-slabs rrset-cache-slabs infra-cache-slabs key-cache-slabs so-rcvbuf
    so-sndbuf so-reuseport outgoing-range num-queries-per-thread infra-cache-numhosts`,
  "the service manager does this": "chroot directory pidfile do-daemonize",
  "see user_name": "username",
  "see log_level, log_file and use_syslog": "verbosity logfile use-syslog log-time-ascii",
  "to log queries, add [query_log]": "log-queries log-replies",
};

export function fromUnbound(root: Setting, draft: TomlDraft): void {
  const server = root.get("server");
  importListeners(server, draft);
  importAccess(server.get("access-control"), draft);
  importLocalZones(server, draft);
  importForwarding(root, draft);
  importCache(server, draft);
  importFilters(server, draft);
  importDnssec(root, draft);
  // Queries in class CHAOS are always refused.
  for (const key of ["hide-identity", "hide-version"]) server.get(key).skip();
  for (const key of ["do-ip4", "do-udp", "do-tcp"]) {
    if (!last(server, key).flag(true)) server.get(key).leaveOut("it cannot be switched off");
  }
  server.get("do-not-query-localhost").skip();
  leaveOutInUse(server, WITHOUT_EQUIVALENT);
  leaveOutInUse(root, {
    "see [admin]": "remote-control",
    "zones are not transferred; a zone file can be the file of a [[zone]]": "auth-zone",
    "add its file or URL to [lists]": "rpz",
    "views do not carry over; see [clients], and remoteip in a [[rule]]": "view",
  });
}

function importListeners(server: Setting, draft: TomlDraft): void {
  const port = last(server, "port").integer(53);
  const hasIPv6 = last(server, "do-ip6").flag(true);
  const written = [...server.get("interface").items(), ...server.get("ip-address").items()].flatMap((source) => {
    const [, host = "", own = port] = ADDRESS.exec(source.text()) ?? [];
    if (isIP(host)) return { host, port: Number(own) };
    source.leaveOut("write the interface's address in listen_addresses");
    return [];
  });
  const hosts = last(server, "interface-automatic").flag() ? ["0.0.0.0", "::"] : ["127.0.0.1", "::1"];
  const endpoints = (unlessEmpty(written) ?? hosts.map((host) => ({ host, port }))).filter(
    ({ host }) => hasIPv6 || isIP(host) === 4,
  );
  const cert = last(server, "tls-service-pem", "ssl-service-pem");
  const key = last(server, "tls-service-key", "ssl-service-key");
  const ports = {
    local_dot: last(server, "tls-port", "ssl-port").integer(853),
    local_doh: last(server, "https-port").integer(443),
  };
  const isPlain = (endpoint: Endpoint): boolean => !key.given || !Object.values(ports).includes(endpoint.port);
  const threads = last(server, "num-threads");
  draft.set("Serving", {
    listen_addresses: listenAddresses(endpoints.filter(isPlain)),
    workers: threads.given ? threads.clamp(threads.integer(), 1, 64) : undefined,
  });
  for (const [table, tablePort] of Object.entries(ports)) {
    const own = endpoints.filter((endpoint) => !isPlain(endpoint) && endpoint.port === tablePort);
    if (own.length === 0) continue;
    const path = table === "local_doh" ? last(server, "http-endpoint").text("/dns-query") : undefined;
    draft.table([table], { listen_addresses: listenAddresses(own), ...certificateOf(cert, key), path });
  }
}

/** The narrowest network decides, so a denial inside an allowed network becomes a rule. */
function importAccess(control: Setting, draft: TomlDraft): void {
  const actions = new Map([
    ["127.0.0.0/8", "allow"],
    ["::1", "allow"],
  ]);
  for (const entry of control.items()) {
    const [network, action = ""] = entry.word().split(/\s+/);
    if (!parseNetwork(network) || !/^(allow|deny|refuse)/.test(action)) {
      throw entry.error("expected a network, and allow, deny or refuse");
    }
    if (action.endsWith("_non_local")) entry.changed("these clients get no local names either");
    if (action === "allow_cookie") entry.changed("these clients are served without a cookie too");
    actions.set(network, action);
  }
  const allowed = [...actions.keys()].filter((network) => actions.get(network)?.startsWith("allow"));
  // Our ::/0 would cover IPv4 too.
  const served = allowed.flatMap((network) =>
    /:.*\/0$/.test(network) ? ["::1", "2000::/3", "fc00::/7", "fe80::/10"] : network,
  );
  draft.set("Serving", { allowed_clients: [...new Set(served)] });
  for (const [network, action] of actions) {
    if (allowed.includes(network)) continue;
    if (!allowed.some((wider) => covers(wider, network))) {
      if (action.startsWith("deny")) control.changed("clients outside allowed_clients get REFUSED instead of silence");
      continue;
    }
    const narrower = [...actions.keys()].filter((other) => other !== network && covers(network, other));
    const except = narrower.length > 0 ? ` and remoteip not in ${literals(narrower)}` : "";
    draft.append("rule", "Clients that are not served", {
      condition: `remoteip in ${literal(network)}${except}`,
      action: action.startsWith("deny") ? "silence" : "refuse",
    });
  }
}

function covers(wider: string, narrower: string): boolean {
  const [outer, inner] = [parseNetwork(wider), parseNetwork(narrower)];
  if (!outer || !inner || wider.includes(":") !== narrower.includes(":")) return false;
  return outer.bits <= inner.bits && Bun.deepEquals(networkOf(inner.address, outer.bits), outer);
}

function importForwarding(root: Setting, draft: TomlDraft): void {
  const servers = new StaticServers(draft);
  const zones = ["forward", "stub"].flatMap((kind) =>
    root
      .get(`${kind}-zone`)
      .items()
      .map((zone) => ({ kind, zone, domain: plainDomain(last(zone, "name").text()) })),
  );
  const everything = zones.find(({ kind, domain }) => kind === "forward" && domain === "");
  if (everything === undefined) throw root.get("forward-zone").error(RECURSES);
  for (const entry of zones.toSorted((a, b) => b.domain.length - a.domain.length)) {
    const { kind, zone, domain } = entry;
    if (domain === "" && entry !== everything) {
      zone.leaveOut("only the first forward-zone for '.' is used");
      continue;
    }
    const names = serversOf(kind, zone, root.get("server"), servers);
    if (entry === everything) servers.setDefault(zone, names);
    else servers.forward(zone, underDomain(domain), names);
    if (kind === "stub") zone.changed("its servers are asked as forwarders, so referrals are not followed");
    leaveOutInUse(zone, {
      "when these servers fail, no others are tried": `${kind}-first`,
      "add the domain to cache_exclude": `${kind}-no-cache`,
    });
  }
}

function serversOf(kind: string, zone: Setting, server: Setting, servers: StaticServers): string[] {
  const isOn = (key: string): boolean => [last(zone, `${kind}-${key}`).flag(), last(server, key).flag()].includes(true);
  const [tls, tcp] = [[isOn("tls-upstream"), isOn("ssl-upstream")].includes(true), isOn("tcp-upstream")];
  const bundle = last(server, "tls-cert-bundle", "ssl-cert-bundle");
  if (last(server, "tls-system-cert").flag() || SYSTEM_BUNDLE.test(bundle.text())) {
    (bundle.given ? bundle : server.get("tls-system-cert")).changed("the built-in roots are trusted; see ca_file");
  }
  return [...zone.get(`${kind}-addr`).items(), ...zone.get(`${kind}-host`).items()].flatMap((source) => {
    const [, written, digits = tls ? 853 : 53, tlsName] = ADDRESS.exec(source.text()) ?? [];
    if (written === undefined) throw source.error("expected an address, such as 192.0.2.1@853#dns.example");
    const endpoint = { host: plainDomain(written), port: Number(digits) };
    if (!tls) return servers.addPlain(source, tcp ? "tcp" : "udp", endpoint);
    const name = plainDomain(tlsName ?? written);
    const ca_file = bundle.given && !SYSTEM_BUNDLE.test(bundle.text()) ? pathOf(bundle) : undefined;
    if (isIP(endpoint.host) && name !== endpoint.host) {
      return servers.add("tls", name, {
        stamp: stampOf({ ...endpoint, scheme: "tls", path: "" }, written, name),
        ca_file,
      });
    }
    if (isIP(endpoint.host)) source.changed("its certificate must now be valid for this address; or add #name");
    else source.toDo("set bootstrap_resolvers to find this host, whose own name is the one verified");
    return servers.add("tls", endpoint.host, { url: `tls://${formatEndpoint(endpoint)}`, ca_file });
  });
}

function importCache(server: Setting, draft: TomlDraft): void {
  const seconds = (key: string, fallback: number): number => {
    const setting = last(server, key);
    return setting.clamp(setting.integer(fallback), 0, YEAR);
  };
  const [least, stale] = [seconds("cache-min-ttl", 0), seconds("serve-expired-ttl", 86_400) || YEAR];
  const mostNegative = seconds("cache-max-negative-ttl", 3600);
  const servesExpired = last(server, "serve-expired").flag();
  if (servesExpired)
    server.get("serve-expired").changed("an expired answer is served only when upstreams are slow or fail");
  draft.set("Cache, with times in seconds", {
    cache_min_ttl: least,
    cache_max_ttl: seconds("cache-max-ttl", 86_400),
    cache_neg_min_ttl: Math.min(seconds("cache-min-negative-ttl", least), mostNegative),
    cache_neg_max_ttl: mostNegative,
    cache_serve_stale: servesExpired ? stale : 0,
    cache_prefetch: last(server, "prefetch").flag() || undefined,
  });
}

function importFilters(server: Setting, draft: TomlDraft): void {
  const addresses = server.get("private-address");
  const guards = addresses.texts().length > 0;
  if (guards) addresses.changed("block_rebinding has its own list of private networks, and empties the whole answer");
  draft.set("Filters", {
    block_rebinding: guards || undefined,
    rebinding_exceptions: unlessEmpty(server.get("private-domain").texts().map(plainDomain)),
    block_special_use: last(server, "unblock-lan-zones").flag() ? false : undefined,
    block_firefox_canary: false,
    minimal_any: last(server, "deny-any").flag(),
  });
  const limit = last(server, "ip-ratelimit");
  if (limit.integer() > 0) draft.table(["rate_limit"], { qps: limit.integer() });
  if (modulesOf(server).includes("dns64")) {
    draft.table(["dns64"], { prefix: [last(server, "dns64-prefix").text("64:ff9b::/96")] });
  }
}

function modulesOf(server: Setting): string[] {
  const setting = last(server, "module-config");
  const modules = setting.word("validator iterator").split(/\s+/);
  for (const other of modules.filter((name) => !/^(validator|iterator|dns64)$/.test(name))) {
    setting.leaveOut(`the module ${other} has no equivalent`);
  }
  return modules;
}

function importDnssec(root: Setting, draft: TomlDraft): void {
  const server = root.get("server");
  const files = ["auto-trust-anchor-file", "trust-anchor-file", "trusted-keys-file"].flatMap((key) =>
    server.get(key).items(),
  );
  const anchors = server.get("trust-anchor").texts();
  const insecure = server.get("domain-insecure").texts().map(plainDomain);
  const permissive = last(server, "val-permissive-mode");
  const validates = modulesOf(server).includes("validator") && files.length + anchors.length > 0;
  for (const file of files) file.skip();
  if (!validates || insecure.includes("")) return;
  if (permissive.flag()) return permissive.leaveOut("validation is off, since it would refuse bogus answers");
  for (const file of files) {
    if (/root|\/trusted-key\.key$/.test(file.text()))
      file.changed("the built-in root keys are used, and zones signed with SHA-1 count as unsigned; see allow_sha1");
    else file.leaveOut("the built-in root keys are used; put any others in dnssec.trust_anchor_file");
  }
  if (anchors.length > 0)
    server.get("trust-anchor").changed("the built-in root keys stay, unless one of these is for the root");
  if (!last(server, "harden-dnssec-stripped").flag(true)) {
    server.get("harden-dnssec-stripped").leaveOut("an answer without its signatures is always bogus");
  }
  for (const zone of [...root.get("forward-zone").items(), ...root.get("stub-zone").items()]) {
    const domain = plainDomain(last(zone, "name").text());
    if (domain !== "" && !insecure.includes(domain)) zone.changed("its answers are no longer validated");
  }
  draft.table(["dnssec"], {
    validate: true,
    trust_anchors: unlessEmpty(anchors),
    insecure: unlessEmpty(insecure),
    aggressive_nsec: last(server, "aggressive-nsec").flag(true) ? undefined : false,
  });
}
