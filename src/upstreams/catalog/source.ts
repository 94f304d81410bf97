/** `[sources]`: signed lists of stamps, read from local files. */
import { existsSync, statSync } from "node:fs";
import type { Problems } from "../../config/problems.ts";
import type { Config } from "../../config/schema.ts";
import { messageOf } from "../../system/errors.ts";
import { readBounded } from "../../system/files.ts";
import type { CatalogEntry, Variant } from "./entry.ts";
import { type MinisignKey, parseMinisignKey, type SignatureInfo, verifyMinisign } from "./minisign.ts";
import { parseStamp } from "./stamp.ts";

/** The largest public list has about 300 kB. */
export const MAX_LIST_BYTES = 8 << 20;
export const MAX_SIGNATURE_BYTES = 16 << 10;
const MAX_NAME_LENGTH = 255;
const MAX_WARNINGS = 10;
const MONTH_SECONDS = 30 * 86_400;
const STALE_MONTHS = 3;

export const signatureOf = (file: string): string => `${file}.minisig`;
/** Where an update keeps the new signature while it replaces the list, since two files cannot change at once. */
export const nextSignatureOf = (file: string): string => `${file}.minisig.next`;

export type SourceSettings = Config["sources"][string];

export interface SignedList extends SignatureInfo {
  content: Buffer;
  signature: Buffer;
}

export interface SourceList {
  entries: Pick<CatalogEntry, "name" | "description" | "variants">[];
  /** What was left out, each starting with its line number. */
  faults: string[];
}

interface Section {
  line: number;
  name: string;
  body: string[];
}

export function loadSource(name: string, source: SourceSettings, problems: Problems): CatalogEntry[] {
  const key = `sources.${name}`;
  const file = source.cache_file;
  const signer = problems.attempt(`${key}.minisign_key`, () => parseMinisignKey(source.minisign_key));
  const signed = problems.attempt(`${key}.cache_file`, () => readOrAdvise(source, signer));
  if (signed === undefined) return [];

  const months = Math.floor((Date.now() / 1000 - (signed.timestamp ?? statSync(file).mtimeMs / 1000)) / MONTH_SECONDS);
  if (months >= STALE_MONTHS) {
    problems.warn(key, `${file} is ${months} months old, and its servers may have moved; ${howToRenew(source)}`);
  }
  const { entries, faults } = parseSourceList(new TextDecoder().decode(signed.content));
  for (const fault of faults.slice(0, MAX_WARNINGS)) problems.warn(key, `${file}: ${fault}`);
  if (faults.length > MAX_WARNINGS) problems.warn(key, `${file}: ${faults.length - MAX_WARNINGS} more faults`);
  if (entries.length === 0) problems.error(`${key}.cache_file`, `${file} has no '## name' line followed by a stamp`);
  return entries.map((entry) => ({ ...entry, name: source.prefix + entry.name, origin: "source", key }));
}

export function mirrorsOf({ url, urls }: SourceSettings): string[] {
  return url ? [...urls, url] : urls;
}

function howToRenew(source: SourceSettings): string {
  const byHand = "put the list and its .minisig there, exactly as published";
  return mirrorsOf(source).length > 0 ? `run 'resolver lists update', or ${byHand}` : byHand;
}

/** Without a key there is no list, but a missing file is still worth reporting. */
function readOrAdvise(source: SourceSettings, signer: MinisignKey | undefined): SignedList | undefined {
  const file = source.cache_file;
  try {
    if (signer !== undefined) return readSigned(file, signer);
    readBounded(file, MAX_LIST_BYTES);
    readBounded(signatureOf(file), MAX_SIGNATURE_BYTES);
    return undefined;
  } catch (error) {
    throw new Error(`cannot use ${file}: ${messageOf(error)}; ${howToRenew(source)}`, { cause: error });
  }
}

/** Throws unless the list verifies, by its signature or by the one that an interrupted update left beside it. */
export function readSigned(file: string, signer: MinisignKey): SignedList {
  const content = readBounded(file, MAX_LIST_BYTES);
  const verifyBy = (signatureFile: string): SignedList => {
    const signature = readBounded(signatureFile, MAX_SIGNATURE_BYTES);
    return { content, signature, ...verifyMinisign(content, signature, signer) };
  };
  try {
    return verifyBy(signatureOf(file));
  } catch (error) {
    if (!existsSync(nextSignatureOf(file))) throw error;
    return verifyBy(nextSignatureOf(file));
  }
}

export function parseSourceList(text: string): SourceList {
  const list: SourceList = { entries: [], faults: [] };
  for (const section of sectionsOf(text)) addSection(list, section);
  return list;
}

function sectionsOf(text: string): Section[] {
  const sections: Section[] = [];
  for (const [index, written] of text.split("\n").entries()) {
    const line = written.trim();
    if (/^##(\s|$)/.test(line)) sections.push({ line: index + 1, name: line.slice(2).trim(), body: [] });
    else sections.at(-1)?.body.push(line);
  }
  return sections;
}

function addSection({ entries, faults }: SourceList, { line, name, body }: Section): void {
  // Names end up in logs and on terminals.
  if (name === "" || name.length > MAX_NAME_LENGTH || /\p{C}/u.test(name)) {
    faults.push(`line ${line}: skipped an entry whose name is not 1 to ${MAX_NAME_LENGTH} printable characters`);
    return;
  }
  const variants: Variant[] = [];
  const description: string[] = [];
  for (const [index, text] of body.entries()) {
    try {
      if (/^sdns:/i.test(text)) variants.push({ ...parseStamp(text), text });
      else if (text !== "" && !text.startsWith("//")) description.push(text);
    } catch (error) {
      faults.push(`line ${line + 1 + index}: skipped a stamp of '${name}': ${messageOf(error)}`);
    }
  }
  if (variants.length > 0) entries.push({ name, description: description.join("\n"), variants });
  else faults.push(`line ${line}: skipped '${name}', which has no valid stamp`);
}
