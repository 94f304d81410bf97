/** `resolver lists update`: the only code that downloads. */
import { constants } from "node:os";
import type { Problems } from "../../config/problems.ts";
import type { Config } from "../../config/schema.ts";
import type { ListSpec } from "../../policy/lists/types.ts";
import { messageOf } from "../../system/errors.ts";
import { mirrorsOf } from "../../upstreams/catalog/source.ts";
import { createDialer } from "./dial.ts";
import type { Client } from "./download.ts";
import { updateList } from "./list.ts";
import { updateSource } from "./source.ts";

export interface Outcome {
  key: string;
  failed: boolean;
  text: string;
}

/** Updates each source and list in turn, whatever became of the others. */
export async function* updateAll(
  config: Config,
  specs: ListSpec[],
  problems: Problems,
  patienceSeconds: number,
): AsyncGenerator<Outcome> {
  const client: Client = { dial: createDialer(config, problems), patienceSeconds };
  // A setting in error has fallen back to its default, which for a proxy is to go without.
  problems.throwIfAny();
  // Unlike death by a signal, an exit removes the drafts.
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
    process.once(signal, () => process.exit(128 + constants.signals[signal]));
  }
  for (const [name, source] of Object.entries(config.sources)) {
    const key = `sources.${name}`;
    if (mirrorsOf(source).length > 0) yield outcomeOf(key, updateSource(client, key, source));
  }
  const schedules = Object.keys(config.schedules);
  for (const spec of specs) {
    const url = config.lists[spec.name]?.url;
    if (url !== undefined) yield outcomeOf(`lists.${spec.name}`, updateList(client, spec, new URL(url), schedules));
  }
}

function outcomeOf(key: string, update: Promise<string>): Promise<Outcome> {
  return update.then(
    (text) => ({ key, failed: false, text }),
    (error: unknown) => ({ key, failed: true, text: messageOf(error) }),
  );
}
