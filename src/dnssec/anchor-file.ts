/** Trust anchors as text: DS or DNSKEY records in master-file form, as dig, BIND and Unbound write them. */
import { messageOf } from "../system/errors.ts";
import { foldName } from "../wire/ancestry.ts";
import { KeyFlag, readDelegationSigner, readKey } from "../wire/dnssec.ts";
import { type Name, ROOT, sameName } from "../wire/name.ts";
import { dataFromWords } from "../wire/presentation.ts";
import { type MasterEntry, entriesIn } from "../wire/text/entries.ts";
import { absolute, nameFrom, shown } from "../wire/text/words.ts";
import { RecordType, typeFromText } from "../wire/types.ts";
import { supportsAlgorithm, supportsDigest } from "./algorithms.ts";
import { type Anchor, signerOf } from "./anchors.ts";

const MAX_ERRORS = 10;
const TTL_OR_CLASS = /^(\d+|(\d+[smhdw])+|IN)$/i;
const RECORD_TYPE = /^(DS|DNSKEY|RRSIG)$/i;
/** Unbound's own file also lists keys that it does not trust. Only states 2 and 3, valid and missing, are anchors. */
const UNTRUSTED_BY_UNBOUND = /^.*;;state=[0145]\b.*$/gm;
const EXAMPLE = "'example.com. DS 12345 13 2 DIGEST'";

/** Formats that operators mistake for this one, and the advice for each. */
const OTHER_FORMATS: [RegExp, string][] = [
  [/\0/, "it is not UTF-8 text; save it as UTF-8"],
  [/^\s*</, `it is XML; write each KeyDigest as a record: '. DS KeyTag Algorithm DigestType Digest'`],
  [
    /^[ \t]*(trust-anchors|managed-keys|trusted-keys)\b(?!\.)/m,
    `it is in BIND's configuration syntax; write each anchor as a DS or DNSKEY record, such as ${EXAMPLE}`,
  ],
  [/^Private-key-format:/m, "it is a private key; name the .key file beside it"],
];

type AnchorText = Pick<AnchorReader, "anchors" | "errors" | "warnings">;

export function readAnchors(text: string, allowSha1: boolean): AnchorText {
  const mistaken = OTHER_FORMATS.find(([pattern]) => pattern.test(text));
  if (mistaken !== undefined) return { anchors: [], errors: [mistaken[1]], warnings: [] };
  const reader = new AnchorReader();
  const { anchors, errors, warnings } = reader;
  for (const entry of entriesIn(text.replace(UNTRUSTED_BY_UNBOUND, ""))) {
    try {
      reader.read(entry);
    } catch (error) {
      if (errors.push(`line ${entry.line}: ${messageOf(error)}`) === MAX_ERRORS) break;
    }
  }
  if (errors.length === 0 && anchors.length === 0) errors.push(`it has no trusted key; add one, such as ${EXAMPLE}`);
  if (errors.length === 0) errors.push(...anchors.flatMap((anchor) => whyUnusable(anchor, allowSha1) ?? []));
  return { anchors, errors, warnings };
}

/** Such an anchor would switch validation off below its name, which is the opposite of what it was written for. */
function whyUnusable({ name, signers }: Anchor, allowSha1: boolean): string | undefined {
  const isUsable = (withSha1: boolean): boolean =>
    signers.some(({ algorithm, digestType }) => supportsAlgorithm(algorithm, withSha1) && supportsDigest(digestType));
  if (isUsable(allowSha1)) return undefined;
  const subject = `no anchor for '${absolute(name)}' can be used`;
  if (signers.length === 0) return `${subject}: its keys are revoked; add the zone's current key`;
  if (isUsable(true)) return `${subject}: algorithms 5 and 7 need allow_sha1 = true`;
  return `${subject}; add one with algorithm 8, 10, 13, 14 or 15 and, in a DS record, digest type 1, 2 or 4`;
}

class AnchorReader {
  readonly anchors: Anchor[] = [];
  readonly errors: string[] = [];
  readonly warnings: string[] = [];
  #origin: Name = ROOT;
  #owner: Name | undefined;

  read(entry: MasterEntry): void {
    const { line, words, fault } = entry;
    if (fault !== undefined) throw new Error(fault);
    if (words[0].startsWith("$")) return this.#directive(words);
    const inherits = lacksOwner(entry);
    if (!inherits) this.#owner = foldName(nameFrom(words[0], this.#origin));
    const rest = words.slice(inherits ? 0 : 1);
    const typeAt = rest.findIndex((word) => !TTL_OR_CLASS.test(word));
    const type = typeFromText(rest[typeAt] ?? "");
    if (type === RecordType.RRSIG) return;
    if (this.#owner === undefined || (type !== RecordType.DS && type !== RecordType.DNSKEY))
      throw new Error(`expected a name and a DS or DNSKEY record, such as ${EXAMPLE}`);
    const data = dataFromWords(type, rest.slice(typeAt + 1), this.#origin);
    const { name, signers } = this.#anchorAt(this.#owner);
    if (type === RecordType.DS) {
      const signer = readDelegationSigner(data);
      if (signer === undefined) throw new Error("the DS record has no digest");
      return void signers.push(signer);
    }
    const key = readKey(data);
    if (key === undefined || !(key.flags & KeyFlag.Zone))
      throw new Error("it is not a zone key, whose flags are 256 or 257 and whose protocol is 3");
    if (key.flags & KeyFlag.Revoked) this.warnings.push(`line ${line}: the key is revoked, and is left out`);
    else signers.push(signerOf(name, key));
  }

  #directive([directive, value]: string[]): void {
    if (directive.toUpperCase() === "$TTL") return;
    if (directive.toUpperCase() !== "$ORIGIN" || value === undefined)
      throw new Error(`expected a record, $TTL or $ORIGIN and a name, not ${shown(directive)}`);
    this.#origin = nameFrom(value, this.#origin);
  }

  #anchorAt(name: Name): Anchor {
    let anchor = this.anchors.find((each) => sameName(each.name, name));
    if (anchor === undefined) this.anchors.push((anchor = { name, signers: [] }));
    return anchor;
  }
}

/** A record that was pasted with blanks before its name has an owner all the same. */
function lacksOwner({ indent, words: [first] }: MasterEntry): boolean {
  return indent > 0 && (TTL_OR_CLASS.test(first) || RECORD_TYPE.test(first));
}
