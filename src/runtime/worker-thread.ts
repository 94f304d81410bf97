/** The entry point of a worker thread. */
import { Log } from "../observe/log.ts";
import type { FromWorker, ToWorker } from "./messages.ts";
import { ServingWorker } from "./worker.ts";

declare const self: Worker;

const tell = (message: FromWorker): void => self.postMessage(message);
let worker: ServingWorker | undefined;

self.onmessage = async ({ data: message }: MessageEvent<ToWorker>): Promise<void> => {
  switch (message.kind) {
    case "start": {
      const least = message.setup.plan.config.log_level;
      worker = new ServingWorker(
        message.setup,
        new Log((level, message) => tell({ kind: "log", level, message }), least),
      );
      return;
    }
    case "listen":
      await worker?.listen(message.sockets);
      return tell({ kind: "listening" });
  }
};
