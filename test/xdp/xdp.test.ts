/** Each file runs in an empty network namespace. Loading an XDP program takes the real root, not a user namespace's. */
import { expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { lacks, run } from "../support/harness.ts";

function lacksPrivilege() {
  const [CAP_NET_ADMIN, CAP_SYS_ADMIN, CAP_BPF] = [12n, 21n, 39n];
  const held = BigInt(`0x${/CapEff:\s*(\w+)/.exec(readFileSync("/proc/self/status", "utf8"))[1]}`);
  const isHostUser = /^\s*0\s+0\s+4294967295/.test(readFileSync("/proc/self/uid_map", "utf8"));
  if (process.env.CI || (isHostUser && [CAP_NET_ADMIN, CAP_SYS_ADMIN, CAP_BPF].every((bit) => (held >> bit) & 1n)))
    return false;
  console.warn("Skipping the tests of XDP: they need root.");
  return true;
}

const skip = lacks("ethtool", "ip", "kdig", "nsenter", "setpriv") || lacksPrivilege();

test.concurrent.skipIf(skip).each(["queries", "frames", "faults", "setup"])(
  "XDP, in a network of its own: %s",
  async (name) => {
    const tests = [process.execPath, "test", "--timeout", "40000", join(import.meta.dir, `${name}.isolated.ts`)];
    const { status, stderr } = await run(["unshare", "-npf", "--kill-child", "--mount-proc", ...tests], {
      env: { ...process.env, PATH: `${process.env.PATH}:/usr/sbin` },
      timeout: 230_000,
    });
    expect(status, stderr).toBe(0);
  },
  240_000,
);
