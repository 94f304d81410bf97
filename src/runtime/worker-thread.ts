/** The entry point of a worker thread. */
import { messageOf } from "../system/errors.ts";
import { Level } from "../observe/log.ts";
import { Calls, type Envelope } from "./calls.ts";
import type { MainCalls, WorkerCalls } from "./messages.ts";
import { ServingWorker } from "./worker.ts";

declare const self: Worker;

let worker: ServingWorker | undefined;
let queue = Promise.resolve();

function inTurn(step: () => void | Promise<void>): Promise<void> {
  const done = queue.then(step);
  queue = done.catch(() => {});
  return done;
}

const calls: WorkerCalls = {
  configure: (number, setup) =>
    inTurn(async () => {
      if (worker === undefined) worker = await ServingWorker.start(number, setup, main);
      else await worker.reconfigure(setup);
    }),
  listen: (sockets) => inTurn(() => worker?.listen(sockets)),
  setZone: (zone) => inTurn(() => worker?.setZone(zone)),
};

const main: Calls<MainCalls> = new Calls((envelope) => self.postMessage(envelope), calls);
self.onmessage = ({ data }: MessageEvent<Envelope>): void => main.receive(data);
// A promise that a plugin forgot about must not cost the worker its connections.
process.on("unhandledRejection", (error) => main.tell("log", Level.Error, `unhandled rejection: ${messageOf(error)}`));
