import { expect, test } from "bun:test";
import { BINARY, run, scratchFolder } from "../support/harness.ts";

async function lists(files, ...args) {
  using folder = scratchFolder(files);
  return await run([BINARY, "lists", "--config", folder.path("resolver.toml"), ...args]);
}

const FILES = {
  "resolver.toml": "[lists.ads]\nfiles = ['ads.txt']\n[lists.mine]\naction = 'allow'\nrules = ['good.example']",
  "ads.txt": "# comment\na.example\n||b.example^$third-party\x1b[2J\u009b\u202e\n0.0.0.0 c.example\n",
};

test("shows each list's counts", async () => {
  const { stdout, status } = await lists(FILES);
  expect(stdout).toMatch(/ads +block +2 +1\nmine +allow +1 +0\n/);
  expect(status).toBe(0);
});

test("skipped lines come with their place, and cannot steer a terminal", async () => {
  const [text, json] = [await lists(FILES, "--skipped"), await lists(FILES, "--json")];
  expect(text.stdout).toMatch(/ads\.txt:3: .+: \|\|b\.example/);
  expect(JSON.parse(json.stdout).lists[0]).toMatchObject({ name: "ads", loaded: 2, skipped: 1, skips: [{ line: 3 }] });
  expect((text.stdout + json.stdout).replaceAll("\n", "")).not.toMatch(/\p{C}/u);
});

test("a file that is not downloaded yet fails, and says what to run", async () => {
  const { stderr, status } = await lists({ "resolver.toml": "[lists.a]\nfiles = ['a']\nurl = 'http://127.0.0.1:9/'" });
  expect(stderr).toContain("resolver lists update");
  expect(status).toBe(1);
});

test.each(["upgrade", "update --json", "update --timeout soon", "--timeout 5"])("'%s' is misuse", async (args) => {
  expect((await lists(FILES, ...args.split(" "))).status).toBe(2);
});
