import { version } from "../../package.json";
import { consoleSink } from "../observe/console.ts";
import { Log } from "../observe/log.ts";
import { Source } from "../query/answer.ts";
import { loadPlan } from "../runtime/plan.ts";
import { Service } from "../runtime/service.ts";
import { Clock } from "../system/clock.ts";
import { checkConfig } from "./check-config.ts";
import { type Command, parse, UsageError } from "./command.ts";

export const command: Command = {
  usage: `Usage: resolver [options]
       resolver COMMAND [options]

Without a command, serves DNS until it is stopped.

  --config FILE    The configuration. By default resolver.toml or dnscrypt-proxy.toml,
                   in the working directory, beside the binary or in /etc/resolver
  --check-config   Load and verify everything, print a summary, and exit
  --version        Print the version
  --help           Print this text, or a command's

Commands:
  explain          Tell what would happen to a query, and why
  lists            Count the rules in each list, or download the lists`,

  async run(args) {
    const options = { "check-config": { type: "boolean" }, version: { type: "boolean" } } as const;
    const { values, positionals, configFile } = parse(args, options);
    if (positionals.length > 0) throw new UsageError(`unknown command '${positionals[0]}'`);
    if (values.version) return console.log(version);
    return values["check-config"] ? checkConfig(configFile()) : serve(configFile());
  },
};

/** Serves until SIGINT or SIGTERM. */
async function serve(configFile: string): Promise<void> {
  const stopped = new Promise((resolve) => process.once("SIGINT", resolve).once("SIGTERM", resolve));
  const log = new Log(consoleSink());
  const started = loadPlan(configFile).then((plan) => Service.start(plan, new Clock(), log));
  process.on("SIGHUP", () => void started.then((service) => service.reload()).catch(() => {}));
  const service = await started;
  await stopped;
  await service.stop();
  const [cached, forwarded, failed] = [Source.Cache, Source.Upstream, Source.Failed].map((source) =>
    service.counters.total(source),
  );
  log.notice(`stopped after ${cached} cached, ${forwarded} forwarded and ${failed} failed answers`);
  // A thread that is stuck in a system call would keep the process alive.
  process.exit(0);
}
