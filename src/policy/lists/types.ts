/** What goes into the list compiler, and what comes out. */
import type { Address, Network } from "../../wire/address.ts";
import type { Labels } from "../../wire/labels.ts";

export type ListAction = "block" | "allow";

export interface ListSpec {
  name: string;
  action: ListAction;
  files: string[];
  /** Lines written in the configuration itself. */
  rules: string[];
  /** Whether a bare name stands for itself alone, and not for its subdomains too. */
  exact: boolean;
}

/** Where a line is. The `file` of an inline rule is `INLINE`, and its `line` is its place among those rules. */
export interface ListLine {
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
  skips: (ListLine & { reason: string })[];
  /** Files that could not be read. */
  errors: string[];
}

/** What a rule does, and when. Most rules of a list share one. */
export interface Effect {
  list: string;
  action: ListAction;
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
  /** With `subdomains`: the name itself is not covered. */
  belowOnly?: true;
  /** Of the rules in a list that have this, only the one with the longest name or prefix counts, as in a zone. */
  closest?: true;
  clients?: Clients;
  /** `$dnsrewrite`. One that allows is only an exception: to the rewrites with its reply, or without one to all. */
  rewrites?: true;
  /** What the client gets in place of `blocked_query_response`. */
  reply?: RuleReply;
  /** Whether its whole list allows. Such a rule exempts a name from rewrites too. */
  inAllowList?: true;
}

export type RuleReply =
  | { kind: "code"; rcode: number }
  | { kind: "record"; type: number; data: number[] }
  | { kind: "alias"; target: string }
  | { kind: "drop" };

/** `$client`: networks, and names in lower case. An empty `only` means everyone. */
export interface Clients {
  only: string[];
  except: string[];
}

/** Who asks, for `$client`. A `Query` is one. */
export interface ListClient {
  readonly client: Address;
  readonly clientId: string | undefined;
}

/** A rule that must be tried against the text of a name: any one of some globs, or a regex. */
export type Expression =
  { kind: "globs"; text: string; globs: string[] } | { kind: "regex"; text: string; source: string };

/** What a rule is about. `text` is its canonical spelling. */
export type RuleTarget =
  { kind: "name"; text: string } | { kind: "network"; text: string; network: Network } | Expression;

export interface ListRule {
  target: RuleTarget;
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
  readonly action: ListAction;
  readonly list: string;
  readonly effect: Effect;
  /** The replies of this rule and of those that add to it. With none, a block gets the usual one. */
  readonly replies: readonly RuleReply[];
  /** Short text for logs, like `*.ads.example`. */
  rule(): string;
}

/** The rules that are in force for one group of clients. */
export interface ActiveRules {
  readonly hasAddresses: boolean;
  /** For the name that a client asked, which alone can be rewritten. */
  matchQuestion(labels: Labels, type: number, client?: ListClient): Match | undefined;
  matchName(labels: Labels, type: number, client?: ListClient): Match | undefined;
  matchAddress(address: Address, client?: ListClient): Match | undefined;
  /** Rises whenever a lookup meets a rule with `$client`. Its outcome may then differ for another client. */
  clientTests(): number;
}
