/** `trust_anchor_file`: DS or DNSKEY records in master-file form. */
import { type Problems, readText } from "../config/problems.ts";
import { messageOf } from "../system/errors.ts";
import { foldName } from "../wire/ancestry.ts";
import { type DelegationSigner, type DnsKey, readDelegationSigner, readKey } from "../wire/dnssec.ts";
import { type Name, ROOT, sameName } from "../wire/name.ts";
import { dataFromWords } from "../wire/presentation.ts";
import { entriesIn } from "../wire/text/entries.ts";
import { nameFrom } from "../wire/text/words.ts";
import { RecordType, typeFromText } from "../wire/types.ts";
import { digestOf, DigestType } from "./algorithms.ts";
import type { Anchor } from "./anchors.ts";

export function readAnchorFile(file: string, problems: Problems): Anchor[] {
  const anchors: Anchor[] = [];
  for (const { line, words, fault } of entriesIn(readText(file))) {
    try {
      if (fault !== undefined) throw new Error(fault);
      const name = foldName(nameFrom(words[0], ROOT));
      const signer = signerFrom(name, words.slice(1));
      const anchor = anchors.find((each) => sameName(each.name, name));
      if (anchor === undefined) anchors.push({ name, signers: [signer] });
      else anchor.signers.push(signer);
    } catch (error) {
      problems.error("dnssec.trust_anchor_file", `${file}: line ${line}: ${messageOf(error)}`);
    }
  }
  return anchors;
}

function signerFrom(name: Name, words: string[]): DelegationSigner {
  const typeAt = words.findIndex((word) => !/^(\d+|IN)$/i.test(word));
  const type = typeFromText(words[typeAt] ?? "");
  if (type !== RecordType.DS && type !== RecordType.DNSKEY) throw new Error("expected a DS or DNSKEY record");
  const data = dataFromWords(type, words.slice(typeAt + 1), ROOT);
  const key = type === RecordType.DNSKEY ? readKey(data) : undefined;
  const signer = type === RecordType.DS ? readDelegationSigner(data) : key && signerOf(name, key);
  if (signer === undefined) throw new Error("the record is not a usable key");
  return signer;
}

export function signerOf(zone: Name, key: DnsKey): DelegationSigner {
  const digestType = DigestType.Sha256;
  return { keyTag: key.tag, algorithm: key.algorithm, digestType, digest: digestOf(zone, key, digestType) };
}
