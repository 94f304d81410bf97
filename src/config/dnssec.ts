import * as v from "valibot";
import { about, domain, flag, list, path, table, text } from "./values.ts";

const dnssec = table({
  validate: about(flag(false))`Validate the upstreams' answers. The other keys here need it`,
  trust_anchor_file: about(v.optional(path))`
    DS or DNSKEY records to trust, for any name. Those for the root replace the built-in ones`,
  trust_anchors: about(list(text))`More such records, one in each string`,
  insecure: about(list(domain))`Domains that are not validated, with their subdomains`,
  allow_sha1: about(flag(false))`Validate zones signed with algorithms 5 and 7, which otherwise count as unsigned`,
  aggressive_nsec: about(flag(true))`
    Answer that a name does not exist from proofs already seen, without asking an upstream`,
});

export const dnssecSettings = { dnssec: about(v.optional(dnssec, {}))`Checks the signatures of answers` };
