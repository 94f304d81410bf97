/** What `resolver explain` needs besides the configuration. */
import { allocateShared } from "../runtime/common/shared.ts";
import { validating } from "../runtime/common/validation.ts";
import { type Decisions, savedDecisions } from "../runtime/main/decisions.ts";
import type { AnswerSource } from "../runtime/main/explain.ts";
import type { Plan } from "../runtime/main/plan/plan.ts";
import { Clock } from "../system/clock.ts";
import { Deadlines } from "../system/deadlines.ts";
import { messageOf } from "../system/errors.ts";
import { Forwarder } from "../upstreams/forwarder.ts";
import { directoryOf } from "../zones/directory.ts";
import { AdminClient } from "./admin-client.ts";
import { printError, warningLog } from "./print.ts";

const ADMIN_TIMEOUT_MS = 2000;
const MAINTAIN_EVERY_MS = 100;
const NONE: Decisions = { paused: [], overrides: [] };

/** The running resolver's pauses and overrides, or else the saved ones. */
export async function decisionsFor(
  { config }: Plan,
  file: string,
): Promise<{ decisions: Decisions; running?: AdminClient }> {
  if (config.admin !== undefined) {
    try {
      const running = new AdminClient(file);
      // A resolver of an earlier release gives no overrides.
      const { pauses, overrides = [] } = await running.call("blocking", undefined, ADMIN_TIMEOUT_MS);
      return { decisions: { paused: pauses.map(({ group }) => group), overrides }, running };
    } catch (error) {
      printError(`note: going by the files alone: ${messageOf(error)}`);
    }
  }
  try {
    return { decisions: config.state_dir === undefined ? NONE : savedDecisions(config.state_dir, new Clock()) };
  } catch (error) {
    printError(`note: leaving out the saved pauses and overrides: ${messageOf(error)}`);
    return { decisions: NONE };
  }
}

/** Asks as a worker would, with the same servers, relays and validation. */
export function fromUpstreams(plan: Plan): AnswerSource & Disposable {
  const { config, routing } = plan;
  const clock = new Clock();
  const log = warningLog();
  const deadlines = new Deadlines(clock);
  const shared = allocateShared({ ...plan, config: { ...config, cache_size: 1 } }, clock);
  const secret = shared.cache.seed.join();
  const forwarder = new Forwarder({
    config,
    routing,
    health: shared.health,
    probes: false,
    secret,
    deadlines,
    clock,
    log,
  });
  const upstreams = validating(
    forwarder,
    { plan, shared, zones: directoryOf(plan.zones) },
    { number: 1, deadlines, log },
  );
  const maintenance = setInterval(() => {
    deadlines.maintain();
    forwarder.maintain();
  }, MAINTAIN_EVERY_MS);
  return {
    kind: "asked",
    find(query) {
      query.now = clock.seconds();
      return new Promise((resolve) =>
        upstreams.ask({ query, settle: (answer) => resolve(answer.copy()) }, clock.now() + config.timeout),
      );
    },
    [Symbol.dispose]() {
      clearInterval(maintenance);
      forwarder.close();
    },
  };
}
