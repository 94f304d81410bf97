/** The limits on plugins, at their edge and just past it. docs/reference/limits.md lists them. */
import { afterEach, expect, jest, test } from "bun:test";
import { Log } from "../../src/observe/log.ts";
import { HookRunner } from "../../src/policy/plugins/hook-runner.ts";
import { startPlugins } from "../../src/policy/plugins/start.ts";
import { times } from "../support/dns.ts";
import { resolverWith } from "../support/resolver.ts";

const log = new Log(() => {});
const heartbeat = { enter() {}, leave() {} };
const specOf = (more) => ({ path: "p.js", code: "", arguments: [], timeoutMs: 60_000, monitored: "", ...more });
const outcomeOf = (promise) =>
  promise.then(
    () => "done",
    ({ message }) => message,
  );

afterEach(() => void jest.useRealTimers());

test.each([
  [4999, "done"],
  [5000, "plugin p.js: it did not start within 5 s"],
])("a plugin's start of %d ms gives: %s", async (ms, outcome) => {
  jest.useFakeTimers();
  const { promise, resolve } = Promise.withResolvers();
  // A module is set up only once for the same arguments.
  const spec = specOf({
    code: "export const pre = () => {}, setup = ([ready]) => ready",
    arguments: [promise, crypto.randomUUID()],
  });
  const started = outcomeOf(startPlugins([spec], heartbeat, log));
  jest.advanceTimersByTime(ms);
  resolve();
  expect(await started).toBe(outcome);
});

test.each([
  [1999, "done"],
  [2000, "timed out after 2000ms"],
])("with a timeout of 2,000 ms, a hook that waits %d ms gives: %s", async (ms, outcome) => {
  jest.useFakeTimers();
  const { promise, resolve } = Promise.withResolvers();
  const called = outcomeOf(new HookRunner(specOf({ timeoutMs: 2000 }), 0, heartbeat, log).run(() => promise));
  jest.advanceTimersByTime(ms);
  resolve();
  expect(await called).toBe(outcome);
});

test.each([
  [499, 499],
  [501, 500],
])("with a timeout of %d ms, a hook may hold the thread for %d", async (timeout, busyMs) => {
  const files = { "p.js": "export function pre() { for (;;); }" };
  await using resolver = await resolverWith(undefined, `[[plugin]]\npath = 'p.js'\ntimeout = ${timeout}`, { files });
  expect((await resolver.ask("example.com")).rcode).toBe("SERVFAIL");
  await resolver.logged(new RegExp(`timed out after ${busyMs}ms`));
});

test.each([
  [1024, "done"],
  [1025, "over 1024 hooks are waiting"],
])("of %d waiting hooks, the oldest gives: %s", async (count, outcome) => {
  const runner = new HookRunner(specOf(), 0, heartbeat, log);
  const { promise, resolve } = Promise.withResolvers();
  const calls = times(count, () => outcomeOf(runner.run(() => promise)));
  resolve();
  expect(await Promise.all(calls)).toEqual([outcome, ...times(count - 1, () => "done")]);
});
