import { consoleSink } from "../observe/console.ts";
import { Log } from "../observe/log.ts";
import { Source } from "../query/answer.ts";
import { loadPlan } from "../runtime/plan.ts";
import { Service } from "../runtime/service.ts";
import { Clock } from "../system/clock.ts";

/** Serves until SIGINT or SIGTERM. */
export async function serve(configFile: string): Promise<void> {
  const stopped = new Promise((resolve) => process.once("SIGINT", resolve).once("SIGTERM", resolve));
  const plan = await loadPlan(configFile);
  const log = new Log(consoleSink(), plan.config.log_level);
  const service = await Service.start(plan, new Clock(), log);
  process.on("SIGHUP", () => log.warn("SIGHUP is ignored; restart to apply a new configuration"));
  await stopped;
  await service.stop();
  const [cached, forwarded, failed] = [Source.Cache, Source.Upstream, Source.Failed].map((source) =>
    service.counters.total(source),
  );
  log.notice(`stopped after ${cached} cached, ${forwarded} forwarded and ${failed} failed answers`);
}
