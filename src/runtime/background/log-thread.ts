/** The entry point of the thread that writes the query logs. It carries out one order at a time. */
import { Scribe } from "../../observe/logs/scribe.ts";
import type { LogMessage, LogOrder, LogReport } from "../../observe/logs/writer.ts";
import { Clock } from "../../system/clock.ts";
import { messageOf } from "../../system/errors.ts";

declare const self: Worker;

const report = (message: LogReport): void => self.postMessage(message);
let scribe: Scribe | undefined;
let queue = Promise.resolve();

async function carryOut({ id, settings, memory, clock }: LogOrder): Promise<void> {
  if (scribe === undefined) {
    scribe = new Scribe(memory, new Clock(clock), (warning) => report({ warning }));
    if (id > 1) scribe.discardLeftovers();
  }
  report({ id, failure: await scribe.configure(settings).then(() => undefined, messageOf) });
}

self.addEventListener("message", ({ data }: MessageEvent<LogMessage>) => {
  if ("id" in data) queue = queue.then(() => carryOut(data));
  else if (scribe !== undefined) scribe.devices = data.devices;
});
