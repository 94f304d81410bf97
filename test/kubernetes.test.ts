import { expect, test } from "bun:test";
import { join } from "node:path";
import { lacks, lacksNamespaces, run } from "./support/harness.ts";

test.skipIf(lacks("bwrap", "ip") || lacksNamespaces())(
  "the Kubernetes manifest, in a network of its own",
  async () => {
    const tests = [process.execPath, "test", "--timeout", "30000", join(import.meta.dir, "kubernetes.isolated.ts")];
    const { status, stderr } = await run(["unshare", "-rnpf", "--kill-child", "--mount-proc", ...tests], {
      timeout: 110_000,
    });
    expect(status, stderr).toBe(0);
  },
  120_000,
);
