import { expect, test } from "bun:test";
import { mockUpstream } from "../support/mock-upstream.ts";
import { problemsIn, resolverWith, startBinary } from "../support/resolver.ts";

const withSchedule = (keys) => `[lists.games]\nrules = ['games.example.com @s']\n[schedules.s]\n${keys}`;
const isBlocked = async (resolver) => (await resolver.ask("games.example.com")).answers[0].type === "HINFO";

// 1 June 2026 is a Monday. Berlin is two hours ahead then, and moves its clocks at 01:00 UTC on 29 March.
test.each([
  [
    "time_zone = 'UTC'\nperiods = [{ days = ['Sun - Thursday'], from = '21:00', until = '7:00' }]",
    ["06-01T06:59", "06-01T21:00", "06-02T00:00", "06-05T06:59", "06-07T21:00"],
    ["06-01T07:00", "06-01T20:59", "06-05T21:00", "06-06T03:00", "06-07T03:00"],
  ],
  [
    "time_zone = 'UTC'\nperiods = [{ days = ['weekend'] }]",
    ["06-06T00:00", "06-07T23:59"],
    ["06-05T23:59", "06-08T00:00"],
  ],
  [
    "time_zone = 'europe/berlin'\nperiods = [{ days = ['weekdays'], from = '0:30', until = '9:00' }]",
    ["05-31T22:30", "06-01T06:59", "03-27T07:59"],
    ["05-31T22:29", "06-01T07:00", "03-30T07:00", "06-06T05:00"],
  ],
  [
    "time_zone = 'Asia/Tokyo'\nperiods = [{ from = '12:00', until = '13:00' }]\nmon = [{ after = '8:00', before = '9:00' }]",
    ["05-31T23:00", "06-01T00:00", "06-03T03:00"],
    ["06-01T08:00", "06-01T23:00", "06-03T04:00"],
  ],
])("%j", async (keys, inside, outside) => {
  await using resolver = await resolverWith(undefined, withSchedule(keys));
  const blocked = [];
  for (const time of [...inside, ...outside]) {
    resolver.clock.setWall(Date.parse(`2026-${time}Z`));
    if (await isBlocked(resolver)) blocked.push(time);
  }
  expect(blocked).toEqual(inside);
});

test.each([
  ["Pacific/Kiritimati", true],
  ["Pacific/Pago_Pago", false],
])("the binary knows %s", async (zone, expected) => {
  // Kiritimati is 14 hours ahead, and Pago Pago 25 hours behind it.
  const start = new Date(Date.now() + 13 * 3_600_000);
  const [day, hour] = [start.toUTCString().slice(0, 3), start.getUTCHours()];
  const period = `{ days = ['${day}'], from = '${hour}:00', until = '${(hour + 3) % 24}:00' }`;
  using upstream = await mockUpstream();
  await using resolver = await startBinary(withSchedule(`time_zone = '${zone}'\nperiods = [${period}]`), [upstream]);
  expect(await isBlocked(resolver)).toBe(expected);
});

test.each([
  ["periods = [{ days = ['mon-'] }]", "periods[1].days[1]: expected a day such as 'mon'"],
  ["periods = [{ until = '25:00' }]", "periods[1].until: expected a time"],
  ["time_zone = 'Berlin'", "time_zone: expected a time zone's name"],
])("%j is reported", async (keys, message) => {
  expect(await problemsIn(withSchedule(keys))).toContain(message);
});

test("a list that a group names, and that falls on everyone else too, is pointed out", async () => {
  const toml = "[lists.games]\nrules = ['games.example.com']\n[clients.kids]\nmatch = ['127.0.0.2']\n";
  expect(await problemsIn(`${toml}lists = ['games']`)).toMatch(/clients.default: is missing, .* 'games' too/);
  expect(await problemsIn(`${toml}lists = ['games']\n[clients.default]\nlists = []`)).toBe("");
  expect(await problemsIn(`${toml}lists = []`)).toBe("");
});
