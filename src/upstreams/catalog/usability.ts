/** Whether an entry can be used, and as what server. */
import type { Problems } from "../../config/problems.ts";
import type { Config } from "../../config/schema.ts";
import type { Server, Target } from "../server.ts";
import type { Catalog } from "./catalog.ts";
import { loadCredentials } from "./credentials.ts";
import type { CatalogEntry, Variant } from "./entry.ts";
import { exclusionOf } from "./filters.ts";
import { loadProxies } from "./proxy.ts";
import { applyRoutes } from "./relays.ts";
import { NO_CLAIMS } from "./stamp.ts";
import { addressOf } from "./route.ts";
import { hasName, type TargetOptions, targetOf } from "./target.ts";
import { loadTuning } from "./tuning.ts";

/** `excluded` is by a filter or by its kind, `refused` by its transport, and `unrouted` for want of a relay. */
export type Usability =
  | { kind: "usable"; server: Server }
  | { kind: "excluded" | "refused" | "unrouted"; reason: string }
  | { kind: "unlocatable"; host: string };

/** An entry becomes one server, by its first usable stamp. An entry that is already in error gives `undefined`. */
export class UsabilityCheck {
  readonly #options: TargetOptions;
  readonly #known = new Map<Variant, Usability>();

  constructor(
    private readonly catalog: Catalog,
    private readonly config: Config,
    private readonly problems: Problems,
  ) {
    this.#options = {
      proxies: loadProxies(config, problems),
      credentials: loadCredentials(catalog, config, problems),
      tuning: loadTuning(config, problems),
    };
  }

  filtered(entry: CatalogEntry): Usability | undefined {
    if (entry.origin === "static") return this.unfiltered(entry);
    if (hasName(this.config.disabled_server_names, entry.name)) {
      return { kind: "excluded", reason: "it is in disabled_server_names" };
    }
    return this.#firstUsable(entry, (variant) => exclusionOf(variant, this.config));
  }

  unfiltered(entry: CatalogEntry): Usability | undefined {
    return this.#firstUsable(entry, () => undefined);
  }

  #firstUsable(entry: CatalogEntry, exclusion: (variant: Variant) => string | undefined): Usability | undefined {
    let first: Usability | undefined;
    for (const variant of entry.variants) {
      const reason = exclusion(variant);
      const usability: Usability =
        reason === undefined
          ? this.#known.getOrInsertComputed(variant, () => this.#check(variant, entry))
          : { kind: "excluded", reason };
      if (usability.kind === "usable") return usability;
      first ??= usability;
    }
    return first;
  }

  #check({ route, claims }: Variant, entry: CatalogEntry): Usability {
    const target = targetOf(route, entry, this.config, this.#options);
    if ("unsupported" in target) return { kind: "excluded", reason: target.unsupported };
    if ("refused" in target) return { kind: "refused", reason: target.refused };
    if (addressOf(route) === undefined && !this.#canLookUp(target))
      return { kind: "unlocatable", host: route.endpoint.host };
    const direct = {
      name: entry.name,
      validates: claims.dnssec,
      filters: claims !== NO_CLAIMS && !claims.noFilter,
      target,
    };
    const server = applyRoutes(direct, this.catalog, this.config, this.problems);
    return "unusable" in server ? { kind: "unrouted", reason: server.unusable } : { kind: "usable", server };
  }

  #canLookUp(target: Target): boolean {
    const { bootstrap_resolvers, fallback_resolvers, ignore_system_dns } = this.config;
    if ("proxy" in target && target.proxy !== undefined) return true;
    return bootstrap_resolvers.length > 0 || fallback_resolvers.length > 0 || !ignore_system_dns;
  }
}
