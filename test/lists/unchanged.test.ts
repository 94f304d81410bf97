import { expect, test } from "bun:test";
import { rmSync } from "node:fs";
import { compileListsInThread } from "../../src/runtime/main/plan/compile.ts";
import { loadPlan } from "../../src/runtime/main/plan/plan.ts";
import { resolverWith } from "../support/resolver.ts";
import { list } from "./support.ts";

const LIST = "blocked_query_response = 'nxdomain'\n[lists.ads]\nfiles = ['ads.txt']";
const start = () => resolverWith(undefined, LIST, { files: { "ads.txt": "old.test" } });

test("lists are compiled again only if their content or their settings change", async () => {
  await using resolver = await start();
  const file = resolver.folder.path("resolver.toml");
  const running = await loadPlan(file);
  const isKept = async () => (await loadPlan(file, undefined, running)).lists === running.lists;
  expect(await isKept()).toBe(true);
  resolver.folder.write("ads.txt", "new.test");
  expect(await isKept()).toBe(false);
  resolver.folder.write("ads.txt", "old.test");
  expect(await isKept()).toBe(true);

  const [spec] = running.listSpecs;
  for (const change of [{ exact: true }, { action: "allow" }, { name: "other" }, { rules: ["a.test"] }]) {
    expect(await compileListsInThread([{ ...spec, ...change }], [], running.lists)).not.toBe(running.lists);
  }
  expect(await compileListsInThread([spec], ["night"], running.lists)).not.toBe(running.lists);
});

test("a file that stays missing is unchanged, and a device never is", async () => {
  await using resolver = await start();
  const file = resolver.folder.write("late.txt", "");
  rmSync(file);
  const specs = [list(["a.test"], { files: [file] })];
  const without = await compileListsInThread(specs, []);
  expect(await compileListsInThread(specs, [], without)).toBe(without);
  resolver.folder.write("late.txt", "b.test");
  expect((await compileListsInThread(specs, [], without)).reports[0].loaded).toBe(2);

  const device = [list([], { files: ["/dev/null"] })];
  const first = await compileListsInThread(device, []);
  expect(await compileListsInThread(device, [], first)).not.toBe(first);
});

test("lists that a reload kept still block, and a later change of the same size is taken", async () => {
  await using resolver = await start();
  expect((await resolver.service.reload()).errors).toEqual([]);
  expect((await resolver.ask("old.test")).rcode).toBe("NXDOMAIN");
  resolver.folder.write("ads.txt", "new.test");
  await resolver.service.reload();
  expect((await resolver.ask("old.test")).rcode).toBe("NOERROR");
  expect((await resolver.ask("new.test")).rcode).toBe("NXDOMAIN");
});
