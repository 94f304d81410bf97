import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { ConnectionQuota } from "../../src/listeners/connection-quota.ts";

const CLIENTS = [0, 1, 2, 3];

test("after any connections have opened and closed, the quota agrees with a plain count", async () => {
  const events = fc.array(fc.tuple(fc.boolean(), fc.nat(15)), { maxLength: 80, size: "max" });
  const property = fc.property(events, (sequence) => {
    const quota = new ConnectionQuota();
    const open = new Set();
    const clientOf = (connection) => connection % CLIENTS.length;
    const of = (client) => [...open].filter((connection) => clientOf(connection) === client);
    for (const [opens, connection] of sequence) {
      if (!opens) quota.delete(connection);
      else if (!open.has(connection)) quota.add(connection, clientOf(connection));
      open[opens ? "add" : "delete"](connection);

      const most = Math.max(...CLIENTS.map((client) => of(client).length));
      expect([quota.size, quota.most, [...quota.all()]]).toEqual([open.size, most, [...open]]);
      for (const client of CLIENTS) {
        expect([quota.countOf(client), new Set(quota.of(client))]).toEqual([of(client).length, new Set(of(client))]);
        const next = quota.nextOfLargest(client);
        if (most === 0) expect(next).toBeUndefined();
        else if (of(client).length === most) expect(of(client)).toContain(next);
        else expect(of(clientOf(next))).toHaveLength(most);
      }
    }
  });
  await fc.assert(property, { seed: 1, numRuns: 100 });
});
