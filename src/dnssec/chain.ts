/** The chain of trust. A forwarder sees no referrals, so it asks for DS records label by label, from the anchor down. */
import { labelCount, parentOf } from "../wire/ancestry.ts";
import type { Name } from "../wire/name.ts";
import { MAX_TTL } from "../wire/records.ts";
import { RecordType } from "../wire/types.ts";
import type { Anchor } from "./anchors.ts";
import { cutWith, type Delegation, readDelegation, readZoneKeys } from "./delegation.ts";
import { Bogus, OverBudget, UnprovenCut } from "./failures.ts";
import type { LinkWithTtl, TrustLink, LinkStore, Trust } from "./link.ts";
import type { SentQuery, Validation } from "./validation.ts";

/** A zone with TTLs of zero must not have its keys fetched for every query. */
const MIN_LINK_SECONDS = 5;
const MAX_LINK_SECONDS = 86_400;
/** RFC 4035 §4.7. */
const BOGUS_SECONDS = 60;
/** Records for names of up to this many labels are fetched before the parent zone has been validated. */
const EARLY_LABELS_IF_SIGNED = 4;
const EARLY_LABELS_IF_UNSIGNED = 2;

/** The state of one walk from a trust anchor down to a name. */
export interface ChainWalk {
  validation: Validation;
  anchor: Anchor;
  /** The zone that claims to have signed the data, if any does. It tells which links are worth fetching at once. */
  signer: Name | undefined;
}

/** A link is checked against the one above it and nothing else, so none can wait for itself. */
export class TrustChain {
  readonly #pending = new Map<string, { trust: Promise<Trust>; owner: Validation }>();

  constructor(private readonly store: LinkStore) {}

  /** The trust in the zone that holds a name. The name is in lower case, and at or below the anchor. */
  trustAt(name: Name, walk: ChainWalk): Trust | Promise<Trust> {
    const { validation, anchor } = walk;
    const known = this.store.get(name, validation);
    if (known !== undefined && known.kind !== "no cut") return known;
    const above = name.length === anchor.name.length ? undefined : this.trustAt(parentOf(name), walk);
    if (above !== undefined && (known !== undefined || !(above instanceof Promise || above.kind === "secure")))
      return above;

    const id = `${validation.upstreamSet} ${validation.ignoresDates} ${name.toHex()}`;
    const shared = this.#pending.get(id);
    if (shared === undefined) {
      const own = this.#fetch(name, above, walk).finally(() => this.#pending.delete(id));
      this.#pending.set(id, { trust: own, owner: validation });
      return own;
    }
    // If the other query runs out of budget or time, this one tries again with its own.
    return Promise.all([shared.trust, above]).then(
      ([trust]) => trust,
      (error: unknown) =>
        shared.owner.isExhausted && !validation.isExhausted ? this.trustAt(name, walk) : Promise.reject(error),
    );
  }

  /** `above` is absent at the anchor. */
  async #fetch(name: Name, above: Trust | Promise<Trust> | undefined, walk: ChainWalk): Promise<Trust> {
    const { validation, anchor, signer } = walk;
    const labels = labelCount(name);
    const isLikelyZone =
      signer === undefined ? labels <= 1 : labels <= EARLY_LABELS_IF_SIGNED || name.length === signer.length;
    const asksEarly = above !== undefined && (isLikelyZone || labels <= EARLY_LABELS_IF_UNSIGNED);
    const ds = asksEarly ? validation.askAbout(name, RecordType.DS) : undefined;
    const keys = isLikelyZone ? validation.askAbout(name, RecordType.DNSKEY) : undefined;

    const parent = await above;
    if (parent !== undefined && parent.kind !== "secure") return parent;
    const link = await this.#remember(name, validation, async () => {
      const cut =
        parent === undefined
          ? { link: cutWith(anchor.signers, name, validation.allowSha1), ttl: MAX_TTL }
          : await validation.checkReply(ds ?? validation.askAbout(name, RecordType.DS), (reply) =>
              validation.paced(() => readDelegation(reply, name, parent, validation)),
            );
      return withKeys(name, cut, keys, validation);
    });
    // Only a parent can say that there is no cut.
    return link.kind === "no cut" ? (parent ?? { kind: "insecure" }) : link;
  }

  async #remember(name: Name, validation: Validation, find: () => Promise<LinkWithTtl>): Promise<TrustLink> {
    const { link, ttl } = await find().catch((error: unknown): LinkWithTtl => {
      if (!(error instanceof Bogus) || error instanceof OverBudget) throw error;
      if (error instanceof UnprovenCut) return { link: { kind: "no cut" }, ttl: BOGUS_SECONDS };
      return { link: { kind: "bogus", reason: error.reason }, ttl: BOGUS_SECONDS };
    });
    validation.watcher?.linked(name, link);
    const most = validation.ignoresDates ? MIN_LINK_SECONDS : MAX_LINK_SECONDS;
    this.store.put(name, validation, link, Math.max(MIN_LINK_SECONDS, Math.min(most, ttl)));
    return link;
  }
}

async function withKeys(
  name: Name,
  { link: cut, ttl }: LinkWithTtl<Delegation>,
  keys: SentQuery | undefined,
  validation: Validation,
): Promise<LinkWithTtl> {
  if (cut.kind !== "signed cut") return { link: cut, ttl };
  const zone = await validation.checkReply(keys ?? validation.askAbout(name, RecordType.DNSKEY), (reply) =>
    validation.paced(() => readZoneKeys(reply, name, cut, validation)),
  );
  return { link: zone.link, ttl: Math.min(ttl, zone.ttl) };
}
