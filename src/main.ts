/** Arguments in, one command out. */
import { type Command, UsageError } from "./cli/command.ts";
import { ConfigError } from "./config/problems.ts";
import { printable } from "./observe/console.ts";
import { messageOf } from "./system/errors.ts";

type Loader = () => Promise<{ command: Command }>;

/** Loaded on demand, so that serving carries none of them. */
const COMMANDS = new Map<string, Loader>([
  ["allow", async () => ({ command: (await import("./cli/override.ts")).commandFor("allow") })],
  ["block", async () => ({ command: (await import("./cli/override.ts")).commandFor("block") })],
  ["blocking", () => import("./cli/blocking.ts")],
  ["cache", () => import("./cli/cache.ts")],
  ["doctor", () => import("./cli/doctor.ts")],
  ["healthcheck", () => import("./cli/healthcheck.ts")],
  ["import", () => import("./cli/import.ts")],
  ["log", () => import("./cli/log.ts")],
  ["query", () => import("./cli/query.ts")],
  ["reload", () => import("./cli/reload.ts")],
  ["schema", () => import("./cli/schema.ts")],
  ["top", () => import("./cli/top.ts")],
  ["explain", () => import("./cli/explain.ts")],
  ["lists", () => import("./cli/lists.ts")],
  ["refresh-child", () => import("./cli/update/child.ts")],
]);
const serve: Loader = () => import("./cli/serve.ts");

const EXIT_FAILURE = 1;
const EXIT_USAGE = 2;

/** What follows one of these is its value, even if a command has the same name. */
const TAKES_VALUE = /^--?(config|resolve|pidfile|loglevel|logfile|netprobe-timeout|service)$/;

const args = process.argv.slice(2);
const nameAt = args.findIndex((arg, at) => !arg.startsWith("-") && !TAKES_VALUE.test(args[at - 1] ?? ""));
const name = COMMANDS.has(args[nameAt]) ? args.splice(nameAt, 1)[0] : "";

try {
  const { command } = await (COMMANDS.get(name) ?? serve)();
  if (args.some((arg) => /^--?h(elp)?$/.test(arg))) console.log("%s", command.usage);
  else await command.run(args);
} catch (error) {
  const lines = error instanceof ConfigError ? error.errors : [messageOf(error)];
  for (const line of lines) console.error("error: %s", printable(line));
  if (error instanceof UsageError) console.error("See %s --help.", `resolver ${name}`.trim());
  process.exit(error instanceof UsageError ? EXIT_USAGE : EXIT_FAILURE);
}
