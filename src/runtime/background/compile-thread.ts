/** Compiles lists once, and is then ended. It answers `null` if they are unchanged. */
import { compileIfChanged } from "../../policy/lists/fingerprint.ts";
import { runOneJob } from "./one-job.ts";

runOneJob((...args: Parameters<typeof compileIfChanged>) => compileIfChanged(...args) ?? null);
