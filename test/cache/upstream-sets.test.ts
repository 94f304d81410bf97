/** Answers stay with the servers that gave them. */
import { describe, expect, test } from "bun:test";
import { numberOfSet } from "../../src/upstreams/identity.ts";
import { eventually, lacks, scratchFolder } from "../support/harness.ts";
import { a, gated, mockUpstreams } from "../support/mock-upstream.ts";
import { startRedis } from "../support/redis.ts";
import { configFor, startResolver } from "../support/resolver.ts";

const [OLD, NEW] = ["192.0.2.1", "192.0.2.2"];
const giving =
  (address) =>
  ({ name }) => ({ answers: [a(name, address)] });
const addressFrom = async (resolver, name = "a.test") => (await resolver.ask(name)).data[0];

async function oldAndNew() {
  const mocks = await mockUpstreams(2, giving(OLD));
  mocks[1].script = giving(NEW);
  return mocks;
}

async function reload(resolver, toml, upstreams) {
  resolver.folder.write("resolver.toml", configFor(resolver.port, toml, upstreams));
  expect((await resolver.service.reload()).errors).toEqual([]);
}

const GROUP = "server_names = ['u2']\n[clients.default]\nservers = ['u1']";

describe.each([
  ["other default servers", "server_names = ['u1']", "server_names = ['u2']", false],
  ["a default server at another address", "server_names = ['u1']", "server_names = ['u1']", true],
  ["a group's server at another address", GROUP, GROUP, true],
])("with %s", (_, before, after, swaps) => {
  test("a reload serves and saves no old answer, even one that was on its way", async () => {
    using mocks = await oldAndNew();
    using state = scratchFolder();
    const top = `state_dir = '${state.root}'\n`;
    const later = swaps ? mocks.toReversed() : mocks;
    {
      await using resolver = await startResolver(top + before, mocks);
      expect(await addressFrom(resolver)).toBe(OLD);
      const script = (mocks[0].script = gated(giving(OLD)));
      const slow = addressFrom(resolver, "slow.test");
      await eventually(() => expect(mocks[0].count("slow.test")).toBeGreaterThan(0));
      await reload(resolver, top + after, later);
      script.open();
      expect(await slow).toBe(OLD);
      expect([await addressFrom(resolver), await addressFrom(resolver, "slow.test")]).toEqual([NEW, NEW]);
    }
    await using restarted = await startResolver(top + after, later);
    expect(restarted.logs).toContain("restored 2 cached answers");
    expect([await addressFrom(restarted), await addressFrom(restarted, "slow.test")]).toEqual([NEW, NEW]);
    expect(mocks[1].requests).toHaveLength(2);
  });

  test("a restart leaves the old answers out", async () => {
    using mocks = await oldAndNew();
    using state = scratchFolder();
    const top = `state_dir = '${state.root}'\n`;
    {
      await using resolver = await startResolver(top + before, mocks);
      expect(await addressFrom(resolver)).toBe(OLD);
    }
    await using restarted = await startResolver(top + after, swaps ? mocks.toReversed() : mocks);
    expect(restarted.logs).toContain("restored 0 cached answers, and left out 1 from other servers");
    expect(await addressFrom(restarted)).toBe(NEW);
  });
});

test("servers that are renamed and reordered keep their answers", async () => {
  using mocks = await mockUpstreams(2);
  await using resolver = await startResolver("", mocks);
  await resolver.ask("a.test");
  await reload(resolver, `[static.x]\nurl = '${mocks[1].url}'\n[static.y]\nurl = '${mocks[0].url}'`, []);
  expect(await addressFrom(resolver)).toBe(OLD);
  expect(mocks.flatMap(({ requests }) => requests)).toHaveLength(1);
});

test.skipIf(lacks("redis-server", "redis-cli"))("an answer on its way over a reload does not reach Redis", async () => {
  await using redis = await startRedis();
  using mocks = await oldAndNew();
  const script = (mocks[0].script = gated(giving(OLD)));
  await using resolver = await startResolver(redis.toml, [mocks[0]]);
  await resolver.logged(/is connected/);
  const slow = addressFrom(resolver, "slow.test");
  await eventually(() => expect(mocks[0].count("slow.test")).toBeGreaterThan(0));
  await reload(resolver, redis.toml, [mocks[1]]);
  script.open();
  expect(await slow).toBe(OLD);
  await resolver.ask("a.test");
  await eventually(async () => expect(await redis.answerKeys()).toHaveLength(1));
  await using other = await startResolver(redis.toml, [mocks[1]]);
  await other.logged(/took 1 cached answers/);
  expect([await addressFrom(other), await addressFrom(other, "slow.test")]).toEqual([NEW, NEW]);
  expect(mocks[1].count("a.test")).toBe(1);
});

describe("a set's number", () => {
  const endpoint = { host: "192.0.2.1", port: 443 };
  const crypt = { protocol: "dnscrypt", endpoint, providerName: "p", providerKey: Uint8Array.of(1) };
  const https = { protocol: "https", endpoint, address: undefined, path: "/", pins: [], ca: undefined };
  const numberOf = (targets, config = {}) =>
    numberOfSet([targets.map((target) => ({ target }))], "default", { query_meta: [], ...config });

  test("changes with whatever decides who answers", () => {
    const numbers = [
      ...[{}, { providerName: "q" }, { providerKey: Uint8Array.of(2) }, { relays: [endpoint] }, { proxy: {} }].map(
        (change) => numberOf([{ ...crypt, ...change }]),
      ),
      ...[
        {},
        { protocol: "h3" },
        { endpoint: { ...endpoint, port: 444 } },
        { address: "192.0.2.2" },
        { path: "/family" },
        { pins: [Uint8Array.of(1)] },
        { ca: "ca" },
        { identity: { cert: "cert" } },
      ].map((change) => numberOf([{ ...https, ...change }])),
      numberOf([https], { query_meta: ["token"] }),
      numberOf([https, crypt], { lb_strategy: "ordered" }),
      numberOf([crypt, https], { lb_strategy: "ordered" }),
    ];
    expect(new Set(numbers).size).toBe(numbers.length);
  });

  test("does not change with tuning", () => {
    const tuned = [
      { ...https, http3: "first", tuning: { keepAliveSeconds: 1 } },
      { ...crypt, fragmentsBlocked: true },
    ];
    expect(numberOf(tuned)).toBe(numberOf([crypt, https]));
  });
});
