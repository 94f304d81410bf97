import { expect, test } from "bun:test";
import { Budget } from "../../src/dnssec/budget.ts";
import { Pacer } from "../../src/dnssec/pacer.ts";

function rig() {
  const clock = { ms: 0, now: () => clock.ms };
  const pacer = new Pacer(clock);
  const done = [];
  const run = (label, budget = new Budget()) => pacer.run(budget, () => void (done.push(label), (clock.ms += 2)));
  return { clock, done, run };
}

test("the event loop gets a turn between steps that take a millisecond", async () => {
  const { done, run } = rig();
  const steps = Promise.all([run("first"), run("second"), run("third")]);
  setImmediate(() => done.push("turn"));
  await steps;
  expect(done).toEqual(["first", "second", "turn", "third"]);
});

test("a costly query gives way to those that come soon after it, and to no later ones", async () => {
  const { clock, done, run } = rig();
  const costly = new Budget();
  const steps = [run("costly", costly), run("costly again", costly), run("soon")];
  clock.ms += 251;
  await Promise.all([...steps, run("late")]);
  expect(done).toEqual(["costly", "soon", "costly again", "late"]);
});

test("work that takes under half of the time never waits", () => {
  const clock = { ms: 0, now: () => clock.ms };
  const pacer = new Pacer(clock);
  for (let step = 0; step < 100; step++) {
    expect(pacer.run(new Budget(), () => ((clock.ms += 0.1), step))).toBe(step);
    clock.ms += 0.11;
  }
});
