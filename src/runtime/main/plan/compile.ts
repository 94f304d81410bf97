/** Compiles large inputs, each in a thread of its own, which holds up no query and frees its garbage as it ends. */
import type { Problems } from "../../../config/problems.ts";
import type { Config } from "../../../config/schema.ts";
import type { CompiledLists, ListSpec } from "../../../policy/lists/types.ts";
import { type LocalNames, localSettingsOf } from "../../../policy/local/load.ts";
import { pipeWaitMs } from "../../../system/files.ts";
import { startThread, type ThreadName } from "../../../system/threads.ts";
import type { ZoneData } from "../../../zones/zone-data.ts";
import type { Loaded } from "../../background/one-job.ts";

/** Far more than the largest lists take. It ends the wait for a read that hangs, as on a lost network mount. */
const MAX_MINUTES = 10;

/** If nothing has changed since `previous`, that is the result. */
export async function compileListsInThread(
  specs: ListSpec[],
  schedules: string[],
  previous?: CompiledLists,
): Promise<CompiledLists> {
  const args = [specs, schedules, previous?.fingerprint];
  const compiled = (await inThread<CompiledLists | null>("compile", "the lists", args)) ?? previous;
  if (compiled === undefined) throw new Error("the lists could not be compiled: its thread gave nothing");
  return compiled;
}

export async function compileLocalNames(config: Config, problems: Problems): Promise<LocalNames> {
  const settings = localSettingsOf(config);
  return settings === undefined ? { cloaks: [] } : loadInThread("local-names", "the local names", settings, problems);
}

export async function compileZones({ zone }: Config, problems: Problems): Promise<ZoneData[]> {
  return zone.length === 0 ? [] : loadInThread("zones", "the zones", { zone }, problems);
}

async function loadInThread<Result>(name: ThreadName, what: string, input: unknown, into: Problems): Promise<Result> {
  const { result, errors, warnings, files } = await inThread<Loaded<Result>>(name, what, [input, into.configFile]);
  for (const error of errors) into.errors.push(error);
  for (const warning of warnings) into.warnings.push(warning);
  for (const [path, version] of files) into.files.getOrInsert(path, version);
  return result;
}

function inThread<Result>(name: ThreadName, what: string, args: unknown[]): Promise<Result> {
  const thread = startThread(name);
  let compiled: Result | undefined;
  let cause = "its thread ended early";
  thread.onmessage = ({ data }: MessageEvent<Result>): void => {
    compiled = data;
    thread.terminate();
  };
  thread.onerror = ({ message }): void => void (cause = message);
  thread.postMessage({ args, pipeWaitMs });
  // It settles only once the thread has closed. One started sooner would inherit its memory, and never free it.
  return new Promise((resolve, reject) => {
    const fail = (why: string): void => reject(new Error(`${what} could not be compiled: ${why}`));
    const deadline = setTimeout(() => {
      thread.terminate();
      fail(`they were not read within ${MAX_MINUTES} minutes; check their disk`);
    }, MAX_MINUTES * 60_000);
    thread.addEventListener("close", () => {
      clearTimeout(deadline);
      if (compiled === undefined) fail(cause);
      else resolve(compiled);
    });
  });
}
