/** The entry point of a worker thread. */
import { messageOf } from "../../system/errors.ts";
import { forgetAdopted, adoptedFds } from "../../system/adopted-sockets.ts";
import { Level } from "../../observe/log.ts";
import { Calls, type Envelope } from "../common/calls.ts";
import type { MainCalls, WorkerCalls } from "../common/messages.ts";
import { ServingWorker } from "./worker.ts";

declare const self: Worker;

let worker: ServingWorker | undefined;
let queue: Promise<unknown> = Promise.resolve();

function inTurn<Result>(step: () => Result | Promise<Result>): Promise<Result> {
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
  listen: (doors, queues) => inTurn(() => worker?.listeners.listen(doors, queues) ?? []),
  changeZone: (change) => inTurn(() => worker?.changeZone(change)),
  setDecisions: (decisions) => inTurn(() => worker?.setDecisions(decisions)),
  setDevices: (change) => inTurn(() => worker?.setDevices(change)),
  adoptedFds: () => adoptedFds,
  tops: () => worker?.tops(),
  fetchKeys: async (zone, avoid) => worker?.fetchKeys(zone, avoid),
  drain: async () => worker?.drain(),
};

const main: Calls<MainCalls> = new Calls((envelope) => self.postMessage(envelope), calls);
self.onmessage = ({ data }: MessageEvent<Envelope>): void => main.receive(data);
process.on("exit", forgetAdopted);
// What a plugin's timer or forgotten promise throws must not cost the worker its connections.
for (const event of ["uncaughtException", "unhandledRejection"]) {
  process.on(event, (error: unknown) => main.tell("log", Level.Error, `uncaught in a worker: ${messageOf(error)}`));
}
