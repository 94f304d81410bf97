import { expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { ROOT } from "./support/harness.ts";

const LAYERS =
  "main.ts cli runtime fleet admin listeners pipeline policy clients zones cache dnssec upstreams observe config query wire system".split(
    " ",
  );
const SOURCE = join(ROOT, "src");
const layerOf = (file) => relative(SOURCE, file).split("/")[0];

test("imports point down the layers, and wire imports nothing of ours", () => {
  const files = [...new Bun.Glob("**/*.ts").scanSync({ cwd: SOURCE, absolute: true })];
  const wrong = files.flatMap((file) => {
    const from = layerOf(file);
    return [...readFileSync(file, "utf8").matchAll(/(?:from |import\()"(\.[^"]+\.ts)"/g)]
      .map(([, path]) => layerOf(join(dirname(file), path)))
      .filter((to) => to !== "..") // The plugin types, which ship with the docs.
      .filter((to) => LAYERS.indexOf(to) < LAYERS.indexOf(from) || (from === "wire" && to !== "wire"))
      .map((to) => `${relative(SOURCE, file)} imports ${to}`);
  });
  expect(LAYERS).toEqual(expect.arrayContaining(files.map(layerOf)));
  expect(wrong).toEqual([]);
});
