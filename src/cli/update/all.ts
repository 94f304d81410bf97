/** The only code that downloads, for `resolver lists update` and for `refresh`. */
import { constants } from "node:os";
import { dirname } from "node:path";
import type { Problems } from "../../config/problems.ts";
import type { Config } from "../../config/schema.ts";
import type { ListSpec } from "../../policy/lists/types.ts";
import { findUser } from "../../runtime/main/privileges.ts";
import type { Outcome } from "../../runtime/main/refresh/child.ts";
import { makeStateDirectory } from "../../runtime/main/state.ts";
import { messageOf } from "../../system/errors.ts";
import { mirrorsOf } from "../../upstreams/catalog/source.ts";
import { createDialer } from "./dial.ts";
import type { Downloader } from "./download.ts";
import { usableRouting } from "./hosts.ts";
import { updateList } from "./list.ts";
import { updateSource } from "./source.ts";

export const DEFAULT_IDLE_TIMEOUT_SECONDS = 30;

/** Updates each source and list in turn, even if some fail. */
export async function* updateAll(
  config: Config,
  specs: ListSpec[],
  problems: Problems,
  idleTimeoutSeconds: number,
): AsyncGenerator<Outcome> {
  const connect = (): Downloader => ({
    dial: createDialer(config, usableRouting(config, problems.configFile), problems),
    idleTimeoutSeconds,
  });
  const downloader = connect();
  // An invalid setting has its default value by now, so a misspelt proxy would mean a direct download.
  problems.throwIfAny();
  exitOnSignals();
  for (const [name, source] of Object.entries(config.sources)) {
    const key = `sources.${name}`;
    if (mirrorsOf(source).length > 0) yield outcomeOf(key, updateSource(downloader, key, source));
  }
  const { state_dir: stateDirectory, user_name: userName } = config;
  if (
    stateDirectory !== undefined &&
    specs.some(({ files }) => files.some((file) => dirname(file) === stateDirectory))
  ) {
    makeStateDirectory(stateDirectory, userName && process.getuid?.() === 0 ? findUser(userName) : undefined);
  }
  // The routes are read again, since the sources may have added the first upstreams.
  yield* updateLists(connect(), config, specs);
}

/** Exit handlers remove partial downloads, and do not run if a signal kills the process. */
export function exitOnSignals(): void {
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
    process.once(signal, () => process.exit(128 + constants.signals[signal]));
  }
}

export async function* updateLists(downloader: Downloader, config: Config, specs: ListSpec[]): AsyncGenerator<Outcome> {
  const schedules = Object.keys(config.schedules);
  for (const spec of specs) {
    const url = config.lists[spec.name]?.url;
    if (url !== undefined) yield outcomeOf(`lists.${spec.name}`, updateList(downloader, spec, new URL(url), schedules));
  }
}

function outcomeOf(key: string, update: Promise<string>): Promise<Outcome> {
  return update.then(
    (text) => ({ key, failed: false, text }),
    (error: unknown) => ({ key, failed: true, text: messageOf(error) }),
  );
}
