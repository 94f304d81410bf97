import { parseArgs, type ParseArgsOptionsConfig } from "node:util";
import { findConfigFile, locateConfigFile } from "../config/load.ts";
import { messageOf } from "../system/errors.ts";

export interface Command {
  /** What `--help` prints. */
  usage: string;
  run(args: string[]): Promise<void>;
}

/** The command line is wrong, as opposed to the configuration or the network. */
export class UsageError extends Error {}

/** Turns an error in reading an argument into a `UsageError`. */
export function readArgument<T>(read: () => T): T {
  try {
    return read();
  } catch (error) {
    throw new UsageError(messageOf(error), { cause: error });
  }
}

export type OptionValues<Options extends ParseArgsOptionsConfig> = ReturnType<
  typeof parseArgs<{ options: Options }>
>["values"];

interface Arguments<Options extends ParseArgsOptionsConfig> {
  values: OptionValues<Options>;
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
    const { values, positionals } = parseArgs({
      args: withTwoDashes(args, all),
      options: all,
      allowPositionals: true,
      allowNegative: true,
    });
    const configFile = (): string =>
      typeof values.config === "string" ? locateConfigFile(values.config) : findConfigFile();
    // parseArgs has checked the values against these options.
    return { values: values as OptionValues<Options>, positionals, configFile };
  } catch (error) {
    throw new UsageError(messageOf(error).split(". ")[0], { cause: error });
  }
}

/** Accepts dnscrypt-proxy's spellings too: `-name`, `-switch=true`, and a negative number as a value. */
function withTwoDashes(args: string[], options: ParseArgsOptionsConfig): string[] {
  const rest = [...args];
  const spelled: string[] = [];
  for (let arg = rest.shift(); arg !== undefined; arg = rest.shift()) {
    if (arg === "--") return [...spelled, arg, ...rest];
    const [, name = "", value] = /^--?([a-z][\w-]+)(?:=(.*))?$/s.exec(arg) ?? [];
    const type = Object.hasOwn(options, name) ? options[name].type : undefined;
    if (name === "") spelled.push(arg);
    else if (type === "boolean" && /^(0|f|false)$/i.test(value ?? "")) spelled.push(`--no-${name}`);
    else if (type === "boolean" && /^(1|t|true)$/i.test(value ?? "")) spelled.push(`--${name}`);
    else if (value !== undefined) spelled.push(`--${name}=${value}`);
    else if (type === "string" && /^-\d/.test(rest.at(0) ?? "")) spelled.push(`--${name}=${rest.shift()}`);
    else if (type === undefined && Object.values(options).some(({ short }) => arg[1] === short)) spelled.push(arg);
    else spelled.push(`--${name}`);
  }
  return spelled;
}
