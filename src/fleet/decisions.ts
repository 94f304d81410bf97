/** Shares the blocking pauses and overrides. */
import * as v from "valibot";
import { mergeRecords, OVERRIDE_RECORDS, type Overrides } from "../policy/blocking/overrides.ts";
import { PAUSE_RECORD, type Pauses } from "../policy/blocking/pauses.ts";
import type { RedisValue } from "./value.ts";

const STORED_PAUSES = v.pipe(v.string(), v.maxLength(1 << 20), v.parseJson(), PAUSE_RECORD);
const STORED_OVERRIDES = v.pipe(v.string(), v.maxLength(8 << 20), v.parseJson(), OVERRIDE_RECORDS);

/** The pauses are one value, and the latest change wins. */
export async function reconcilePauses(value: RedisValue, pauses: Pauses): Promise<void> {
  if (await value.holds(JSON.stringify(pauses.record))) return;
  const { winner } = await value.change((stored) => {
    const theirs = value.parse(STORED_PAUSES, stored);
    const later = theirs !== undefined && theirs.at >= pauses.record.at ? theirs : pauses.record;
    return { winner: later, text: JSON.stringify(later) };
  });
  // There may have been a change here in the meantime.
  if (winner !== pauses.record && winner.at >= pauses.record.at) await pauses.adopt(winner);
}

/** The overrides are merged name by name, so that changes made on different instances are all kept. */
export async function reconcileOverrides(value: RedisValue, overrides: Overrides): Promise<void> {
  if (await value.holds(overrides.records.length === 0 ? undefined : JSON.stringify(overrides.records))) return;
  const { merged } = await value.change((stored) => {
    const records = mergeRecords(overrides.records, value.parse(STORED_OVERRIDES, stored) ?? []);
    return { merged: records, text: JSON.stringify(records) };
  });
  await overrides.merge(merged);
}
