/** From the `[[zone]]` tables and their master-file text to checked zones. */
import { statSync } from "node:fs";
import type { Problems } from "../config/problems.ts";
import type { Config } from "../config/schema.ts";
import type { ZoneSettings } from "../config/zones.ts";
import { Labels } from "../wire/labels.ts";
import { foldByte, nameToText } from "../wire/name.ts";
import { ZoneBuilder } from "./master/builder.ts";
import { MasterReader } from "./master/reader.ts";
import { loadSigning } from "./signed/load.ts";
import type { ZoneRecords } from "./signed/records.ts";
import { NONE } from "./table/layout.ts";
import { RecordTable } from "./table/table.ts";
import { fingerprintOf } from "./updates/overlay.ts";
import type { ZoneData } from "./zone-data.ts";

export function loadZones(config: Pick<Config, "zone">, problems: Problems): ZoneData[] {
  const keysByOrigin = new Map<string, string>();
  const zones = config.zone.flatMap((settings, index) => {
    const key = `zone[${index + 1}]`;
    const zone = loadZone(settings, key, problems);
    const origin = nameToText(zone.origin);
    const earlier = keysByOrigin.get(origin);
    if (earlier !== undefined) {
      problems.error(`${key}.origin`, `${origin} is already the origin of ${earlier}; merge the two`);
      return [];
    }
    keysByOrigin.set(origin, key);
    return zone;
  });
  return inSharedMemory(zones);
}

/** Moves the tables into one buffer. Each of its own would take whole pages, and a handle in every thread. */
function inSharedMemory(zones: ZoneData[]): ZoneData[] {
  const tables = new SharedArrayBuffer(zones.reduce((sum, zone) => sum + zone.tables.byteLength, 0));
  let end = 0;
  return zones.map((zone) => {
    const tableAt = end;
    new Uint8Array(tables, tableAt).set(new Uint8Array(zone.tables));
    end += zone.tables.byteLength;
    return { ...zone, tables, tableAt };
  });
}

function loadZone(settings: ZoneSettings, key: string, problems: Problems): ZoneData {
  const { file, records, flatten, rotate, update_keys: updateKeys } = settings;
  const origin = settings.origin.map(foldByte);
  const builder = new ZoneBuilder(origin, settings.ttl, problems);
  const reader = new MasterReader(builder, problems);
  if (file !== undefined) problems.attempt(`${key}.file`, () => reader.readFile(file));
  // That is what a failed export leaves, and serving it would deny every name in the zone.
  if (file !== undefined && statSync(file, { throwIfNoEntry: false })?.size === 0) {
    problems.error(`${key}.file`, `${file} is empty; write its records, or remove this key`);
  }
  if (records !== undefined) reader.readInline(records, `${key}.records`);
  const tables = builder.finish();
  const { hasCuts, hasSignatures } = builder;
  const zone: ZoneData = { origin, tables, tableAt: 0, hasCuts, public: settings.public, flatten, rotate, updateKeys };
  const table = new RecordTable(tables);
  if (updateKeys.length > 0) zone.fingerprint = fingerprintOf(table);
  if (hasSignatures) zone.signing = loadSigning(recordsIn(table), table.records(), settings, key, problems);
  return zone;
}

/** Unlike a `Tree`, it keeps nothing of what it reads. */
function recordsIn(table: RecordTable): ZoneRecords {
  const labels = new Labels();
  return {
    recordsAt(name, type) {
      const owner = table.find(labels.read(name));
      const set = owner === NONE ? NONE : table.findSet(owner, type);
      return set === NONE ? [] : table.recordsOf(set, name);
    },
  };
}
