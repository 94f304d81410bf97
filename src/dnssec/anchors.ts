/** Trust anchors. */
import { parentOf } from "../wire/ancestry.ts";
import type { DelegationSigner, DnsKey } from "../wire/dnssec.ts";
import { Labels } from "../wire/labels.ts";
import { NameMap } from "../wire/name-map.ts";
import { type Name, ROOT, sameName } from "../wire/name.ts";
import { digestOf, DigestType } from "./algorithms.ts";

/** Plain data. One without signers is a negative anchor: nothing at or below it is validated (RFC 7646). */
export interface Anchor {
  /** In lower case. */
  name: Name;
  signers: DelegationSigner[];
}

const RSA_SHA256 = 8;

function rootKey(keyTag: number, digest: string): DelegationSigner {
  return { keyTag, algorithm: RSA_SHA256, digestType: DigestType.Sha256, digest: Uint8Array.fromHex(digest) };
}

/** KSK-2017 and KSK-2024, as IANA publishes them. Either is enough. */
export const ROOT_ANCHOR: Anchor = {
  name: ROOT,
  signers: [
    rootKey(20_326, "E06D44B80B8F1D39A95C0B0D7C65D08458E880409BBC683457104237C7F8EC8D"),
    rootKey(38_696, "683D2D0ACB8C9B712A1948B27F741219298D0A450D612C483AF444A4C0FB2B16"),
  ],
};

export function signerOf(zone: Name, key: DnsKey, digestType: DigestType = DigestType.Sha256): DelegationSigner {
  return { keyTag: key.tag, algorithm: key.algorithm, digestType, digest: digestOf(zone, key, digestType) };
}

/** Equal only for two resolvers that accept the same signatures. */
export function fingerprintOf(anchors: Anchor[], allowSha1: boolean): string {
  const all = new Anchors(anchors);
  // An anchor has no effect if a later one replaces it, or if it is negative and nothing above it is validated.
  const inForce = new Map(anchors.map((anchor) => [anchor.name.toHex(), anchor]))
    .values()
    .filter(({ name, signers }) => signers.length > 0 || (!sameName(name, ROOT) && all.above(parentOf(name))));
  const lines = Array.from(inForce, ({ name, signers }) =>
    [name.toHex(), ...signers.map(({ digest }) => digest.toHex()).toSorted()].join(),
  );
  return JSON.stringify([lines.toSorted(), allowSha1]);
}

const labels = new Labels();

export class Anchors {
  readonly #byName: NameMap<Anchor>;

  /** Of two for the same name, the later counts. */
  constructor(anchors: Anchor[]) {
    this.#byName = new NameMap(anchors.map((anchor) => [anchor.name, anchor]));
  }

  /** The anchor from which a name is validated, if it is. */
  above(name: Name): Anchor | undefined {
    const anchor = this.#byName.closest(labels.read(name));
    return anchor !== undefined && anchor.signers.length > 0 ? anchor : undefined;
  }
}
