import { expect, test } from "bun:test";
import { setImmediate } from "node:timers/promises";
import { Log } from "../../src/observe/log.ts";
import { Clock } from "../../src/system/clock.ts";
import { Health } from "../../src/upstreams/pool/health.ts";
import { Prober } from "../../src/upstreams/pool/prober.ts";
import { Throttled } from "../../src/upstreams/transport.ts";
import { times } from "../support/dns.ts";
import { eventually } from "../support/harness.ts";
import { mockUpstream, mockUpstreams } from "../support/mock-upstream.ts";
import { startResolver, startWhenProbed } from "../support/resolver.ts";

const ORDERED = "lb_strategy = 'ordered'\ntimeout = 900";

test.each([
  ["the default set", ""],
  ["a group", "server_names = ['u1']\n[clients.default]\nservers = ['u1', 'u2']"],
])("a dead standby of %s is noticed within a minute, without a query", async (_, toml) => {
  using mocks = await mockUpstreams(2);
  await using resolver = await startWhenProbed(`${ORDERED}\n${toml}`, mocks);
  mocks[1].silent = true;
  resolver.clock.advance(31);
  await resolver.logged(/u2 is down/);
});

test.each([0, 1])("a probe survives the loss of datagram %d", async (lost) => {
  let seen = 0;
  using mock = await mockUpstream(() => (seen++ === lost ? undefined : {}));
  mock.answersProbes = false;
  await using resolver = await startResolver("timeout = 1500", [mock]);
  await resolver.logged(/u1 is up/);
  expect(resolver.logs.join()).not.toContain("is down");
});

/** A prober with servers that answer at once, unless given a `fault`. */
function proberOf(count) {
  const clock = new Clock();
  const settings = { timeout: 1000, cert_refresh_delay: 240, cert_refresh_concurrency: 1000 };
  const prober = new Prober({
    settings,
    loops: { markedQuery() {} },
    signatures: { strips() {} },
    clock,
    log: new Log(() => {}),
  });
  const probed = new Set();
  const upstreams = times(count, (n) => ({
    fault: undefined,
    server: { name: `${n}`, target: { protocol: "udp" } },
    health: new Health(Health.allocate()),
    transport: {
      async exchange() {
        probed.add(n);
        if (upstreams[n].fault) throw upstreams[n].fault;
        return new Uint8Array(12);
      },
    },
  }));
  for (const upstream of upstreams) prober.watch({ upstream, routinely: true });
  async function probedAfter(seconds) {
    probed.clear();
    clock.advance(seconds);
    prober.maintain();
    await setImmediate();
    return [...probed];
  }
  return { prober, upstreams, probedAfter };
}

test("of 500 servers in order, only the three healthy ones next in line are probed often", async () => {
  const { prober, upstreams, probedAfter } = proberOf(500);
  prober.watchOrder(upstreams);
  expect(await probedAfter(0)).toHaveLength(500);
  expect(await probedAfter(20)).toEqual([]);
  upstreams[2].fault = new Error("gone");
  expect(await probedAfter(11)).toEqual([1, 2, 3]);
  expect(await probedAfter(31)).toEqual([1, 2, 3, 4]);
});

test("many sets have 16 standbys probed in all", async () => {
  const { prober, upstreams, probedAfter } = proberOf(200);
  for (let n = 0; n < 200; n += 2) prober.watchOrder(upstreams.slice(n, n + 2));
  await probedAfter(0);
  expect(await probedAfter(31)).toEqual(times(16, (n) => 2 * n + 1));
});

test("a server that throttles its probe is up, and keeps its measured speed", async () => {
  const { upstreams, probedAfter } = proberOf(1);
  const [{ health }] = upstreams;
  await probedAfter(0);
  const { probeRtt } = health;
  upstreams[0].fault = new Error("gone");
  await probedAfter(241 * 60);
  expect(health.down).toBe(true);
  upstreams[0].fault = new Throttled("HTTP 429");
  await probedAfter(2);
  await eventually(() => expect([health.down, health.probeRtt]).toEqual([false, probeRtt]));
});
