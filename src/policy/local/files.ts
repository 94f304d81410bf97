/** Reads hosts files and the captive portal map. */
import { existsSync } from "node:fs";
import { readRules } from "../../config/lines.ts";
import type { Problems } from "../../config/problems.ts";
import { messageOf } from "../../system/errors.ts";
import { isWithin } from "../../wire/ancestry.ts";
import { nameFromText } from "../../wire/name.ts";
import type { SourceLine } from "../../zones/master/source-lines.ts";
import { ExactBuilder, type ExactTable, TableFull } from "./exact-builder.ts";
import { addressRecord, hostFrom } from "./fields.ts";

const LOCALHOST = nameFromText("localhost");
/** These addresses are only for getting through a portal, so clients should not keep them. */
const PORTAL_TTL = 1;
const MAX_RULES_PER_FILE = 2_000_000;
const MAX_WARNINGS_PER_FILE = 20;

/** Runs a step. If it throws, that is a warning about the line, and the rest of the file still counts. */
type Tolerate = (step: () => void) => void;

/** Like `readRules`, for files in which a bad line need not keep the resolver from starting. */
export function readLeniently(
  key: string,
  file: string,
  maxRules: number,
  problems: Problems,
  read: (rule: string, place: SourceLine, tolerate: Tolerate) => void,
): void {
  let rules = 0;
  let skipped = 0;
  let refused = false;
  readRules(key, file, problems, (rule, at, line) => {
    if (refused) return;
    refused = rule.includes("\0") || ++rules > maxRules;
    if (rules > maxRules) throw new Error(`the file has over ${maxRules} rules; to block names, use [lists]`);
    if (refused) throw new Error("it is not UTF-8 text; save it as UTF-8");
    const tolerate: Tolerate = (step) => {
      try {
        step();
      } catch (error) {
        refused = error instanceof TableFull;
        if (refused) throw error;
        if (++skipped <= MAX_WARNINGS_PER_FILE) problems.warnings.push(`${at}: skipped: ${messageOf(error)}`);
      }
    };
    tolerate(() => read(rule, { label: file, line }, tolerate));
  });
  if (skipped > MAX_WARNINGS_PER_FILE)
    problems.warnings.push(`${file}: ${skipped - MAX_WARNINGS_PER_FILE} more skipped`);
}

/** hosts(5): an address, its name, and any aliases. */
export function readHosts(files: string[], ttl: number, problems: Problems): ExactTable | undefined {
  const table = new ExactBuilder(ttl);
  for (const file of files) {
    readLeniently("hosts_files", file, MAX_RULES_PER_FILE, problems, (rule, place, tolerate) => {
      const [address, ...hosts] = rule.split("#")[0].trim().split(/\s+/);
      if (address === "") return;
      const record = addressRecord(address);
      if (hosts.length === 0) throw new Error("expected an address and then its names");
      for (const host of hosts) {
        tolerate(() => {
          const name = hostFrom(host);
          // Localhost is loopback in both families, whichever of them the file lists.
          if (!isWithin(name, LOCALHOST)) table.add(name, record, place);
          table.addReverse(record, name, place);
        });
      }
    });
  }
  return table.build();
}

export function readCaptivePortals(file: string | undefined, problems: Problems): ExactTable | undefined {
  const key = "captive_portals.map_file";
  if (file === undefined) return undefined;
  if (!existsSync(file)) {
    problems.warn(key, `${file} does not exist, so no captive portal names are answered`);
    return undefined;
  }
  const table = new ExactBuilder(PORTAL_TTL);
  readLeniently(key, file, MAX_RULES_PER_FILE, problems, (rule, place) => {
    const [host, ...addresses] = rule.match(/[^\s,]+/g) ?? [];
    if (host === undefined || addresses.length === 0) throw new Error("expected a name and then its addresses");
    const name = hostFrom(host);
    for (const record of addresses.map(addressRecord)) table.add(name, record, place);
  });
  return table.build();
}
