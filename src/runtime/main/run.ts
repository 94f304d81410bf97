/** The serving process: its signals, and its notifications to systemd. */
import type { Log } from "../../observe/log.ts";
import { Source } from "../../query/answer.ts";
import { Clock } from "../../system/clock.ts";
import { messageOf } from "../../system/errors.ts";
import { limitPipeWait } from "../../system/files.ts";
import { notifyServiceManager } from "../../system/notify.ts";
import { type HandoverState, inherit, startSuccessor } from "./inherit.ts";
import type { Plan } from "./plan/plan.ts";
import { Service } from "./service.ts";
import { watchSuccessor } from "./successor.ts";

/** The start waits for a pipe without limit. A reload must not, since it would block this thread or later reloads. */
const RELOAD_PIPE_WAIT_MS = 2000;

/** Serves until SIGINT or SIGTERM. SIGHUP reloads, and SIGUSR2 hands over to the binary now at this one's path. */
export async function runUntilStopped(load: () => Promise<Plan>, log: Log, onCarryingOn: () => void): Promise<void> {
  const inheritance = inherit();
  // No variable holds the first plan, so that a reload frees its lists.
  const started = load().then((plan) => Service.start(plan, new Clock(), log, inheritance));
  const onSignal = (signal: NodeJS.Signals, action: (service: Service) => Promise<unknown>): void => {
    const report = (error: unknown): void => log.error(`${signal}: ${messageOf(error)}`);
    process.on(signal, () => void started.then((service) => action(service).catch(report)).catch(() => {}));
  };
  let handover: Promise<void> | undefined;
  const succeed = async (state: HandoverState): Promise<void> => {
    const successor = startSuccessor(state);
    log.notice(`handing over to process ${successor.pid}`);
    const fault = await watchSuccessor(successor, stopped);
    log.error(`SIGUSR2: the new process ${fault}; this one carries on`);
    notifyServiceManager(`MAINPID=${process.pid}`);
    onCarryingOn();
  };
  onSignal("SIGHUP", (service) => service.reload());
  onSignal("SIGUSR2", (service) => (handover ??= service.handOver(succeed).finally(() => (handover = undefined))));
  // Log rotation scripts send it to many daemons, and by default it kills.
  process.on("SIGUSR1", () => log.notice("SIGUSR1 is ignored; SIGHUP reloads, and reopens the query logs"));
  const stopped = stopSignal();

  const service = await started;
  limitPipeWait(RELOAD_PIPE_WAIT_MS);
  notifyServiceManager(`READY=1\nMAINPID=${process.pid}`);
  if (inheritance.predecessor !== undefined) process.kill(inheritance.predecessor, "SIGTERM");
  // A successor sends SIGTERM too. It already serves on these sockets, and waits for the admin port.
  if ((await stopped) === "SIGTERM" && handover === undefined) await delayShutdown(service.withdraw(), log);
  log.notice("draining");
  await service.drain();
  await service.stop();
  const total = (source: Source): number => service.parts.counters.total(source);
  log.notice(
    `stopped after ${total(Source.Cache)} cached, ${total(Source.Upstream)} forwarded and ${total(Source.Failed)} failed answers`,
  );
}

function stopSignal(): Promise<NodeJS.Signals> {
  return new Promise((resolve) => {
    for (const signal of ["SIGINT", "SIGTERM"] as const) process.once(signal, () => resolve(signal));
  });
}

/** A load balancer goes on sending queries until it has seen that this resolver is not ready. */
async function delayShutdown(seconds: number, log: Log): Promise<void> {
  if (seconds === 0) return;
  log.notice(`no longer ready; serving for ${seconds} s more, or until another signal`);
  await Promise.race([Bun.sleep(1000 * seconds), stopSignal()]);
}
