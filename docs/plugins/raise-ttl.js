/** Raises the TTLs that clients see to the number of seconds in the first argument. */
let least = 0;

/** @type {import("./plugin.d.ts").Setup} */
export function setup([seconds = "3600"]) {
  if (!/^\d+$/.test(seconds)) throw new Error(`expected a number of seconds, not '${seconds}'`);
  least = Number(seconds);
}

/** @type {import("./plugin.d.ts").Post} */
export function post(query, { records }) {
  if (records.every(({ ttl }) => ttl >= least)) return;
  return { action: "edit", records: records.map((record) => ({ ...record, ttl: Math.max(record.ttl, least) })) };
}
