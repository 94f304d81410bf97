import { describe, expect, test } from "bun:test";
import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { loadConfig } from "../src/config/load.ts";
import { Problems } from "../src/config/problems.ts";
import { ROOT, run, scratchFolder } from "./support/harness.ts";

const pages = ["README.md", ...new Bun.Glob("docs/**/*.md").scanSync(ROOT)].sort();
const read = (page) => readFileSync(join(ROOT, page), "utf8");
const FENCED = /^ *```(\w*).*\n([^]*?)^ *```/gm;
const prose = (page) => read(page).replace(FENCED, "");

function errorsIn(toml) {
  using folder = scratchFolder({ "resolver.toml": toml });
  const problems = new Problems(folder.path("resolver.toml"));
  loadConfig(problems);
  return problems.errors;
}

function anchorsOf(page) {
  const headings = prose(page).match(/(?<=^#+ ).*/gm) ?? [];
  return headings.map((heading) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );
}

function resolves(link, page) {
  const [path, anchor] = link.split("#");
  const target = path === "" ? page : join(dirname(page), decodeURI(path));
  return existsSync(join(ROOT, target)) && (!anchor || !target.endsWith(".md") || anchorsOf(target).includes(anchor));
}

describe.each(pages)("%s", (page) => {
  const examples = [...read(page).matchAll(FENCED)].filter(([, language]) => language === "toml");
  for (const [index, [, , toml]] of examples.entries()) {
    test(`example ${index + 1} loads`, () => expect(errorsIn(toml)).toEqual([]));
  }

  test("relative links resolve", () => {
    const links =
      prose(page)
        .replace(/`[^`\n]*`/g, "")
        .match(/(?<=\]\()[^)\s]+/g) ?? [];
    expect(links.filter((link) => !/^\w+:/.test(link) && !resolves(link, page))).toEqual([]);
  });
});

describe("the JSON Schema", () => {
  const schema = JSON.parse(read("docs/resolver.schema.json"));

  test("is current; renew it with `bun src/main.ts schema --docs docs > docs/resolver.schema.json; bun fmt`", async () => {
    const { stdout } = await run([process.execPath, "src/main.ts", "schema", "--docs", "docs"], { cwd: ROOT });
    expect(schema).toEqual(JSON.parse(stdout));
  });

  test("has types, ranges, defaults, choices and meanings", () => {
    const { timeout, zone, plugin, workers } = schema.properties;
    expect(timeout).toMatchObject({ type: "integer", minimum: 10, default: 5000 });
    expect(timeout.description).toContain("whole query");
    expect(plugin.items.properties.timeout.description).not.toBe(timeout.description);
    expect(zone.items).toMatchObject({ required: ["origin"], additionalProperties: false });
    expect(zone.items.properties.rotate.enum).toEqual(["none", "all", "one"]);
    expect(workers).not.toHaveProperty("default");
  });
});
