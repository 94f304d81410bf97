/** The files in format-1 were written by commit 7825a36, through format-1/record.ts. */
import { Database } from "bun:sqlite";
import { expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { OverlayDatabase } from "../../src/zones/updates/database.ts";
import { lacks, scratchFolder } from "../support/harness.ts";
import { startRedis } from "../support/redis.ts";
import { resolverWith } from "../support/resolver.ts";
import { txt, update, ZONE_FILES, zoneToml } from "../support/tsig.ts";

const DATABASE = "dynamic-records.sqlite";
const released = (name) => readFileSync(`${import.meta.dir}/format-1/${name}.sqlite`);
const start = (state, tables = "") =>
  resolverWith(undefined, zoneToml(`state_dir = '${state.root}'`, tables), ZONE_FILES);

async function withDatabase(state, use) {
  const database = await OverlayDatabase.open(state.root, undefined);
  try {
    return await use(database);
  } finally {
    database.close();
  }
}
const load = (state) => withDatabase(state, (database) => database.load(0));
const rewrite = (state) => withDatabase(state, async (database) => database.save(await database.load(0), 0));

function alter(state, sql) {
  using database = new Database(state.path(DATABASE));
  database.run(sql);
}

async function expectReleasedRecords(resolver, serial) {
  const first = async (name, type) => (await resolver.ask(name, type)).answers[0];
  expect(await first("host.dyn.test", "A")).toMatchObject({ ttl: 60, data: "192.0.2.77" });
  expect(await first("host.dyn.test", "AAAA")).toMatchObject({ ttl: 60, data: "2001:db8::77" });
  expect((await first("mail.dyn.test", "MX")).data.exchange.toLowerCase()).toBe("host.dyn.test");
  expect(String((await first("_acme-challenge.dyn.test", "TXT")).data)).toBe("token");
  expect(await first("alias.dyn.test", "CNAME")).toBeUndefined();
  expect(await first("www.dyn.test", "A")).toMatchObject({ ttl: 5, data: "192.0.2.1" });
  expect(await first("last.dyn.test", "CNAME")).toMatchObject({ data: "host.dyn.test" });
  expect((await first("dyn.test", "SOA")).data).toMatchObject({ rname: "other.dyn.test", serial });
}

test.each(["alone", "fleet"])("a released database (%s) opens whole, and again after an update", async (name) => {
  using state = scratchFolder({ [DATABASE]: released(name) });
  for (const serial of [501, 502]) {
    await using resolver = await start(state);
    await expectReleasedRecords(resolver, serial);
    expect(await update(resolver.port, [txt("new.dyn.test", `${serial}`)])).toBe("NOERROR");
  }
});

test.skipIf(lacks("redis-server"))(
  "a released fleet's database opens whole, unless its replica is damaged",
  async () => {
    await using redis = await startRedis();
    using state = scratchFolder({ [DATABASE]: released("fleet") });
    await using resolver = await start(state, redis.toml);
    expect(await update(resolver.port, [txt("new.dyn.test", "x")])).toBe("NOERROR");
    await expectReleasedRecords(resolver, 502);
    using damaged = scratchFolder({ [DATABASE]: released("fleet") });
    alter(damaged, "UPDATE replicas SET replica = substr(replica, 2)");
    await expect(start(damaged, redis.toml)).rejects.toThrow("is damaged");
  },
);

test("a write by a release that knows no checksums is not damage", async () => {
  using state = scratchFolder({ [DATABASE]: released("alone") });
  await rewrite(state);
  alter(state, "REPLACE INTO zones SELECT origin, 600, fingerprint FROM zones; DELETE FROM edits WHERE type = 28");
  expect((await load(state)).get("dyn.test").serial).toBe(600);
});

test.each([0, 1, 100, 4096, 10_000])("a database cut to %d bytes stops the start", async (bytes) => {
  using state = scratchFolder({ [DATABASE]: released("alone").subarray(0, bytes) });
  await expect(start(state)).rejects.toThrow(`${state.path(DATABASE)}: it is damaged`);
});

test.each([
  "UPDATE edits SET data = x'c000024c' WHERE data = x'c000024d'",
  "UPDATE edits SET name = x'7f6100' WHERE type = 28",
  "UPDATE edits SET type = 29 WHERE type = 28",
  "DELETE FROM zones",
])("without a checksum, %s stops the start", async (sql) => {
  using state = scratchFolder({ [DATABASE]: released("alone") });
  alter(state, sql);
  await expect(start(state)).rejects.toThrow("it is damaged");
});

test("a flipped bit is named, or changes nothing", async () => {
  using state = scratchFolder({ [DATABASE]: released("fleet") });
  await rewrite(state);
  const [file, whole] = [readFileSync(state.path(DATABASE)), await load(state)];
  const used = [...file.keys()].filter((at) => file[at] !== 0);
  let named = 0;
  for (const at of used.filter((_, index) => index % 5 === 0)) {
    state.write(DATABASE, file.with(at, file[at] ^ (1 << (at % 8))));
    const outcome = await load(state).catch((error) => error);
    if (outcome instanceof Error) named += Number(outcome.message.includes(state.path(DATABASE)));
    else expect(outcome, `byte ${at}`).toEqual(whole);
  }
  expect(named).toBeGreaterThan(used.length / 10);
});

test("a column whose name has changed case is still read", async () => {
  using state = scratchFolder({ [DATABASE]: released("fleet") });
  const whole = await load(state);
  const text = released("fleet").toString("latin1");
  const altered = text.replaceAll(/\w+ (TEXT|BLOB|INTEGER)\b/g, (column) => column.toUpperCase());
  state.write(DATABASE, Buffer.from(altered, "latin1"));
  expect(await load(state)).toEqual(whole);
});
