import { expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { eventually, ROOT, run } from "./support/harness.ts";
import { mockUpstream } from "./support/mock-upstream.ts";
import { startBinary } from "./support/resolver.ts";

const NEW_YORK = "EST5EDT,M3.2.0,M11.1.0";
/** The last second of winter time there in 2026, the first of summer time, and the same two in autumn. */
const MOMENTS = [1772953199, 1772953200, 1793512799, 1793512800];

const date = async (zone, ...args) => (await run(["env", `TZ=${zone}`, "date", ...args])).stdout.trim();

async function shown(...variables) {
  const program = `import { localTime } from "${ROOT}/src/observe/console.ts";
    console.log(JSON.stringify([${MOMENTS}].map((seconds) => localTime(1000 * seconds))));`;
  return JSON.parse((await run(["env", ...variables, process.execPath, "-e", program])).stdout);
}

const expected = (zone) => Promise.all(MOMENTS.map((seconds) => date(zone, "-d", `@${seconds}`, "+%F %T")));

test.each([NEW_YORK, "JST-9", "<+0530>-5:30", "UTC+3", "UTC0", "", ":/etc/localtime"])(
  "TZ=%s gives the time that date gives",
  async (zone) => expect(await shown(`TZ=${zone}`)).toEqual(await expected(zone)),
);

test.each(["TZDIR=", "TZDIR=/nonexistent"])("a zone's name works with %s", async (files) => {
  expect(await shown("TZ=America/New_York", files)).toEqual(await expected(NEW_YORK));
});

test("the binary's schedules and logs follow a POSIX rule", async () => {
  const zone = "JST-9";
  const hour = Number(await date(zone, "+%H"));
  const range = `[{ after = '${hour}:00', before = '${(hour + 1) % 24}:59' }]`;
  const days = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"].map((day) => `${day} = ${range}`).join("\n");
  const toml = `[query_log]\nfile = 'q'\n[lists.games]\nrules = ['games.example.com @now']\n[schedules.now]\n${days}`;
  using upstream = await mockUpstream();
  await using resolver = await startBinary(toml, [upstream], { wrap: (command) => ["env", `TZ=${zone}`, ...command] });
  expect((await resolver.ask("games.example.com")).answers[0].type).toBe("HINFO");

  const queryLog = () => readFileSync(resolver.folder.path("q"), "utf8");
  await eventually(() => expect(queryLog()).toContain("games.example.com"));
  const now = Date.parse(await date(zone, "+%F %T"));
  for (const log of [resolver.output(), queryLog()])
    expect(Math.abs(Date.parse(/^\[(.*?)\]/.exec(log)[1]) - now)).toBeLessThan(60_000);
});
