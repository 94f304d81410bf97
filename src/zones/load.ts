/** From the `[[zone]]` tables and their master-file text to checked zones. */
import { statSync } from "node:fs";
import type { Problems } from "../config/problems.ts";
import type { Config } from "../config/schema.ts";
import type { ZoneSettings } from "../config/zones.ts";
import { foldByte, nameToText } from "../wire/name.ts";
import { RecordType } from "../wire/types.ts";
import { ZoneBuilder } from "./master/builder.ts";
import { MasterReader } from "./master/reader.ts";
import { loadSigning } from "./signed/load.ts";
import { Tree } from "./tree.ts";
import type { ZoneData } from "./zone-data.ts";

export function loadZones(config: Config, problems: Problems): ZoneData[] {
  const keysByOrigin = new Map<string, string>();
  return config.zone.flatMap((settings, index) => {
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
  const zone = { origin, records: builder.finish(), public: settings.public, flatten, rotate, updateKeys };
  if (!zone.records.some(({ type }) => type === RecordType.RRSIG)) return zone;
  return { ...zone, signing: loadSigning(new Tree(zone), zone.records, settings, key, problems) };
}
