/** What a plugin may export: `pre`, `post` or both, and `setup`. Copy this file next to yours. */
export interface Plugin {
  setup?: Setup;
  pre?: Pre;
  post?: Post;
}

/** Runs before any hook, and again on a reload if a `monitor` file has changed. Throw to refuse the configuration. */
export type Setup = (args: readonly string[]) => void | Promise<void>;

/** Runs before the name is resolved. Return nothing to let the query go on. */
export type Pre = (query: Query) => Outcome<Answer | Deny | Redirect>;

/** Runs on the way back, for cache hits too. Return nothing to leave the reply as it is. */
export type Post = (query: Query, reply: Reply) => Outcome<Verdict>;

export type Outcome<Kind> = Kind | undefined | void | Promise<Kind | undefined | void>;
export type Verdict = Answer | Deny | Redirect | Edit;

export interface Query {
  /** In lower case, without the final dot: `www.example.com`. */
  readonly name: string;
  /** `A`, `TXT` and so on, or `TYPE65280` for one without a name. */
  readonly type: string;
  /** The client's IP address. */
  readonly client: string;
  /** The client's group, or `default`. */
  readonly group: string;
  /** How the query arrived, such as `udp` or `tcp`. */
  readonly protocol: string;
}

export interface Reply {
  /** `NOERROR`, `NXDOMAIN`, `SERVFAIL` and so on. */
  readonly rcode: string;
  readonly source: "local" | "blocked" | "cache" | "stale" | "upstream" | "failed" | "rejected";
  /** A copy of the answer section, without signatures. */
  readonly records: Required<DnsRecord>[];
}

export interface DnsRecord {
  /** By default, the name that was asked. */
  name?: string;
  type: string;
  /** In seconds; 60 by default. */
  ttl?: number;
  /** As in a zone file: `192.0.2.1`, `10 mail.example.com.`, `"some text"`. */
  data: string;
}

/** A new NOERROR reply. Without records, it says that the name has none of this type. */
export interface Answer {
  action: "answer";
  records: DnsRecord[];
}

export interface Deny {
  action: "deny";
  /** `REFUSED` by default. */
  rcode?: "REFUSED" | "NXDOMAIN";
}

/** Resolves another name instead, and replies with a CNAME record followed by that name's answer. */
export interface Redirect {
  action: "redirect";
  name: string;
  /** Of the CNAME record; 60 by default. */
  ttl?: number;
}

/** Replaces the reply's answer section, and keeps its response code. */
export interface Edit {
  action: "edit";
  records: DnsRecord[];
}
