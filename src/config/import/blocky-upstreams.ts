/** Blocky's upstream addresses as `[static]` entries. */
import { isIP } from "node:net";
import { type Endpoint, formatEndpoint, parseEndpoint } from "../../wire/address.ts";
import { type TomlDraft, type TomlValues, unlessEmpty } from "./draft.ts";
import { stampOf } from "./servers.ts";
import type { Setting } from "./setting.ts";
import { milliseconds } from "./values.ts";

interface Upstream extends Endpoint {
  scheme: keyof typeof PORTS;
  path: string;
  /** The name to send and verify, if it is not the host. */
  tlsName: string | undefined;
}

const PORTS = { udp: 53, tls: 853, quic: 853, https: 443 };
const SCHEMES: Record<string, Upstream["scheme"]> = {
  "tcp+udp": "udp",
  "tcp-tls": "tls",
  quic: "quic",
  https: "https",
};
const ADDRESS = /^(?:(tcp\+udp|tcp-tls|https|quic):(?:\/\/)?)?([^/#]+)(\/[^#]*)?(?:#(.+))?$/i;
const ATTEMPTS = 3;
const HEADING = "Upstreams. The timeout is in milliseconds, for all attempts together";

export class BlockyUpstreams {
  readonly #names = new Map<string, string>();
  #needsBootstrap = false;

  constructor(
    private readonly root: Setting,
    private readonly draft: TomlDraft,
  ) {}

  /** Sets the default servers, and returns the others by the clients that they are for. */
  importGroups(): Map<Setting, string[]> {
    const groups = this.root.get("upstreams.groups", "upstream");
    const everyone = groups.get("default");
    if (!everyone.given) throw everyone.error("is missing; expected Blocky's YAML, or KittenDNS's config.toml");
    const strategy = this.root.get("upstreams.strategy");
    const choice = strategy.choice({ parallel_best: "race", strict: "ordered", random: "random" }, "parallel_best");
    const timeout = this.root.get("upstreams.timeout", "upstreamTimeout");
    this.draft.set(HEADING, {
      server_names: this.#required(everyone),
      lb_strategy: choice,
      lb_race_size: choice === "race" ? 2 : undefined,
      timeout: timeout.clamp(ATTEMPTS * milliseconds(timeout, "2s"), 10, 60_000),
    });
    if (choice === "race") strategy.changed("the two fastest servers race, instead of two drawn at random");
    if (timeout.given)
      timeout.changed(`tripled, since it covers the whole query and Blocky makes ${ATTEMPTS} attempts`);
    const others = groups.entries().filter((group) => group !== everyone);
    return new Map(others.map((group) => [group, this.#required(group)]));
  }

  /** The `[static]` names for a list of addresses. */
  namesOf(setting: Setting): string[] {
    return [...new Set(setting.commaList().flatMap((address) => this.#nameOf(address, setting) ?? []))];
  }

  /** Call it last, when it is known whether any server has only a host name. */
  importBootstrap(): void {
    const bootstrap = this.root.get("bootstrapDns");
    const resolvers = bootstrap.items().flatMap((entry) => {
      const upstream = parseUpstream((entry.isTable ? entry.get("upstream") : entry).text());
      if (upstream?.scheme === "udp" && isIP(upstream.host)) return formatEndpoint(upstream);
      // Lists find their hosts through the upstreams, so this is needed only for an upstream with no address.
      if (this.#needsBootstrap)
        entry.leaveOut("an encrypted server cannot find other upstreams; write those as IP#name");
      else entry.skip();
      return [];
    });
    const usesSystem = this.#needsBootstrap && bootstrap.items().length === 0;
    this.draft.set(HEADING, {
      bootstrap_resolvers: unlessEmpty(resolvers),
      ignore_system_dns: usesSystem ? false : undefined,
    });
    if (usesSystem)
      bootstrap.changed("as in Blocky, the system's resolver finds upstreams, so it must not be this one");
  }

  /** Without servers of their own, a group's queries would go to servers that were not chosen for them. */
  #required(group: Setting): string[] {
    const names = this.namesOf(group);
    if (names.length === 0) throw group.error("has no usable upstream");
    return names;
  }

  #nameOf(address: string, setting: Setting): string | undefined {
    const known = this.#names.get(address);
    if (known !== undefined) return known;
    const upstream = parseUpstream(address);
    const entry = address.startsWith("sdns://") ? { stamp: address } : upstream && this.#entryOf(upstream);
    if (entry === undefined) {
      setting.leaveOut(`'${address}' is not an address that can be dialled and verified`);
      return undefined;
    }
    const name = this.draft.name(upstream?.scheme ?? "stamp", upstream?.tlsName ?? upstream?.host ?? "");
    this.draft.table(["static", name], entry);
    this.#names.set(address, name);
    // A stamp may or may not hold an address.
    this.#needsBootstrap ||= upstream === undefined;
    return name;
  }

  #entryOf(upstream: Upstream): TomlValues | undefined {
    const { scheme, host, port, path, tlsName } = upstream;
    const ip = isIP(host) ? host : this.#bootstrapAddress(host);
    if (scheme === "udp") {
      this.#needsBootstrap ||= ip === undefined;
      return { url: `udp://${formatEndpoint({ host: ip ?? host, port })}` };
    }
    const name = tlsName ?? host;
    if (ip !== undefined && ip !== name) return { stamp: stampOf(upstream, ip, name) };
    if (name !== host) return undefined;
    this.#needsBootstrap ||= ip === undefined;
    return { url: `${scheme}://${formatEndpoint(upstream).replace(new RegExp(`:${PORTS[scheme]}$`), "")}${path}` };
  }

  #bootstrapAddress(host: string): string | undefined {
    const entries = this.root.get("bootstrapDns").items();
    const entry = entries.find((each) => each.isTable && parseUpstream(each.get("upstream").text())?.host === host);
    return entry?.get("ips").texts()[0];
  }
}

function parseUpstream(address: string): Upstream | undefined {
  const [, written = "tcp+udp", authority = "", path = "", tlsName] = ADDRESS.exec(address.trim()) ?? [];
  const scheme = SCHEMES[written.toLowerCase()];
  const endpoint = parseEndpoint(authority, PORTS[scheme]);
  return endpoint && { ...endpoint, scheme, path: scheme === "https" ? path || "/" : "", tlsName };
}
