/** The thread's end of `inThread` and `loadInThread`. */
import { Problems } from "../../config/problems.ts";
import { limitPipeWait } from "../../system/files.ts";
import { closeLibc } from "../../system/libc.ts";

declare const self: Worker;

export interface Loaded<Result> extends Pick<Problems, "errors" | "warnings" | "files"> {
  result: Result;
}

export function runOneJob<Args extends unknown[]>(job: (...args: Args) => unknown): void {
  self.onmessage = ({ data }: MessageEvent<{ args: Args; pipeWaitMs: number }>): void => {
    limitPipeWait(data.pipeWaitMs);
    const result = job(...data.args);
    closeLibc();
    Bun.gc(true);
    self.postMessage(result);
  };
}

export function runLoader<Input, Result>(load: (input: Input, problems: Problems) => Result): void {
  runOneJob((input: Input, configFile: string): Loaded<Result> => {
    const problems = new Problems(configFile);
    const result = load(input, problems);
    return { result, errors: problems.errors, warnings: problems.warnings, files: problems.files };
  });
}
