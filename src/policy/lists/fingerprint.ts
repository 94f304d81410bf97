/** Tells whether lists have changed, at a small part of the cost of compiling them. */
import { statSync } from "node:fs";
import { versionOf } from "../../config/file-version.ts";
import { hasCode } from "../../system/errors.ts";
import { chunksOf } from "../../system/files.ts";
import { compileLists } from "./compiler.ts";
import type { CompiledLists, ListSpec } from "./types.ts";

const MISSING = "missing";

/** Returns nothing if the lists still have the `known` fingerprint. */
export function compileIfChanged(specs: ListSpec[], schedules: string[], known?: string): CompiledLists | undefined {
  const files = specs.flatMap((spec) => spec.files);
  const versions = files.map(versionOf).join();
  const digests = files.map(digestOf);
  const fingerprint = Bun.SHA256.hash(JSON.stringify([specs, schedules, digests]), "hex");
  if (fingerprint === known) return undefined;
  const compiled = compileLists(specs, schedules);
  // What was compiled must be what was digested, and a file that failed to be read may not fail again.
  const missing = digests.filter((digest) => digest === MISSING).length;
  const isRepeatable =
    !digests.includes(undefined) &&
    files.map(versionOf).join() === versions &&
    compiled.reports.flatMap((report) => report.errors).length <= missing;
  return isRepeatable ? { ...compiled, fingerprint } : compiled;
}

/** By content, since a download often writes the same list anew. A pipe can be read only once, and so has none. */
function digestOf(file: string): string | undefined {
  try {
    if (!statSync(file).isFile()) return undefined;
    const hasher = new Bun.SHA256();
    for (const chunk of chunksOf(file)) hasher.update(chunk);
    return hasher.digest("hex");
  } catch (error) {
    return hasCode(error, "ENOENT") ? MISSING : undefined;
  }
}
