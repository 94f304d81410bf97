/** Arguments in, one command out. */
import { parseArgs } from "node:util";
import { version } from "../package.json";
import { checkConfig } from "./cli/check-config.ts";
import { serve } from "./cli/serve.ts";
import { findConfigFile } from "./config/load.ts";
import { ConfigError } from "./config/problems.ts";
import { messageOf } from "./system/errors.ts";

const USAGE = `Usage: resolver [options]

Serves DNS until it is stopped.

  --config FILE    The configuration. By default resolver.toml or dnscrypt-proxy.toml,
                   in the working directory, beside the binary or in /etc/resolver
  --check-config   Load and verify everything, print a summary, and exit
  --version        Print the version
  --help           Print this text`;

const EXIT_FAILURE = 1;
const EXIT_USAGE = 2;

async function run(): Promise<void> {
  const { values } = parseArgs({
    options: {
      config: { type: "string" },
      "check-config": { type: "boolean" },
      version: { type: "boolean" },
      help: { type: "boolean", short: "h" },
    },
  });
  if (values.help) return console.log(USAGE);
  if (values.version) return console.log(version);
  const configFile = values.config ?? findConfigFile();
  return values["check-config"] ? checkConfig(configFile) : serve(configFile);
}

try {
  await run();
} catch (error) {
  const misused = error instanceof Error && "code" in error && String(error.code).startsWith("ERR_PARSE_ARGS");
  for (const line of error instanceof ConfigError ? error.errors : [messageOf(error)]) console.error("error: %s", line);
  if (misused) console.error("See resolver --help.");
  process.exit(misused ? EXIT_USAGE : EXIT_FAILURE);
}
