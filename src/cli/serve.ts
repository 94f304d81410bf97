import { version } from "../../package.json";
import { setFromCommandLine } from "../config/load.ts";
import type { Config } from "../config/schema.ts";
import { applicationSink, consoleSink, settleConsole } from "../observe/console.ts";
import { Level, Log } from "../observe/log.ts";
import { isSuccessor } from "../runtime/main/inherit.ts";
import { loadPlan, type Plan } from "../runtime/main/plan/plan.ts";
import { runUntilStopped } from "../runtime/main/run.ts";
import { messageOf } from "../system/errors.ts";
import { type Command, parse, UsageError } from "./command.ts";
import { FLAGS, NO_SERVICE_MANAGER, settingsFrom } from "./compat/flags.ts";

export const command: Command = {
  usage: `Usage: resolver [options]
       resolver COMMAND [options]

Without a command, serves DNS until it is stopped.

  --config FILE    The configuration. By default resolver.toml or dnscrypt-proxy.toml,
                   in the working directory, beside the binary or in /etc/resolver
  --check-config   Load and verify everything, print a summary, and exit
  --version        Print the version
  --pidfile FILE   Keep the process ID in this file
  --help           Print this text, or a command's

dnscrypt-proxy's options work too, and every option takes one dash or two:
  -check           The same as --check-config
  -list, -list-all Print the servers in use, or all; with -include-relays and -json
  -resolve NAME[,SERVER]
                   Look a name up through the running resolver
  -show-certs      Print the certificate hashes of the DoH and DoT servers
  -loglevel 0-6, -logfile FILE, -syslog, -logfile-truncate, -netprobe-timeout SECONDS
                   Stand in for keys that the configuration leaves out

Commands:
  query            Ask the resolver, or one of its upstreams
  explain          Tell what would happen to a query, and why
  top              Watch the running resolver
  log              Show or follow the latest queries
  allow, block     Allow or block a name at once
  blocking         Pause or resume blocking
  cache            Show or flush the cache
  reload           Load the configuration again
  healthcheck      Exit with 0 if the resolver answers
  lists            Count the rules in each list, or download the lists
  doctor           Check this host and the upstreams
  import           Convert another DNS server's configuration
  schema           Print the configuration's JSON Schema, for editors`,

  async run(args) {
    const { values, positionals, configFile } = parse(args, FLAGS);
    if (positionals.length > 0) throw new UsageError(`unknown command '${positionals[0]}'`);
    if (values.version) return console.log(version);
    if (values.service !== undefined) throw new Error(NO_SERVICE_MANAGER);
    setFromCommandLine(settingsFrom(values));

    if (values.resolve !== undefined) return (await import("./compat/resolve.ts")).resolve(values.resolve, configFile);
    if (values.list || values["list-all"]) return (await import("./compat/list.ts")).list(configFile(), values);
    if (values.json || values["include-relays"])
      throw new UsageError("-json and -include-relays go with -list or -list-all");
    if (values.check || values["check-config"]) return (await import("./check-config.ts")).checkConfig(configFile());
    if (values["show-certs"] || process.env.SHOW_CERTS)
      return (await import("./compat/certs.ts")).showCerts(configFile());
    return serve(configFile(), values.pidfile);
  },
};

async function serve(configFile: string, pidFile: string | undefined): Promise<void> {
  let sink = consoleSink();
  const log = new Log((level, message) => sink(level, message));
  let restorePidFile: (() => void) | undefined;
  let format: Config["log_format"] = "text";
  const load = async (): Promise<Plan> => {
    const plan = await loadPlan(configFile);
    format = plan.config.log_format;
    sink = applicationSink({ ...plan.config, log_file_latest: plan.config.log_file_latest && !isSuccessor() });
    if (pidFile) restorePidFile = (await import("./compat/pidfile.ts")).keepPidFile(pidFile, log);
    return plan;
  };
  const fail = (error: unknown): void => {
    if (format === "text") throw error;
    consoleSink(format)(Level.Error, messageOf(error));
    process.exitCode = 1;
  };
  await runUntilStopped(load, log, () => restorePidFile?.())
    .catch(fail)
    .finally(settleConsole);
  // A thread that is stuck in a system call would keep the process alive.
  process.exit();
}
