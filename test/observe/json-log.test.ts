/** The application log, with `log_format = 'json'`. */
import { expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { applicationSink } from "../../src/observe/console.ts";
import { Level } from "../../src/observe/log.ts";
import { BINARY, run, scratchFolder } from "../support/harness.ts";
import { mockUpstream } from "../support/mock-upstream.ts";
import { startBinary } from "../support/resolver.ts";

const entriesOf = (text) =>
  text
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line));
const entry = (level, message) => ({ time: expect.stringMatching(/^\d{4}-.*T.*\.\d{3}Z$/), level, message });

test("any message is one line of ASCII, and reads back as it was", () => {
  using folder = scratchFolder();
  const message = 'a\n"b"\\ \u001b[2J \u009b \u202e é 😀';
  applicationSink({ log_file: folder.path("log"), log_format: "json" })(Level.Warning, message);
  const text = readFileSync(folder.path("log"), "utf8");
  expect(text).toMatch(/^[ -~]+\n$/);
  expect(entriesOf(text)).toEqual([entry("warning", message)]);
});

test("every line is JSON, from the start through reloads to the end, and for a start that fails", async () => {
  using upstream = await mockUpstream();
  await using resolver = await startBinary("log_format = 'json'\nlog_level = 1", [upstream]);
  const file = resolver.folder.path("resolver.toml");

  const second = await run([BINARY, "--config", file]);
  expect(second.status).toBe(1);
  expect(entriesOf(second.stderr).at(-1)).toEqual(entry("error", expect.stringContaining(`${resolver.port}`)));

  resolver.folder.write("resolver.toml", readFileSync(file, "utf8").replace("'json'", "'text'"));
  resolver.child.kill("SIGHUP");
  await resolver.logged(/configuration reloaded/);
  resolver.folder.write("resolver.toml", "=");
  resolver.child.kill("SIGHUP");
  await resolver.logged(/not reloaded/);
  expect(await resolver.stop()).toBe(0);
  expect(entriesOf(resolver.output())).toEqual(
    expect.arrayContaining([
      entry("warning", "a restart is needed to change log_format"),
      entry("error", expect.stringContaining("line 1")),
      entry("notice", "draining"),
    ]),
  );
});
