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

const sources = () => [...new Bun.Glob("**/*.ts").scanSync({ cwd: SOURCE, absolute: true })];

test("a folder of the runtime runs no code from another thread's folder", () => {
  const threadOf = (file) => /^runtime\/(\w+)\//.exec(relative(SOURCE, file))?.[1];
  const files = sources().filter(threadOf);
  const transpiler = new Bun.Transpiler({ loader: "ts" });
  const wrong = files.flatMap((file) =>
    transpiler
      .scanImports(readFileSync(file, "utf8"))
      .filter(({ path }) => path.startsWith("."))
      .map(({ path }) => threadOf(join(dirname(file), path)))
      .filter((to) => ![undefined, "common", threadOf(file)].includes(to))
      .map((to) => `${relative(SOURCE, file)} imports from ${to}`),
  );
  expect(new Set(files.map(threadOf))).toEqual(new Set(["main", "worker", "background", "common"]));
  expect(wrong).toEqual([]);
});

test("imports point down the layers, and wire imports nothing of ours", () => {
  const files = sources();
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
