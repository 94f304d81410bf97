/** What goes into the list compiler, and what comes out. */
import type { Address, Network } from "../../wire/address.ts";
import type { Labels } from "../../wire/labels.ts";

export type Action = "block" | "allow";

export interface ListSpec {
  name: string;
  action: Action;
  files: string[];
  /** Lines written in the configuration itself. */
  rules: string[];
  /** Whether a bare name stands for itself alone, and not for its subdomains too. */
  exact: boolean;
}

/** Where a line is. The `file` of an inline rule is `INLINE`, and its `line` is its place among those rules. */
export interface Place {
  file: string;
  line: number;
  text: string;
}

export const INLINE = "inline rules";

export interface ListReport {
  name: string;
  loaded: number;
  skipped: number;
  /** The first of the skipped lines. */
  skips: (Place & { reason: string })[];
  /** Files that could not be read. */
  errors: string[];
}

/** What a rule does, and when. Most rules of a list share one. */
export interface Effect {
  list: string;
  action: Action;
  important: boolean;
  /** `$badfilter`: it switches off the rule that is otherwise the same. */
  cancels: boolean;
  /** For names in the table: whether subdomains are covered. */
  subdomains: boolean;
  schedule?: string;
  /** If there are any, the only query types that it applies to. */
  types: number[];
  exceptTypes: number[];
  exceptDomains: string[];
}

/** A rule that must be tried against the text of a name: any one of some globs, or a regex. */
export type Expression =
  { kind: "globs"; text: string; globs: string[] } | { kind: "regex"; text: string; source: string };

/** What a rule is about. `text` is its canonical spelling. */
export type Target = { kind: "name"; text: string } | { kind: "network"; text: string; network: Network } | Expression;

export interface Rule {
  target: Target;
  effect: Effect;
}

export interface SharedTable {
  entries: SharedArrayBuffer;
  blocks: SharedArrayBuffer;
  filter: SharedArrayBuffer;
}

/** It can be posted to a worker: the bulk is shared, not copied. */
export interface CompiledLists {
  reports: ListReport[];
  effects: Effect[];
  names: SharedTable;
  networks: SharedTable;
  prefixLengths: number[];
  expressions: { expression: Expression; effects: number[] }[];
  /** The effects that some network has. */
  networkEffects: number[];
  /** Of all that they were compiled from, if the same would give the same lists again. */
  fingerprint?: string;
}

/** The rule that decides a query. It is valid until the next lookup. */
export interface Match {
  readonly action: Action;
  readonly list: string;
  readonly effect: Effect;
  /** Short text for logs, like `*.ads.example`. */
  rule(): string;
}

/** The rules that are in force for one group of clients. */
export interface Selection {
  readonly hasAddresses: boolean;
  matchName(labels: Labels, type: number): Match | undefined;
  matchAddress(address: Address): Match | undefined;
}
