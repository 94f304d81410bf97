import { statSync } from "node:fs";
import { messageOf } from "../system/errors.ts";
import { chunksOf, refuseUtf16 } from "../system/files.ts";
import { versionOf } from "./file-version.ts";

const MAX_TEXT_BYTES = 64 << 20;

/** Everything wrong with a configuration and the files that it names, one line each. */
export class ConfigError extends Error {
  constructor(readonly errors: string[]) {
    super(errors.join("\n"));
  }
}

/** Collects errors and warnings while loading, so that one run reports them all. */
export class Problems {
  readonly errors: string[] = [];
  readonly warnings: string[] = [];

  /** Every file that the configuration is made from, with its version from before it was read. */
  readonly files = new Map<string, string>();

  constructor(readonly configFile: string) {
    this.dependsOn(configFile);
  }

  /** Notes a file for `enable_hot_reload`. Loading does this for every `path` setting. */
  dependsOn(path: string): string {
    if (!this.files.has(path)) this.files.set(path, versionOf(path));
    return path;
  }

  /** `key` is a dotted path in the configuration, such as `static.office.url`. */
  error(key: string, cause: string): void {
    this.errors.push(`${this.configFile}: ${key}: ${cause}`);
  }

  warn(key: string, cause: string): void {
    const warning = `${this.configFile}: ${key}: ${cause}`;
    if (!this.warnings.includes(warning)) this.warnings.push(warning);
  }

  /** Runs one step of loading. What it throws is recorded against `key`. */
  attempt<T>(key: string, step: () => T): T | undefined {
    try {
      return step();
    } catch (error) {
      this.error(key, messageOf(error));
      return undefined;
    }
  }

  throwIfAny(): void {
    if (this.errors.length > 0) throw new ConfigError(this.errors);
  }
}

/** A file as UTF-8 text, without its byte order mark. It may be a pipe, as when a shell supplies it. */
export function readText(path: string, maxBytes: number = MAX_TEXT_BYTES): string {
  const size = statSync(path, { throwIfNoEntry: false })?.size ?? 0;
  if (size > maxBytes) throw new Error(`${path} has ${size} bytes; the limit is ${maxBytes}`);
  const chunks: Uint8Array[] = [];
  let length = 0;
  for (const chunk of chunksOf(path)) {
    length += chunk.length;
    if (length > maxBytes) throw new Error(`${path} supplies more than the limit of ${maxBytes} bytes`);
    chunks.push(chunk.slice());
  }
  const bytes = Buffer.concat(chunks);
  refuseUtf16(path, bytes);
  return new TextDecoder().decode(bytes);
}
