/** `scripts/fuzz`. Each target runs in a thread, so that this one can name an input that never returns. */
import { parseArgs } from "node:util";
import { isMainThread, parentPort, Worker, workerData } from "node:worker_threads";
import { describeInput, fuzz } from "./fuzz.ts";
import { MAX_INPUT_BYTES } from "./mutator.ts";
import { TARGETS } from "./targets.ts";

const USAGE = `usage: scripts/fuzz [target…] [--inputs N] [--seed S]\ntargets: ${Object.keys(TARGETS).join(" ")}`;
const HANG_MS = 30_000;

const enum Progress {
  Count,
  Length,
}

async function work({ name, inputs, seed, progress, current }) {
  const onInput = (input) => {
    current.set(input);
    progress[Progress.Length] = input.length;
    progress[Progress.Count]++;
  };
  const outcome = await fuzz(TARGETS[name], { inputs, seed, onInput }).then(
    (accepted) => ({ accepted }),
    (error) => ({ failure: error.message }),
  );
  parentPort.postMessage(outcome);
}

function supervise(name, inputs, seed) {
  const progress = new Int32Array(new SharedArrayBuffer(8));
  const current = new Uint8Array(new SharedArrayBuffer(MAX_INPUT_BYTES));
  const worker = new Worker(import.meta.path, { workerData: { name, inputs, seed, progress, current } });
  const { promise, resolve } = Promise.withResolvers();
  const fail = (cause) =>
    resolve({ failure: `${cause}\n${describeInput(Buffer.from(current.slice(0, progress[Progress.Length])))}` });
  let seen = -1;
  const watchdog = setInterval(() => {
    if (seen === progress[Progress.Count]) fail("an input hangs");
    seen = progress[Progress.Count];
  }, HANG_MS);
  worker.on("message", resolve).on("error", (error) => fail(error.stack));
  return promise.finally(() => {
    clearInterval(watchdog);
    void worker.terminate();
  });
}

function readArguments() {
  const options = {
    inputs: { type: "string", default: "1000000" },
    seed: { type: "string", default: "1" },
    help: { type: "boolean" },
  };
  const { values, positionals } = parseArgs({ options, allowPositionals: true });
  const unknown = positionals.find((name) => !Object.hasOwn(TARGETS, name));
  if (unknown !== undefined) throw new Error(`there is no target '${unknown}'`);
  for (const key of ["inputs", "seed"]) {
    if (!/^[1-9]\d{0,8}$/.test(values[key])) throw new Error(`--${key} takes a number from 1 to 999999999`);
  }
  const names = positionals.length > 0 ? positionals : Object.keys(TARGETS);
  return { names, inputs: Number(values.inputs), seed: Number(values.seed), help: values.help };
}

async function main({ names, inputs, seed, help }) {
  if (help) return console.log(USAGE);
  for (const name of names) {
    const started = performance.now();
    const { accepted, failure } = await supervise(name, inputs, seed);
    const seconds = ((performance.now() - started) / 1000).toFixed(1);
    if (failure) process.exitCode = 1;
    console.log(
      failure ? `${name} FAILED: ${failure}` : `${name}: ${inputs} inputs, ${accepted} accepted, ${seconds} s`,
    );
  }
}

if (isMainThread) {
  await Promise.try(readArguments).then(main, (error) => {
    console.error(`${error.message}\n${USAGE}`);
    process.exitCode = 2;
  });
  process.exit();
} else await work(workerData);
