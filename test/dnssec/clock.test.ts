import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import { SignatureDates } from "../../src/dnssec/dates.ts";
import { Clock } from "../../src/system/clock.ts";
import { AD, RD, times } from "../support/dns.ts";
import { edited, lacksSigningPeers, startTree } from "../support/signed-zones.ts";

const [HOUR_MS, DAY_MS] = [3_600_000, 86_400_000];
const WARNING = /this host's clock says/;
const NOTICE = /the clock now agrees/;

describe.skipIf(lacksSigningPeers())("a wrong clock", () => {
  let tree;
  let names = 0;
  beforeAll(async () => {
    tree = await startTree({
      test: { records: "* A 192.0.2.1" },
      "plain.test": { records: "* A 192.0.2.1", unsigned: true },
    });
  });
  afterAll(() => tree?.[Symbol.asyncDispose]());

  function bootedAt(unixMs, upstreams = undefined) {
    const clock = new Clock();
    clock.setWall(unixMs);
    return tree.validator("workers = 3", upstreams, { clock });
  }

  function outcomeOf({ rcode, flag_ad, answers, error }) {
    if (rcode !== "NOERROR") return `${rcode} ${error?.code}`;
    if (flag_ad) return "secure";
    return answers[0].ttl <= 5 && /dates are not checked/.test(error?.text) ? "undated" : "insecure";
  }

  /** Of new names, asked at once and from enough ports to reach every worker. */
  async function outcomes(resolver, zone = "test") {
    const replies = await Promise.all(times(12, () => resolver.ask(`n${names++}.${zone}`, "A", { flags: RD | AD })));
    return [...new Set(replies.map(outcomeOf))].join();
  }

  const linesOf = ({ logs }, pattern) => logs.filter((line) => pattern.test(line));

  test.each([
    ["in 1970", () => 0],
    ["a month behind", () => Date.now() - 30 * DAY_MS],
    ["five hours behind", () => Date.now() - 5 * HOUR_MS],
    ["a year ahead", () => Date.now() + 365 * DAY_MS],
  ])("%s finds the time server, and checks dates for good once it is set", async (_, wrongTime) => {
    await using resolver = await bootedAt(wrongTime());
    expect([await outcomes(resolver), await outcomes(resolver, "plain.test")]).toEqual(["undated", "undated"]);
    await resolver.ask("ntp.test");

    resolver.clock.advance(6);
    resolver.clock.setWall(Date.now());
    expect(await outcomes(resolver)).not.toContain("SERVFAIL");
    resolver.clock.advance(6);
    expect([await outcomes(resolver), await outcomes(resolver, "plain.test")]).toEqual(["secure", "insecure"]);
    expect(outcomeOf(await resolver.ask("ntp.test", "A", { flags: RD | AD }))).toBe("secure");
    await resolver.logged(NOTICE);
    expect([linesOf(resolver, WARNING).length, linesOf(resolver, NOTICE).length]).toEqual([1, 1]);

    expect((await resolver.service.reload()).errors).toEqual([]);
    resolver.clock.advance(365 * 86_400);
    expect(await outcomes(resolver)).toBe("SERVFAIL 7");
  });

  test("is put up with for an hour, which a reload does not prolong, and setting it later mends all", async () => {
    await using resolver = await bootedAt(0);
    expect(await outcomes(resolver)).toBe("undated");
    resolver.clock.advance(3500);
    expect((await resolver.service.reload()).errors).toEqual([]);
    expect(await outcomes(resolver)).toBe("undated");
    resolver.clock.advance(101);
    expect(await outcomes(resolver)).toBe("SERVFAIL 8");
    resolver.clock.advance(61);
    resolver.clock.setWall(Date.now());
    expect(await outcomes(resolver)).toBe("secure");
  });

  test("does not let a forgery through", async () => {
    using liar = await tree.relay((reply) =>
      edited(reply, (record) => (record.type === "A" ? { ...record, data: "192.0.2.66" } : record)),
    );
    await using resolver = await bootedAt(0, [liar]);
    expect(await outcomes(resolver)).toBe("SERVFAIL 6");
  });

  test("is not inferred from a root signature whose dates were changed", async () => {
    const backdated = (record) =>
      record.type === "RRSIG" ? { ...record, data: { ...record.data, inception: 1, expiration: 2 } } : record;
    using liar = await tree.relay((reply, { name }) => (name === "." ? edited(reply, backdated) : undefined));
    await using resolver = await bootedAt(Date.now(), [liar]);
    expect(await outcomes(resolver)).toBe("SERVFAIL 6");
    expect(linesOf(resolver, WARNING)).toEqual([]);
  });
});

test("an expired root signature beside a current one leaves the reply marked as undated", () => {
  const clock = new Clock();
  const dates = new SignatureDates(SignatureDates.allocate(), clock, { warn() {}, notice() {} });
  const [startedAt, now] = [clock.seconds(), Math.floor(clock.wall() / 1000)];
  dates.compareWithRoot({ inception: now - 200, expiration: now - 100 });
  dates.compareWithRoot({ inception: now - 200, expiration: now + 100 });
  expect([dates.areIgnored, dates.wereIgnoredSince(startedAt)]).toEqual([false, true]);
  clock.advance(1);
  expect(dates.wereIgnoredSince(clock.seconds())).toBe(false);
});
