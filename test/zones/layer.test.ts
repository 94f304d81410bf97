/** A zone under updates must be what a zone compiled from the same records is. */
import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { Problems } from "../../src/config/problems.ts";
import { Log } from "../../src/observe/log.ts";
import { Rcode } from "../../src/wire/header.ts";
import { Labels } from "../../src/wire/labels.ts";
import { nameFromText, nameToText } from "../../src/wire/name.ts";
import { dataFromText, recordToText } from "../../src/wire/presentation.ts";
import { RecordClass, RecordType } from "../../src/wire/types.ts";
import { loadZones } from "../../src/zones/load.ts";
import { NONE } from "../../src/zones/table/layout.ts";
import { ZoneUpdater } from "../../src/zones/updates/updater.ts";
import { Zones } from "../../src/zones/zones.ts";
import { directoryOf } from "../../src/zones/directory.ts";

const origin = nameFromText("lan");
const OWNERS = ["a", "b", "a.a", "*.a", "b.a", "a.b.a", "b.b.a", "a.a.b"];
const DATA = { A: "192.0.2.1", TXT: "x", NS: "ns.example.", DNAME: "example." };
const served = (data) => new Zones(directoryOf(data));
const labelsOf = (owner) => new Labels().read(nameFromText(`${owner}.lan`));

function compile(lines) {
  const problems = new Problems("resolver.toml");
  const settings = { origin, records: lines.join("\n"), update_keys: ["key"], rotate: "none" };
  const zones = loadZones({ zone: [settings] }, problems);
  expect(problems.errors).toEqual([]);
  return zones;
}

async function kept(data) {
  const zones = served(data);
  const sent = [];
  const updater = new ZoneUpdater(undefined, async (change) => zones.change((sent[0] = change)), new Log(() => {}));
  await updater.configure(data);
  async function update(owner, type, adds) {
    const form = adds
      ? { class: RecordClass.IN, ttl: 60, data: dataFromText(RecordType[type], DATA[type]) }
      : { class: RecordClass.Any, ttl: 0, data: new Uint8Array() };
    const changes = [{ name: nameFromText(`${owner}.lan`), type: RecordType[type], ...form }];
    const zone = { name: origin, type: RecordType.SOA, class: RecordClass.IN };
    expect(await updater.update({ zone, prerequisites: [], changes, grant: { id: "key" } })).toBe(Rcode.NoError);
    return sent[0];
  }
  return { zones, updater, update };
}

function view(zones) {
  return [...OWNERS, ...OWNERS.map((owner) => `x.${owner}`)].map((owner) => {
    const labels = labelsOf(owner);
    const { tree } = zones.closest(labels);
    const node = tree.closest(labels);
    const records = node === tree.apex ? [] : node.sets.flatMap((set) => set.records.map(recordToText));
    if (tree.plainSet(labels, RecordType.A) !== NONE) {
      expect([records.includes(`${owner}.lan. 60 A ${DATA.A}`), node.delegation]).toEqual([true, undefined]);
    }
    return [owner, nameToText(node.name), node.wildcard !== undefined, records.toSorted()];
  });
}

test("updates give the names, wildcards and cuts that compiling their result gives", async () => {
  const step = fc.tuple(fc.constantFrom(...OWNERS), fc.constantFrom("A", "A", "A", "TXT", "NS", "DNAME"), fc.boolean());
  const line = ([owner, type]) => `${owner} 60 ${type} ${DATA[type]}`;
  const steps = fc.array(step, { maxLength: 25, size: "max" });
  const property = fc.asyncProperty(fc.array(step, { maxLength: 5 }), steps, async (written, updates) => {
    const lines = new Set(written.map(line));
    const data = compile([...lines]);
    const { zones, updater, update } = await kept(data);
    for (const each of updates) {
      await update(...each);
      if (each[2]) lines.add(line(each));
      else lines.delete(line(each));
      expect(view(zones)).toEqual(view(served(compile([...lines]))));
    }
    // This reads the database again, and checks its checksum.
    await updater.configure(data);
    expect(view(served(updater.current()))).toEqual(view(zones));
    await updater.close();
  });
  await fc.assert(property, { seed: 2136, numRuns: 40 });
});

test("workers are told of the changed name and the serial alone, and a name that comes and goes leaves nothing", async () => {
  const { updater, update } = await kept(compile(["$GENERATE 1-200 h$ A 192.0.2.1"]));
  const names = ({ changes }) => changes.map(({ name }) => nameToText(name)).toSorted();
  await update("h1", "A", false);
  expect(names(await update("new", "A", true))).toEqual(["lan", "new.lan"]);
  await update("new", "A", false);
  expect(names(updater.current()[0])).toEqual(["h1.lan", "lan"]);
});

test("a worker drops what it has decoded once there is too much, and answers as before", () => {
  const zones = served(compile(["$GENERATE 1-20000 h$ MX 1 m$"]));
  const ask = (number) => zones.closest(labelsOf(`h${number}`)).tree.closest(labelsOf(`h${number}`));
  const first = ask(1);
  expect(ask(1)).toBe(first);
  for (let number = 2; number <= 20_000; number++) ask(number);
  expect(ask(1) === first).toBe(false);
  expect(ask(1).sets).toEqual(first.sets);
});
