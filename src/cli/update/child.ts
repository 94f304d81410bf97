/** The child process that a serving resolver starts to download its lists. */
import { once } from "node:events";
import { writeFile } from "node:fs/promises";
import { Problems } from "../../config/problems.ts";
import type { DownloadRequest } from "../../runtime/main/refresh/child.ts";
import { type Command, UsageError } from "../command.ts";
import { DEFAULT_IDLE_TIMEOUT_SECONDS, exitOnSignals, updateLists } from "./all.ts";
import { createDialer } from "./dial.ts";

const MAX_OOM_SCORE = "1000";

export const command: Command = {
  usage: "The resolver runs this for lists with `refresh`. To download them yourself, run `resolver lists update`.",

  async run(): Promise<void> {
    if (process.send === undefined) throw new UsageError(command.usage);
    process.once("disconnect", () => process.exit());
    exitOnSignals();
    // The parent is the same program, and sends this type.
    const [{ config, routing, specs }] = (await once(process, "message")) as [DownloadRequest];
    // If memory runs out, the kernel should end this process and not the server. A sandbox may forbid the write.
    await writeFile("/proc/self/oom_score_adj", MAX_OOM_SCORE).catch(() => {});
    const dial = createDialer(config, routing, new Problems(""));
    for await (const outcome of updateLists(
      { dial, idleTimeoutSeconds: DEFAULT_IDLE_TIMEOUT_SECONDS },
      config,
      specs,
    )) {
      await new Promise((sent) => process.send?.(outcome, sent));
    }
    process.exit();
  },
};
