/** A link in the chain of trust: what is known about one name between a trust anchor and the data. */
import type { ExtendedError } from "../wire/edns.ts";
import type { Name } from "../wire/name.ts";
import type { TrustedKeys } from "./signatures.ts";

export interface SecureZone extends TrustedKeys {
  kind: "secure";
}

/** It is provably unsigned, and so is all below it. `reason` is given if it is signed in a way that we cannot check. */
export interface InsecureZone {
  kind: "insecure";
  reason?: ExtendedError;
}

export interface BogusZone {
  kind: "bogus";
  reason: ExtendedError;
}

/** The name is in the same zone as its parent. */
export interface NoCut {
  kind: "no cut";
}

export type Trust = SecureZone | InsecureZone | BogusZone;
export type TrustLink = Trust | NoCut;

export interface LinkWithTtl<Kind = TrustLink> {
  link: Kind;
  ttl: number;
}

/** Links are kept apart by the servers that gave them, and by whether the dates in their signatures were checked. */
export interface LinkScope {
  readonly upstreamSet: number;
  readonly ignoresDates: boolean;
}

export interface LinkStore {
  get(name: Name, scope: LinkScope): TrustLink | undefined;
  put(name: Name, scope: LinkScope, link: TrustLink, seconds: number): void;
}
