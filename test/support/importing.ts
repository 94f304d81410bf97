/** `resolver import` on files in a scratch folder. */
import { parse } from "smol-toml";
import { BINARY, run, scratchFolder } from "./harness.ts";
import { startBinary } from "./resolver.ts";

export async function imported(files, name = Object.keys(files)[0]) {
  using folder = scratchFolder(files);
  const result = await run([BINARY, "import", folder.path(name)]);
  return { ...result, config: parse(result.stdout) };
}

/** On a free loopback port, in place of the imported one. */
export const serve = ({ stdout }) => startBinary(stdout.replace(/^listen_addresses.*/m, ""));
