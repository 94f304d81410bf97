/** One worker's engine in the calling thread, where its calls and its garbage can be counted. */
import { Log } from "../../src/observe/log.ts";
import { buildEngine } from "../../src/runtime/worker/engine.ts";
import { loadPlan } from "../../src/runtime/main/plan/plan.ts";
import { allocateShared } from "../../src/runtime/common/shared.ts";
import { Clock } from "../../src/system/clock.ts";
import { directoryOf } from "../../src/zones/directory.ts";
import { scratchFolder } from "./harness.ts";
import { configFor } from "./resolver.ts";

export async function engineFor(toml, upstreams) {
  using folder = scratchFolder({ "resolver.toml": configFor(5398, toml, upstreams) });
  const plan = await loadPlan(folder.path("resolver.toml"));
  const [clock, log] = [new Clock(), new Log(() => {})];
  const setup = {
    plan,
    shared: allocateShared(plan, clock),
    zones: directoryOf(plan.zones),
    paused: [],
    overrides: [],
  };
  const parts = { number: 1, main: { tell() {} }, log };
  const engine = await buildEngine(setup, parts);
  /** The engine that a reload puts in the place of `previous`. */
  const rebuild = (previous) => buildEngine({ ...setup, plan: { ...plan } }, { ...parts, previous });
  return { ...engine, rebuild, config: plan.config, clock, log, [Symbol.dispose]: () => engine.forwarder.close() };
}
