/** Runs one target, and says what counts as a failure. */
import { heapSize } from "bun:jsc";
import { mutator } from "./mutator.ts";

/** Processor time, so that a busy machine fails nothing. The largest zone allowed takes about half of it. */
const MAX_INPUT_CPU_MS = 5000;
const MAX_GROWTH_BYTES = 16 << 20;
/** The share of the inputs that may fill caches before memory must be flat. */
const WARM_UP = 0.25;
const ENGINE_WORDING =
  /is not (an object|a function|iterable|defined)|\(evaluating '|call stack size|out of (memory|bounds|range\. It)|Invalid (typed )?array length|Cannot (destructure|convert)/i;

/** For parsers that catch everything and report its message: the engine's own errors are still faults. */
export function checkComplaint(message) {
  if (ENGINE_WORDING.test(message)) throw new TypeError(`reported as bad input: ${message}`);
}

/** A refusal is a plain `Error`, or of the class given. Its subclasses, such as `TypeError`, are faults. */
export const throwing =
  (kind = Error) =>
  (error) =>
    error?.constructor === kind;

export const describeInput = (input) =>
  `  hex: ${input.toString("hex")}\n  text: ${JSON.stringify(input.toString("latin1")).replaceAll(/[^ -~]/g, "?")}`;

const cpuMs = ({ user, system } = process.cpuUsage()) => (user + system) / 1000;

function liveBytes() {
  Bun.gc(true);
  return heapSize();
}

/**
 * `open` gives the target: its valid `seeds`, `run(input)`, which gives whether the input was accepted, and
 * `refusal(error)` if it refuses by throwing. Gives the number of inputs accepted, or throws at the first failure.
 */
export async function fuzz(open, { inputs, seed, onInput = (_) => {} }) {
  const { seeds, run, refusal } = await open();
  const samples = seeds.map((sample) => Buffer.from(sample));
  const isText = typeof seeds[0] === "string";

  async function accepts(input, label) {
    onInput(input);
    const started = cpuMs();
    let accepted = false;
    try {
      accepted = Boolean(await run(isText ? input.toString() : Buffer.from(input)));
    } catch (error) {
      if (!refusal?.(error)) throw new Error(`${label}: ${error.stack}\n${describeInput(input)}`, { cause: error });
    }
    if (cpuMs() - started > MAX_INPUT_CPU_MS) throw new Error(`${label} took too long\n${describeInput(input)}`);
    return accepted;
  }

  for (const sample of samples) {
    if (!(await accepts(sample, "a valid input")))
      throw new Error(`a valid input was refused\n${describeInput(sample)}`);
  }
  const next = mutator(seed, samples, isText);
  let accepted = 0;
  let warmBytes = 0;
  for (let index = 0; index < inputs; index++) {
    if (index === Math.floor(inputs * WARM_UP)) warmBytes = liveBytes();
    if (await accepts(next(), `input ${index + 1} of seed ${seed}`)) accepted++;
  }
  const growth = liveBytes() - warmBytes;
  // A last call keeps the target's state alive until it has been measured.
  await accepts(samples[0], "a valid input");
  if (growth > MAX_GROWTH_BYTES) throw new Error(`the heap grew by ${growth} bytes with seed ${seed}`);
  return accepted;
}
