/** Where queries can be sent: the default servers, and the other sets that the configuration names. */
import { isIP } from "node:net";
import { dirname, resolve } from "node:path";
import { domainFrom, readRules } from "../config/lines.ts";
import type { Problems } from "../config/problems.ts";
import type { Config } from "../config/schema.ts";
import { parseEndpoint } from "../wire/address.ts";
import { Labels } from "../wire/labels.ts";
import { NameMap } from "../wire/name-map.ts";
import { type Name, ROOT, sameName } from "../wire/name.ts";
import { DNS_PORT } from "../wire/ports.ts";
import { bootstrapTargets } from "./bootstrap.ts";
import { proxyOf } from "./catalog/proxy.ts";
import type { Servers } from "./catalog/servers.ts";
import { numberOfSet, type Role } from "./identity.ts";
import { plainServer, type Server } from "./server.ts";

/** Servers that stand in for one another, by name, or the file that lists them. */
export type ForwardingStep = string[] | { resolvConf: string };

/** Plain data, for the workers. */
export interface Routing {
  /** Every server that some set uses. */
  servers: Map<string, Server>;
  /** The set that a query goes to unless a stage chooses another. */
  defaultSet: number;
  /** Each set's steps, by the number that the cache key holds. */
  sets: Map<number, ForwardingStep[]>;
  /** The sets that answer for any name. */
  generalSets: Set<number>;
  /** Whether the sets' answers are validated. Their numbers then stand for the trust anchors too. */
  isValidated: boolean;
  /** `forwarding_rules`: a domain and its set. */
  forwarded: [Name, number][];
}

export function defaultNames({ sets, defaultSet }: Routing): string[] {
  return sets.get(defaultSet)?.flatMap((step) => (Array.isArray(step) ? step : [])) ?? [];
}

/** Builds the `Routing` while the configuration loads. */
export class Routes {
  readonly routing: Routing = {
    servers: new Map(),
    defaultSet: 0,
    sets: new Map(),
    generalSets: new Set(),
    isValidated: false,
    forwarded: [],
  };

  /** `trust` stands for the trust anchors, if answers are validated. */
  constructor(
    private readonly catalog: Servers,
    private readonly config: Config,
    private readonly problems: Problems,
    private readonly trust?: string,
  ) {
    this.routing.isValidated = trust !== undefined;
    this.routing.defaultSet = this.#add([this.#step(catalog.defaults)], "default");
    if (config.forwarding_rules !== undefined) this.#readForwarding(config.forwarding_rules);
  }

  /** The number of the set made of these items: addresses, server names and keywords. */
  setOf(items: string[], role: Role): number {
    const set = this.#setOf(items, role, dirname(this.problems.configFile));
    // Only a forwarding rule, which is for a network's own names, may go around the proxy.
    const isDirect = (step: ForwardingStep): boolean =>
      !Array.isArray(step) || step.some((name) => !Reflect.get(this.routing.servers.get(name)?.target ?? {}, "proxy"));
    if ((this.config.proxy ?? this.config.http_proxy) && this.routing.sets.get(set)?.some(isDirect)) {
      throw new Error("plain addresses would go around the proxy; put $PROXY: before them, or name a server");
    }
    return set;
  }

  #setOf(items: string[], role: Role, directory: string): number {
    if (items.length === 0) throw new Error("expected at least one server");
    const proxied = /^\$PROXY:/i.test(items[0]);
    const steps: ForwardingStep[] = [];
    const listed: string[] = [];
    for (const item of proxied ? [items[0].slice("$PROXY:".length), ...items.slice(1)] : items) {
      if (item.startsWith("$") && !proxied) {
        steps.push(this.#keyword(item, directory));
        continue;
      }
      if (listed.length === 0) steps.push(listed);
      listed.push(...this.#step([proxied ? this.#proxied(item) : this.#server(item)]));
    }
    return this.#add(steps, role);
  }

  #add(steps: ForwardingStep[], role: Role): number {
    const { servers, sets } = this.routing;
    const resolved = steps.map((step) =>
      Array.isArray(step) ? step.flatMap((name) => servers.get(name) ?? []) : step,
    );
    let set = numberOfSet(resolved, role, this.config, this.trust);
    // The same servers under other names need a set of their own, for metrics and logs. It takes the next number.
    while (sets.has(set) && !Bun.deepEquals(sets.get(set), steps)) set = (set + 2) | 0;
    sets.set(set, steps);
    if (role !== "forwarded") this.routing.generalSets.add(set);
    return set;
  }

  #readForwarding(file: string): void {
    const earlier = new NameMap<string>();
    readRules("forwarding_rules", file, this.problems, (rule, at) => {
      const [written, ...items] = rule
        .replace(/(\$PROXY:)\s+/i, "$1")
        .split(/[\s,]+/)
        .filter(Boolean);
      if (items.length === 0) throw new Error("expected a domain and its servers, such as 'lan 192.168.1.1'");
      const domain = domainFrom(written);
      const set = this.#setOf(items, sameName(domain, ROOT) ? "general" : "forwarded", dirname(file));
      // The first matching line wins. Dropping lines that can never win makes that the closest match too.
      const covering = earlier.closest(new Labels().read(domain));
      if (covering !== undefined) {
        this.problems.warnings.push(`${at}: never applies, since '${covering}' comes first; move it above that line`);
        return;
      }
      earlier.set(domain, written);
      this.routing.forwarded.push([domain, set]);
    });
  }

  #keyword(item: string, directory: string): ForwardingStep {
    const [, keyword, file] = /^([^:]*):?(.*)/.exec(item) ?? [];
    switch (keyword.toUpperCase()) {
      case "$BOOTSTRAP": {
        const resolvers = bootstrapTargets(this.config);
        if (resolvers.length === 0)
          this.problems.warn("bootstrap_resolvers", "is empty, so what is forwarded to $BOOTSTRAP fails; list some");
        return this.#step(resolvers.map(plainServer));
      }
      case "$RESOLVCONF":
        if (file === "") throw new Error("name the file, as in $RESOLVCONF:/etc/resolv.conf");
        return { resolvConf: resolve(directory, file) };
      case "$DHCP":
        throw new Error("$DHCP is not supported; use $RESOLVCONF: with the file that your DHCP client writes");
      default:
        throw new Error(`unknown keyword ${keyword}; there are $BOOTSTRAP, $RESOLVCONF:FILE and, first, $PROXY:`);
    }
  }

  #server(item: string): Server {
    const endpoint = parseEndpoint(item, DNS_PORT);
    if (endpoint !== undefined && isIP(endpoint.host)) return plainServer({ protocol: "udp", endpoint });
    const server = this.catalog.named(item);
    if (this.config.server_names.length === 0 && this.catalog.defaults.includes(server)) {
      this.problems.warn(
        "server_names",
        `is empty, so '${server.name}' also gets other queries; list the default servers`,
      );
    }
    return server;
  }

  #proxied(item: string): Server {
    const proxy = proxyOf(this.config);
    const endpoint = parseEndpoint(item, DNS_PORT);
    if (proxy === undefined) throw new Error("$PROXY: needs the proxy setting");
    if (endpoint === undefined || !isIP(endpoint.host))
      throw new Error(`$PROXY: takes IP addresses only, not '${item}'`);
    return plainServer({ protocol: "tcp", endpoint, proxy });
  }

  #step(servers: Server[]): string[] {
    for (const server of servers) this.routing.servers.set(server.name, server);
    return servers.map(({ name }) => name);
  }
}
