/** The entry point of a worker thread. */
import { Level } from "../../observe/log.ts";
import { adoptedFds, forgetAdopted } from "../../system/adopted-sockets.ts";
import { messageOf } from "../../system/errors.ts";
import { SerialQueue } from "../../system/serial-queue.ts";
import { Calls, type Envelope } from "../common/calls.ts";
import type { MainCalls, WorkerCalls } from "../common/messages.ts";
import { fetchKeys } from "./fetch-keys.ts";
import { ServingWorker } from "./worker.ts";

declare const self: Worker;

let worker: ServingWorker | undefined;
const queue = new SerialQueue();

const calls: WorkerCalls = {
  configure: (number, setup) =>
    queue.run(async () => {
      if (worker === undefined) worker = await ServingWorker.start(number, setup, main);
      else await worker.reconfigure(setup);
    }),
  listen: (addresses, queues) => queue.run(() => worker?.listeners.listen(addresses, queues) ?? []),
  change: (change) => queue.run(() => worker?.change(change)),
  adoptedFds: () => adoptedFds,
  tops: () => worker?.engine.tops?.counts(),
  fetchKeys: async (zone, avoid) => worker && fetchKeys(worker.engine, zone, avoid),
  drain: async () => worker?.drain(),
};

const main: Calls<MainCalls> = new Calls((envelope) => self.postMessage(envelope), calls);
self.onmessage = ({ data }: MessageEvent<Envelope>): void => main.receive(data);
process.on("exit", forgetAdopted);
// What a plugin's timer or forgotten promise throws must not cost the worker its connections.
for (const event of ["uncaughtException", "unhandledRejection"]) {
  process.on(event, (error: unknown) => main.tell("log", Level.Error, `uncaught in a worker: ${messageOf(error)}`));
}
