/** `[sources]`: signed lists of stamps, read from local files. */
import type { Problems } from "../../config/problems.ts";
import type { Config } from "../../config/schema.ts";
import { messageOf } from "../../system/errors.ts";
import { type Entry, readBounded, type Variant } from "./entry.ts";
import { type MinisignKey, parseMinisignKey, verifyMinisign } from "./minisign.ts";
import { parseStamp } from "./stamp.ts";

/** The largest public list has about 300 kB. */
export const MAX_LIST_BYTES = 8 << 20;
const MAX_SIGNATURE_BYTES = 16 << 10;
const MAX_NAME_LENGTH = 255;
const MAX_WARNINGS = 10;

export interface SourceList {
  entries: Pick<Entry, "name" | "description" | "variants">[];
  /** What was left out, each starting with its line number. */
  faults: string[];
}

interface Section {
  line: number;
  name: string;
  body: string[];
}

export function loadSource(name: string, source: Config["sources"][string], problems: Problems): Entry[] {
  const key = `sources.${name}`;
  const file = source.cache_file;
  const signer = problems.attempt(`${key}.minisign_key`, () => parseMinisignKey(source.minisign_key));
  const text = problems.attempt(`${key}.cache_file`, () => readSigned(file, signer));
  if (text === undefined) return [];

  const { entries, faults } = parseSourceList(text);
  for (const fault of faults.slice(0, MAX_WARNINGS)) problems.warn(key, `${file}: ${fault}`);
  if (faults.length > MAX_WARNINGS) problems.warn(key, `${file}: ${faults.length - MAX_WARNINGS} more faults`);
  if (entries.length === 0) problems.error(`${key}.cache_file`, `${file} has no '## name' line followed by a stamp`);
  return entries.map((entry) => ({ ...entry, name: source.prefix + entry.name, origin: "source", key }));
}

/** Without a key there is no text, but a missing file is still worth reporting. */
function readSigned(file: string, signer: MinisignKey | undefined): string | undefined {
  try {
    const content = readBounded(file, MAX_LIST_BYTES);
    const signature = readBounded(`${file}.minisig`, MAX_SIGNATURE_BYTES);
    if (signer === undefined) return undefined;
    verifyMinisign(content, signature, signer);
    return new TextDecoder().decode(content);
  } catch (error) {
    const fix = "put the list and its .minisig there, exactly as published";
    throw new Error(`cannot use ${file}: ${messageOf(error)}; ${fix}`, { cause: error });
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
