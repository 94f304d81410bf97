import type { Labels } from "../wire/labels.ts";
import { RecordType } from "../wire/types.ts";
import { NONE } from "./table/layout.ts";
import type { RecordTable } from "./table/table.ts";

/** Whether a record hides the names below its owner: a delegation or a DNAME (RFC 6672 §2.4). */
export function isCut(type: number, isAtApex: boolean): boolean {
  return type === RecordType.DNAME || (type === RecordType.NS && !isAtApex);
}

/** Whether a name or one of its ancestors has such a record. `apex` is the suffix that is the zone's origin. */
export function passesCut(table: RecordTable, labels: Labels, apex: number): boolean {
  for (let suffix = 0; suffix <= apex; suffix++) {
    const name = table.find(labels, suffix);
    if (name === NONE) continue;
    for (let set = table.firstSet(name); set !== NONE; set = table.nextSet(name, set)) {
      if (isCut(table.typeOf(set), suffix === apex)) return true;
    }
  }
  return false;
}
