/** The limits on dynamic updates. docs/reference/limits.md lists them. */
import { expect, test } from "bun:test";
import { Log } from "../../src/observe/log.ts";
import { loadPlan } from "../../src/runtime/main/plan/plan.ts";
import { Rcode } from "../../src/wire/header.ts";
import { ZoneUpdater } from "../../src/zones/updates/updater.ts";
import { decodeUpdate } from "../../src/zones/updates/request.ts";
import { times } from "../support/dns.ts";
import { scratchFolder } from "../support/harness.ts";
import { configFor, resolverWith } from "../support/resolver.ts";
import { txt, update, updateMessage, ZONE_FILES, zoneToml } from "../support/tsig.ts";

const opaque = (name, bytes) => ({ name, type: "UNKNOWN_999", ttl: 60, data: Buffer.alloc(bytes) });
const add = (resolver, ...records) => update(resolver.port, records, { tcp: true });

test("the records of one name and type may take 60,000 bytes, and no more", async () => {
  await using resolver = await resolverWith(undefined, zoneToml(), ZONE_FILES);
  // Each record's own fields take 12 bytes.
  const setOf = (bytes) => [opaque("a.dyn.test", 1), opaque("a.dyn.test", bytes - 25)];
  expect(await add(resolver, ...setOf(60_001))).toBe("REFUSED");
  await resolver.logged(/over 60000 bytes/);
  expect(await add(resolver, ...setOf(60_000))).toBe("NOERROR");
  expect((await resolver.ask("a.dyn.test", "UNKNOWN_999", { tcp: true })).answers).toHaveLength(2);
});

/** Submits updates to an updater in this thread, where they may be of any size and all arrive at once. */
async function keptZone() {
  const toml = configFor(5398, zoneToml(), [{ url: "udp://127.0.0.1:9" }]);
  using folder = scratchFolder({ ...ZONE_FILES.files, "resolver.toml": toml });
  const updater = new ZoneUpdater(undefined, async () => {}, new Log(() => {}));
  await updater.configure((await loadPlan(folder.path("resolver.toml"))).zones);
  const sender = { grant: { id: "admin", names: undefined, types: undefined }, client: "127.0.0.1", outsider: false };
  return (...records) => {
    const parts = records.map((record) => decodeUpdate(updateMessage([record])));
    return updater.update({ ...parts[0], changes: parts.flatMap(({ changes }) => changes), ...sender });
  };
}

test("the names and data of a zone's dynamic records may take 4 MiB, and no more", async () => {
  const submit = await keptZone();
  const record = (label, bytes) => opaque(`${label}.dyn.test`, bytes - `.${label}.dyn.test.`.length);
  expect(await submit(...times(71, (n) => record(n, 59_000)))).toBe(Rcode.NoError);
  const room = (4 << 20) - 71 * 59_000;
  expect(await submit(record("last", room + 1))).toBe(Rcode.Refused);
  expect(await submit(record("last", room))).toBe(Rcode.NoError);
});

test("256 updates may wait, and the next gets SERVFAIL", async () => {
  const submit = await keptZone();
  const rcodes = await Promise.all(times(257, (n) => submit(txt(`${n}.dyn.test`, "x"))));
  expect(rcodes).toEqual([...times(256, () => Rcode.NoError), Rcode.ServFail]);
  expect(await submit(txt("later.dyn.test", "x"))).toBe(Rcode.NoError);
});
