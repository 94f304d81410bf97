/** The entry point of the thread that writes the query logs. It takes one request at a time. */
import type { LogMessage, LogReport, LogRequest } from "../../observe/logs/thread.ts";
import { LogWriter } from "../../observe/logs/writer.ts";
import { Clock } from "../../system/clock.ts";
import { messageOf } from "../../system/errors.ts";
import { SerialQueue } from "../../system/serial-queue.ts";

declare const self: Worker;

const report = (message: LogReport): void => self.postMessage(message);
let writer: LogWriter | undefined;
const queue = new SerialQueue();

async function carryOut({ id, settings, memory, clock }: LogRequest): Promise<void> {
  if (writer === undefined) {
    writer = new LogWriter(memory, new Clock(clock), (warning) => report({ warning }));
    if (id > 1) writer.discardLeftovers();
  }
  report({ id, failure: await writer.configure(settings).then(() => undefined, messageOf) });
}

self.addEventListener("message", ({ data }: MessageEvent<LogMessage>) => {
  if ("id" in data) void queue.run(() => carryOut(data));
  else if (writer !== undefined) writer.devices = data.devices;
});
