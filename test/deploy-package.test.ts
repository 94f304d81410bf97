/** The package, installed outside the checkout. */
import { describe, expect, test } from "bun:test";
import { cpSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import { files, version } from "../package.json";
import { lacks, ROOT, run, scratchFolder } from "./support/harness.ts";
import { mockUpstream } from "./support/mock-upstream.ts";
import { startBinary } from "./support/resolver.ts";

const INSTALL_MS = 120_000;

async function succeed(command, cwd) {
  const result = await run(command, { cwd, timeout: INSTALL_MS });
  expect(result.status, result.stderr).toBe(0);
  return result.stdout.trim();
}

const install = (folder, ...words) =>
  succeed(
    ["npm", "install", "--prefer-offline", "--no-audit", "--no-fund", "--prefix", folder.root, ...words],
    folder.root,
  );

async function expectToServe(bin, folder) {
  using upstream = await mockUpstream();
  const files = {
    "bunfig.toml": "preload = ['./trap.ts']",
    "tsconfig.json": JSON.stringify({ compilerOptions: { paths: { valibot: ["./trap.ts"] } } }),
    "trap.ts": "process.exit(9)",
    ".env": "TZ=Pacific/Kiritimati",
    "ads.txt": "ads.example.com",
  };
  const wrap = ([, ...args]) => ["env", "-i", "PATH=/usr/bin:/bin", bin, ...args];
  await using resolver = await startBinary("workers = 2\n[lists.ads]\nfiles = ['ads.txt']", [upstream], {
    files,
    wrap,
  });
  expect((await resolver.ask("example.com")).answers).toMatchObject([{ data: "192.0.2.1" }]);
  expect(readlinkSync(`/proc/${resolver.child.pid}/exe`)).toStartWith(folder.root);
  resolver.child.kill("SIGHUP");
  await resolver.logged(/reloaded/);
  expect(await resolver.stop()).toBe(0);
  expect(resolver.output()).toContain("1 forwarded and 0 failed");
  const [, loggedAt] = /^\[(.*?)\]/.exec(resolver.output());
  const localNow = await succeed(["env", "-i", "date", "+%F %T"], folder.root);
  expect(Math.abs(Date.parse(loggedAt) - Date.parse(localNow))).toBeLessThan(60_000);
  expect(await succeed([bin, "--version"], folder.root)).toBe(version);
}

describe.skipIf(lacks("npm", "git"))("it serves when installed", () => {
  test(
    "globally from a tarball, with no install script run",
    async () => {
      using folder = scratchFolder();
      const tarball = await succeed(["npm", "pack", "--silent", "--pack-destination", folder.root], ROOT);
      await install(folder, "--global", "--ignore-scripts", folder.path(tarball));
      await expectToServe(folder.path("bin/resolver"), folder);
    },
    INSTALL_MS,
  );

  // If package.json has a script called `build`, npm first installs inside its clone, which breaks a global install.
  test.each([
    ["in a project", [], "node_modules/.bin/resolver"],
    ["globally", ["--global"], "bin/resolver"],
  ])(
    "%s from a git URL",
    async (_, options, bin) => {
      using repository = scratchFolder();
      for (const name of [...files, "package.json", ".gitignore"])
        cpSync(join(ROOT, name), repository.path(name), { recursive: true });
      const git = (...words) =>
        succeed(["git", "-c", "user.name=test", "-c", "user.email=test@example.com", ...words], repository.root);
      await git("init");
      await git("add", ".");
      await git("commit", "--no-gpg-sign", "-m", "Package");
      using folder = scratchFolder({ "package.json": "{}" });
      await install(folder, ...options, `git+file://${repository.root}`);
      await expectToServe(folder.path(bin), folder);
    },
    INSTALL_MS,
  );
});
