/** AdGuard Home's upstream lines: `ADDRESS`, or `[/DOMAIN/…/]ADDRESS…` for some domains. */
import { isIP } from "node:net";
import { resolve } from "node:path";
import { formatEndpoint, parseEndpoint, parseNetwork } from "../../wire/address.ts";
import { readText } from "../problems.ts";
import { leaveOutInUse, plainDomain, reverseZones } from "./common.ts";
import { hostIs, SINGLE_LABEL, underDomains } from "./conditions.ts";
import { type TomlDraft, unlessEmpty } from "./draft.ts";
import { SERVERS_HEADING, StaticServers } from "./servers.ts";
import { Setting } from "./setting.ts";
import { milliseconds } from "./values.ts";

const FOR_DOMAINS = /^\[\/(.*)\/\](.*)$/;
const DEFAULT_SERVERS = "#";
const PRIVATE_NETWORKS = ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fd00::/8"];

export class AdGuardUpstreams {
  readonly #servers: StaticServers;
  #needsBootstrap = false;

  constructor(
    private readonly dns: Setting,
    private readonly draft: TomlDraft,
  ) {
    this.#servers = new StaticServers(draft);
  }

  /** `folder` is where a relative `upstream_dns_file` is found. */
  importDefault(folder: string): void {
    const source = this.#linesIn(folder);
    const everyone = this.#general(source);
    this.#servers.setDefault(source, everyone);
    this.#importDomains(source, everyone);
    this.#importReverse();
    const [mode, timeout] = [this.dns.get("upstream_mode"), this.dns.get("upstream_timeout")];
    const [all, fastest] = [this.dns.get("all_servers").flag(), this.dns.get("fastest_addr").flag()];
    const word = mode.word(fastest ? "fastest_addr" : all ? "parallel" : "load_balance");
    if (word === "fastest_addr") mode.changed("the first answer wins; the addresses in it are not probed");
    this.draft.set(SERVERS_HEADING, {
      lb_strategy: word === "load_balance" ? undefined : "race",
      timeout: timeout.clamp(milliseconds(timeout, "10s"), 10, 60_000),
      http3: this.dns.get("use_http3_upstreams").flag() || undefined,
    });
    this.dns.get("fastest_timeout").skip();
    leaveOutInUse(this.dns, { "there are no servers of last resort; add them to server_names": "fallback_dns" });
  }

  /** A client's own servers. */
  forClient(source: Setting): string[] | undefined {
    for (const line of linesOf(source).filter((item) => FOR_DOMAINS.test(item.text().trim()))) {
      line.leaveOut("to forward a domain for one group, write a [[rule]] that tests group");
    }
    return unlessEmpty(this.#general(source));
  }

  /** Call it last, when it is known whether any server has only a host name. */
  importBootstrap(): void {
    const bootstrap = this.dns.get("bootstrap_dns");
    if (!this.#needsBootstrap) return bootstrap.skip();
    const resolvers = linesOf(bootstrap).flatMap((line) => {
      const endpoint = parseEndpoint(line.word().replace(/^(udp|tcp):\/\//, ""), 53);
      if (endpoint !== undefined && isIP(endpoint.host)) return formatEndpoint(endpoint);
      line.leaveOut("bootstrap_resolvers takes only the addresses of plain DNS servers");
      return [];
    });
    if (resolvers.length === 0) bootstrap.toDo("set bootstrap_resolvers, to find the upstreams that have host names");
    this.draft.set(SERVERS_HEADING, { bootstrap_resolvers: unlessEmpty(resolvers) });
  }

  #linesIn(folder: string): Setting {
    const [inline, file] = [this.dns.get("upstream_dns"), this.dns.get("upstream_dns_file")];
    if (!file.given) return inline;
    inline.skip();
    file.changed("its lines were copied, and the file is no longer read");
    return new Setting(readText(resolve(folder, file.text())).split("\n"), file.notes, file.key);
  }

  #general(source: Setting): string[] {
    const lines = linesOf(source).filter((line) => !FOR_DOMAINS.test(line.text().trim()));
    return [...new Set(lines.flatMap((line) => this.#namesOf(line.text(), line)))];
  }

  #importDomains(source: Setting, everyone: string[]): void {
    const routes = new Map<string, string[]>();
    for (const line of linesOf(source)) {
      const [, domains, addresses] = FOR_DOMAINS.exec(line.text().trim()) ?? [];
      if (domains === undefined) continue;
      const names = addresses.trim() === DEFAULT_SERVERS ? everyone : this.#namesOf(addresses, line);
      for (const domain of domains.split("/").map(plainDomain)) routes.getOrInsert(domain, []).push(...names);
    }
    // The first rule that matches wins, where in AdGuard Home the closest domain does.
    const closestFirst = [...routes].toSorted(([a], [b]) => depthOf(b) - depthOf(a));
    const alike = Map.groupBy(closestFirst, ([domain, names]) =>
      domain.startsWith("*.") ? domain : `${depthOf(domain)} ${names.join(" ")}`,
    );
    for (const group of alike.values()) {
      this.#servers.forward(source, conditionFor(group.map(([domain]) => domain)), group[0][1]);
    }
  }

  #importReverse(): void {
    const [use, servers] = [this.dns.get("use_private_ptr_resolvers"), this.dns.get("local_ptr_upstreams")];
    const networks = this.dns.get("private_networks");
    if (!use.flag()) return servers.skip();
    if (linesOf(servers).length === 0) {
      return use.leaveOut("the system's resolver is not asked; forward the private reverse zones to your router");
    }
    const zones = (unlessEmpty(networks.texts()) ?? PRIVATE_NETWORKS).flatMap((text) => {
      const network = parseNetwork(text);
      if (network === undefined) throw networks.error(`'${text}' is not a network`);
      return reverseZones(network);
    });
    const general = this.#general(servers);
    this.#importDomains(servers, general);
    if (general.length > 0) this.#servers.forward(servers, underDomains(zones), general);
  }

  #namesOf(addresses: string, source: Setting): string[] {
    return addresses
      .trim()
      .replace(/\s#.*/, "")
      .split(/\s+/)
      .flatMap((address) => {
        const [, scheme = "udp", authority = "", path = ""] = /^(?:(\w+):\/\/)?([^/]*)(.*)$/.exec(address) ?? [];
        const endpoint = parseEndpoint(authority, 53);
        if (scheme === "udp" || scheme === "tcp") return this.#servers.addPlain(source, scheme, endpoint);
        // A stamp may or may not hold an address.
        this.#needsBootstrap ||= !isIP(endpoint?.host ?? "");
        if (scheme === "sdns") return this.#servers.add("stamp", "", { stamp: address });
        const needsPath = /^(https|h3)$/.test(scheme) && path === "";
        return this.#servers.add(scheme, endpoint?.host ?? "", { url: needsPath ? `${address}/` : address });
      });
  }
}

function linesOf(source: Setting): Setting[] {
  return source.items().filter((line) => !/^(#|$)/.test(line.word()));
}

/** A wildcard lies between its domain and that domain's subdomains. */
function depthOf(domain: string): number {
  return domain === "" ? 0 : domain.split(".").length - (domain.startsWith("*.") ? 0.5 : 0);
}

function conditionFor(domains: string[]): string {
  const [first] = domains;
  if (first === "") return SINGLE_LABEL;
  return first.startsWith("*.") ? hostIs(first) : underDomains(domains);
}
