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

describe("what is generated from the schema", () => {
  const schema = JSON.parse(read("docs/resolver.schema.json"));
  const printed = async (...args) => (await run([process.execPath, ...args], { cwd: ROOT })).stdout;

  test("settings.md is current; renew it with scripts/settings-docs", async () => {
    expect(read("docs/reference/settings.md")).toBe(await printed("scripts/settings-page.ts"));
  });

  test("the JSON Schema is current; renew it with scripts/settings-docs", async () => {
    expect(schema).toEqual(JSON.parse(await printed("src/main.ts", "schema")));
  });

  test("`schema --docs DIRECTORY` prints the same", async () => {
    expect(JSON.parse(await printed("src/main.ts", "schema", "--docs", "docs"))).toEqual(schema);
  });

  test("every key, at any depth, has a description that settings.md shows", () => {
    const keysIn = (node, at) =>
      Object.entries((node.items ?? (node.properties ? node : node.additionalProperties))?.properties ?? {}).flatMap(
        ([key, child]) => [[at + key, child.description], ...keysIn(child, `${at}${key}.`)],
      );
    const keys = new Map(keysIn(schema, ""));
    expect([...keys.keys()]).toContain("rate_limit.forwarders.networks");
    expect([...keys.keys()]).toContain("anonymized_dns.routes.via");
    const page = read("docs/reference/settings.md");
    expect([...keys].filter(([, description]) => !description || !page.includes(description))).toEqual([]);
  });

  test("the JSON Schema has types, ranges, defaults, choices and meanings", () => {
    const { timeout, zone, plugin, workers } = schema.properties;
    expect(timeout).toMatchObject({ type: "integer", minimum: 10, default: 5000 });
    expect(timeout.description).toContain("whole query");
    expect(plugin.items.properties.timeout.description).not.toBe(timeout.description);
    expect(zone.items).toMatchObject({ required: ["origin"], additionalProperties: false });
    expect(zone.items.properties.rotate.enum).toEqual(["none", "all", "one"]);
    expect(workers).not.toHaveProperty("default");
  });
});

test("every source file that the architecture page names exists", () => {
  const sources = [...new Bun.Glob("{src,test}/**/*.ts").scanSync(ROOT)];
  const named = read("docs/architecture.md").match(/(?<=`)[\w/.-]+\.ts(?=`)/g);
  expect(named.filter((path) => !sources.some((source) => `/${source}`.endsWith(`/${path}`)))).toEqual([]);
});
