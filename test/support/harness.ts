/** Ports, scratch folders, child processes and waiting. */
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";

export const ROOT = join(import.meta.dir, "../..");
export const BINARY = join(ROOT, "dist/resolver");

/** A loopback port free for UDP and TCP, below the range that the kernel hands to clients. */
export async function freePort() {
  for (let tries = 0; tries < 100; tries++) {
    const port = 10_000 + Math.floor(Math.random() * 22_000);
    try {
      Bun.listen({ hostname: "127.0.0.1", port, socket: { data() {} } }).stop(true);
      (await Bun.udpSocket({ hostname: "127.0.0.1", port })).close();
      return port;
    } catch {
      continue;
    }
  }
  throw new Error("no free port");
}

/** A folder holding `files`, removed at the end of the `using` block. */
export function scratchFolder(files = {}) {
  const root = mkdtempSync(join(tmpdir(), "resolver-test-"));
  const path = (name) => join(root, name);
  const write = (name, content) => {
    mkdirSync(dirname(path(name)), { recursive: true });
    writeFileSync(path(name), content);
    return path(name);
  };
  for (const [name, content] of Object.entries(files)) write(name, content);
  return { root, path, write, [Symbol.dispose]: () => rmSync(root, { recursive: true, force: true }) };
}

/** Retries `check` until it stops throwing, and returns its result. */
export async function eventually(check, withinMs = 8000) {
  const deadline = performance.now() + withinMs;
  for (;;) {
    try {
      return await check();
    } catch (error) {
      if (performance.now() > deadline) throw error;
      await Bun.sleep(10);
    }
  }
}

/** Runs a command to its end. */
export async function run(command, options = {}) {
  const child = Bun.spawn(command, { stdout: "pipe", stderr: "pipe", timeout: 25_000, ...options });
  const [stdout, stderr, status] = await Promise.all([child.stdout.text(), child.stderr.text(), child.exited]);
  return { stdout, stderr, status };
}

/** For `describe.skipIf`: whether a program is missing. In CI nothing is skipped, so there its tests fail. */
export function lacks(...programs) {
  const missing = programs.filter((program) => !Bun.which(program, { PATH: `${process.env.PATH}:/usr/sbin` }));
  if (missing.length === 0 || process.env.CI) return false;
  console.warn(`Skipping the tests that need ${missing.join(" and ")}: not installed.`);
  return true;
}

/** The same, for the user and network namespaces that some hosts forbid. */
export function lacksNamespaces() {
  if (process.env.CI || (Bun.which("unshare") && Bun.spawnSync(["unshare", "-rn", "true"]).success)) return false;
  console.warn("Skipping the tests that need namespaces: this user may not make them.");
  return true;
}
