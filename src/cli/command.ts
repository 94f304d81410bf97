import { parseArgs, type ParseArgsOptionsConfig } from "node:util";
import { findConfigFile } from "../config/load.ts";
import { messageOf } from "../system/errors.ts";

export interface Command {
  /** What `--help` prints. */
  usage: string;
  run(args: string[]): Promise<void>;
}

/** The command line is wrong, as opposed to the configuration or the world. */
export class UsageError extends Error {}

type Values<Options extends ParseArgsOptionsConfig> = ReturnType<typeof parseArgs<{ options: Options }>>["values"];

export interface Arguments<Options extends ParseArgsOptionsConfig> {
  values: Values<Options>;
  positionals: string[];
  /** The file named by `--config`, or else the default one. */
  configFile: () => string;
}

export function parse<const Options extends ParseArgsOptionsConfig>(
  args: string[],
  options: Options,
): Arguments<Options> {
  try {
    const all: ParseArgsOptionsConfig = { ...options, config: { type: "string" } };
    const { values, positionals } = parseArgs({ args, options: all, allowPositionals: true });
    const configFile = (): string => (typeof values.config === "string" ? values.config : findConfigFile());
    // parseArgs has checked the values against these options.
    return { values: values as Values<Options>, positionals, configFile };
  } catch (error) {
    throw new UsageError(messageOf(error).split(". ")[0], { cause: error });
  }
}
