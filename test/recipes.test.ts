import { expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { lacks, lacksNamespaces, ROOT, run } from "./support/harness.ts";
import { lacksSigningPeers } from "./support/signed-zones.ts";

const read = (path) => readFileSync(join(ROOT, path), "utf8");
const pagesIn = (pattern) => [...new Bun.Glob(pattern).scanSync(join(ROOT, "docs"))].toSorted();
const howTos = pagesIn("{guides,recipes}/*.md");

test.skipIf(lacks("ip", "kdig", "lego", "pebble", "redis-server") || lacksSigningPeers() || lacksNamespaces())(
  "the recipes, in a network of their own",
  async () => {
    const tests = [process.execPath, "test", "--timeout", "60000", join(import.meta.dir, "recipes.isolated.ts")];
    const { status, stderr } = await run(["unshare", "-rnpf", "--kill-child", "--mount-proc", ...tests], {
      timeout: 230_000,
    });
    expect(status, stderr).toBe(0);
  },
  240_000,
);

test("every recipe has a test", () => {
  const tests = read("test/recipes.isolated.ts");
  expect(pagesIn("recipes/*.md").filter((page) => !tests.includes(`"${page}"`))).toEqual([]);
});

test("guides and recipes together stay under 12,000 words", () => {
  const words = howTos.flatMap((page) => read(`docs/${page}`).match(/\S+/g));
  expect(words.length).toBeLessThan(12_000);
});

test.each(howTos.filter((page) => page !== "guides/troubleshooting.md"))("%s has the common headings", (page) => {
  const headings = read(`docs/${page}`).match(/(?<=^## ).*/gm);
  const steps = headings.slice(0, headings.indexOf("Check it"));
  expect(steps.length).toBeGreaterThan(1);
  expect(steps.map((step) => parseInt(step))).toEqual(steps.map((_, index) => index + 1));
  expect(headings.at(-1)).toBe("See also");
});

test("the index links to every page", () => {
  const index = read("docs/README.md");
  expect(pagesIn("**/*.md").filter((page) => page !== "README.md" && !index.includes(`](${page})`))).toEqual([]);
});

test("troubleshooting has a row for every extended error code", () => {
  const codes = /enum ErrorCode \{([^}]*)/.exec(read("src/wire/edns.ts"))[1].match(/(?<== )\d+/g);
  const rows = read("docs/guides/troubleshooting.md").match(/(?<=^\| )\d+(?= )/gm);
  expect([...new Set(rows)].toSorted()).toEqual(codes.toSorted());
});
