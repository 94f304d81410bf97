/** Reads hosts files and the captive portal map. */
import { existsSync } from "node:fs";
import { readRules } from "../../config/lines.ts";
import type { Problems } from "../../config/problems.ts";
import { messageOf } from "../../system/errors.ts";
import { nameToText } from "../../wire/name.ts";
import { addressRecord, hostFrom, type NamedEntry, Table } from "./table.ts";

/** Each worker holds its own copy of these names. */
const MAX_RULES_PER_FILE = 100_000;
const MAX_WARNINGS_PER_FILE = 20;

/** Runs a step. If it throws, that is a warning about the line, and the rest of the file still counts. */
type Tolerate = (step: () => void) => void;

/** Like `readRules`, for files in which a bad line need not keep the resolver from starting. */
export function readLeniently(
  key: string,
  file: string,
  problems: Problems,
  read: (rule: string, at: string, tolerate: Tolerate) => void,
): void {
  let rules = 0;
  let skipped = 0;
  let refused = false;
  readRules(key, file, problems, (rule, at) => {
    if (refused) return;
    refused = rule.includes("\0") || ++rules > MAX_RULES_PER_FILE;
    if (rules > MAX_RULES_PER_FILE)
      throw new Error(`the file has over ${MAX_RULES_PER_FILE} rules; to block names, use [lists]`);
    if (refused) throw new Error("it is not UTF-8 text; save it as UTF-8");
    const tolerate: Tolerate = (step) => {
      try {
        step();
      } catch (error) {
        if (++skipped <= MAX_WARNINGS_PER_FILE) problems.warnings.push(`${at}: skipped: ${messageOf(error)}`);
      }
    };
    tolerate(() => read(rule, at, tolerate));
  });
  if (skipped > MAX_WARNINGS_PER_FILE)
    problems.warnings.push(`${file}: ${skipped - MAX_WARNINGS_PER_FILE} more skipped`);
}

/** hosts(5): an address, its name, and any aliases. */
export function readHosts(files: string[], problems: Problems): NamedEntry[] {
  const table = new Table();
  for (const file of files) {
    readLeniently("hosts_files", file, problems, (rule, at, tolerate) => {
      const [address, ...hosts] = rule.split("#")[0].trim().split(/\s+/);
      if (address === "") return;
      const record = addressRecord(address);
      if (hosts.length === 0) throw new Error("expected an address and then its names");
      for (const host of hosts) {
        tolerate(() => {
          const name = hostFrom(host);
          // Localhost is loopback in both families, whichever of them the file lists.
          if (!/(^|\.)localhost$/.test(nameToText(name))) table.add(name, record, at);
          table.addReverse(record, name, at);
        });
      }
    });
  }
  return table.entries;
}

export function readCaptivePortals(file: string | undefined, problems: Problems): NamedEntry[] {
  const key = "captive_portals.map_file";
  if (file === undefined) return [];
  if (!existsSync(file)) {
    problems.warn(key, `${file} does not exist, so no captive portal names are answered`);
    return [];
  }
  const table = new Table();
  readLeniently(key, file, problems, (rule, at) => {
    const [host, ...addresses] = rule.match(/[^\s,]+/g) ?? [];
    if (host === undefined || addresses.length === 0) throw new Error("expected a name and then its addresses");
    const name = hostFrom(host);
    for (const record of addresses.map(addressRecord)) table.add(name, record, at);
  });
  return table.entries;
}
