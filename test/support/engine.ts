/** One worker's engine in the calling thread, where its calls and its garbage can be counted. */
import { setImmediate } from "node:timers/promises";
import { UdpListener } from "../../src/listeners/udp.ts";
import { libc } from "../../src/system/libc.ts";
import { encodeSockaddr, Family, SocketType } from "../../src/system/sockaddr.ts";
import { Log } from "../../src/observe/log.ts";
import { buildEngine } from "../../src/runtime/worker/engine.ts";
import { loadPlan } from "../../src/runtime/main/plan/plan.ts";
import { allocateShared } from "../../src/runtime/common/shared.ts";
import { Clock } from "../../src/system/clock.ts";
import { directoryOf } from "../../src/zones/directory.ts";
import { ask } from "./dns.ts";
import { freePort, scratchFolder } from "./harness.ts";
import { configFor } from "./resolver.ts";

const [SOL_SOCKET, SO_RCVBUF] = [1, 8];
/** What an unprivileged process gets by default. It holds about 500 queries. */
const BUFFER_BYTES = 212_992;

const STEP_SECONDS = 0.01;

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

/** An engine behind a UDP listener. Its `pass` moves the clock in small steps, so that each deadline fires in turn. */
export async function resolverInThread(toml, upstreams = [], { batching = true } = {}) {
  const stack = new DisposableStack();
  const engine = stack.use(await engineFor(toml, upstreams));
  const port = await freePort();
  const fd = libc.socket(Family.IPv4, SocketType.Udp, 0);
  stack.defer(() => libc.close(fd));
  libc.setsockopt(fd, SOL_SOCKET, SO_RCVBUF, Int32Array.of(BUFFER_BYTES), 4);
  libc.bind(fd, encodeSockaddr("127.0.0.1", Uint8Array.of(127, 0, 0, 1), port), 28);
  const listener = await UdpListener.open(fd, batching, engine);
  stack.defer(() => listener.close());
  async function pass(seconds) {
    const { clock, deadlines, forwarder } = engine;
    for (const end = clock.now() + 1000 * seconds; clock.now() < end; await setImmediate()) {
      clock.advance(STEP_SECONDS);
      deadlines.maintain();
      forwarder.maintain();
    }
  }
  return Object.assign(stack, { port, listener, clock: engine.clock, pass, ask: (name) => ask(port, name) });
}
