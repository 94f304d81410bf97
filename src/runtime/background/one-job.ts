/** The thread's end of `inThread`. */
import { closeLibc } from "../../system/libc.ts";

declare const self: Worker;

export function runOneJob<Order, Result>(work: (order: Order) => Result): void {
  self.onmessage = ({ data }: MessageEvent<Order>): void => {
    const result = work(data);
    closeLibc();
    Bun.gc(true);
    self.postMessage(result);
  };
}
