import { expect, test } from "bun:test";
import { Log } from "../../src/observe/log.ts";
import { Clock } from "../../src/system/clock.ts";
import { createLookup } from "../../src/upstreams/bootstrap.ts";
import { eventually } from "../support/harness.ts";
import { a, mockUpstream, NXDOMAIN, SERVFAIL } from "../support/mock-upstream.ts";

const at = (...mocks) => mocks.map(({ port }) => ({ host: "127.0.0.1", port }));
const both = ({ name, questionType }) => ({
  answers: [questionType === "A" ? a(name) : { name, type: "AAAA", ttl: 300, data: "2001:db8::1" }],
});

function setUp(mocks, settings = {}) {
  const clock = new Clock();
  const logged = [];
  const defaults = {
    fallback_resolvers: [],
    force_tcp: false,
    ignore_system_dns: true,
    ipv4_servers: true,
    ipv6_servers: false,
  };
  const log = new Log((_, message) => logged.push(message));
  const lookup = createLookup({ ...defaults, bootstrap_resolvers: at(...mocks), ...settings }, clock, log);
  return { clock, logged, find: (host = "dns.test", timeoutMs = 8000) => lookup(host, timeoutMs) };
}

test("lookups are merged and cached", async () => {
  using mock = await mockUpstream();
  const { find } = setUp([mock]);
  expect([...(await Promise.all([find(), find()])), await find()].flat()).toEqual(Array(3).fill("192.0.2.1"));
  expect(mock.requests.length).toBe(1);
});

test.each([
  [true, false, ["192.0.2.1"]],
  [false, true, ["2001:db8::1"]],
  [true, true, ["192.0.2.1", "2001:db8::1"]],
])("ipv4_servers = %p and ipv6_servers = %p", async (ipv4_servers, ipv6_servers, addresses) => {
  using mock = await mockUpstream(both);
  expect(await setUp([mock], { ipv4_servers, ipv6_servers }).find()).toEqual(addresses);
  expect(mock.requests.length).toBe(addresses.length);
});

test("a dropped AAAA query does not lose the IPv4 address behind an alias", async () => {
  const answers = [{ name: "dns.test", type: "CNAME", data: "real.test" }, a("real.test")];
  using mock = await mockUpstream(({ questionType }) => (questionType === "A" ? { answers } : undefined));
  expect(await setUp([mock], { ipv6_servers: true }).find("dns.test", 60_000)).toEqual(["192.0.2.1"]);
});

test("fallback_resolvers serve only without bootstrap_resolvers, and force_tcp holds", async () => {
  using first = await mockUpstream();
  using fallback = await mockUpstream();
  await setUp([first], { fallback_resolvers: at(fallback) }).find();
  await setUp([], { fallback_resolvers: at(fallback), force_tcp: true }).find();
  expect([first, fallback].map(({ requests }) => requests.map(({ tcp }) => tcp))).toEqual([[false], [true]]);
});

test("silent and failing resolvers do not use up the timeout", async () => {
  using silent = await mockUpstream(() => undefined);
  using failing = await mockUpstream(() => ({ rcode: SERVFAIL }));
  using good = await mockUpstream();
  expect(await setUp([silent, failing, good]).find("dns.test", 60_000)).toEqual(["192.0.2.1"]);
});

test("a failure names each cause, and is not cached", async () => {
  using mock = await mockUpstream(() => ({ rcode: NXDOMAIN }));
  const { find } = setUp([mock]);
  await expect(find()).rejects.toThrow(`dns.test: 127.0.0.1:${mock.port}: answered NxDomain`);
  mock.script = both;
  expect(await find()).toEqual(["192.0.2.1"]);
});

test("old addresses stay until a renewal succeeds", async () => {
  using mock = await mockUpstream();
  const { find, clock, logged } = setUp([mock]);
  await find();
  mock.script = () => ({ rcode: SERVFAIL });
  clock.advance(601);
  expect(await find()).toEqual(["192.0.2.1"]);
  await eventually(() => expect(logged.join()).toContain("keeping"));
  expect(await find()).toEqual(["192.0.2.1"]);
  mock.script = ({ name }) => ({ answers: [a(name, "192.0.2.2")] });
  clock.advance(31);
  await eventually(async () => expect(await find()).toEqual(["192.0.2.2"]));
});

test("the system resolver is asked only when allowed", async () => {
  await expect(setUp([]).find("localhost")).rejects.toThrow("set bootstrap_resolvers");
  expect(await setUp([], { ignore_system_dns: false }).find("localhost")).toContain("127.0.0.1");
});
