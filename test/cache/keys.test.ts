import { expect, test } from "bun:test";
import { AD, burst, CD, decode, query, RD, sendUdp, times } from "../support/dns.ts";
import { eventually } from "../support/harness.ts";
import { a, gated, rrsig, SERVFAIL } from "../support/mock-upstream.ts";
import { resolverWith } from "../support/resolver.ts";

test.each([
  [false, true],
  [true, false],
])("DO is part of the key, and is mirrored (%p first)", async (...order) => {
  await using resolver = await resolverWith(({ name, opt }) => ({
    answers: opt.flag_do ? [a(name), rrsig(name)] : [a(name)],
  }));
  for (const dnssecOk of [...order, ...order]) {
    const reply = await resolver.ask("signed.example.com", "A", { dnssecOk });
    expect(reply.answers.map((record) => record.type)).toEqual(dnssecOk ? ["A", "RRSIG"] : ["A"]);
    expect(reply.opt.flag_do).toBe(dnssecOk);
  }
  expect(resolver.upstream.requests).toHaveLength(2);
});

test("an answer fetched with CD never reaches a client without it, cached or in flight", async () => {
  const script = gated(({ name, flag_cd }) => (flag_cd ? { answers: [a(name, "192.0.2.66")] } : { rcode: SERVFAIL }));
  await using resolver = await resolverWith(script);
  const askBoth = () => Promise.all([RD | CD, RD].map((flags) => resolver.ask("bogus.example.com", "A", { flags })));
  const together = askBoth();
  await eventually(() => expect(resolver.upstream.requests).toHaveLength(2));
  script.open();
  for (const [unchecked, checked] of [await together, await askBoth()]) {
    expect(unchecked).toMatchObject({ data: ["192.0.2.66"], flag_cd: true });
    expect(checked).toMatchObject({ rcode: "SERVFAIL", data: [], flag_cd: false });
  }
});

test("the question is echoed byte for byte, whatever its length, and case does not split the cache", async () => {
  await using resolver = await resolverWith();
  for (const tail of ["", "Z", "Zy", "ZyX"]) {
    for (const name of [`sHoP.eXAmple.cOm${tail}`, `ShOp.ExaMPLE.CoM${tail.toLowerCase()}`]) {
      expect((await resolver.ask(name)).questions[0].name).toBe(name);
    }
  }
  expect(resolver.upstream.requests.map((request) => request.name)).toEqual(
    ["", "z", "zy", "zyx"].map((tail) => `shop.example.com${tail}`),
  );
});

test("type, class and label boundaries are part of the key", async () => {
  await using resolver = await resolverWith(({ bytes }) => {
    const record = Buffer.from("c00c000100010000012c0004c0000201", "hex");
    const reply = Buffer.concat([bytes.subarray(0, -11), record]);
    return reply.fill(Buffer.from("81800001000100000000", "hex"), 2, 12);
  });
  const dotInLabel = query("a-b").fill(".", 14, 15);
  // Type 65 is the letter A, and 97 is its lower case.
  const distinct = [query("a.b"), dotInLabel, query("a.b", "A", { class: "HS" })];
  distinct.push(query("a.b", "UNKNOWN_65"), query("a.b", "UNKNOWN_97"));
  for (const message of [...distinct, ...distinct]) {
    const reply = await sendUdp(resolver.port, message);
    expect(reply.subarray(12, message.length - 11)).toEqual(message.subarray(12, -11));
  }
  expect(resolver.upstream.requests).toHaveLength(distinct.length);
});

test("EDNS options cross in neither direction", async () => {
  const cookie = (digit) => ({ code: 10, data: Buffer.from(digit.repeat(16), "hex") });
  const opt = { type: "OPT", name: ".", options: [cookie("9")] };
  await using resolver = await resolverWith(({ name }) => ({
    answers: [a(name)],
    additionals: [opt, a("extra.test")],
  }));
  for (const digit of ["1", "2"]) {
    const options = [cookie(digit), { code: 8, ip: "198.51.100.0", sourcePrefixLength: 24 }];
    const reply = await resolver.ask("c.example.com", "A", { edns: { options } });
    expect(reply.additionals.map((record) => record.type)).toEqual(["A", "OPT"]);
    expect(reply.bytes.includes(cookie("9").data) || (digit === "2" && reply.bytes.includes(cookie("1").data))).toBe(
      false,
    );
  }
  expect(resolver.upstream.requests.map((request) => request.opt.options)).toEqual([[]]);
});

test("AD is asked of the upstream, and returned only to a client that set AD or DO", async () => {
  await using resolver = await resolverWith(({ name, flag_ad }) => ({ flags: flag_ad ? AD : 0, answers: [a(name)] }));
  for (const [options, authentic] of [
    [{}, false],
    [{ flags: RD | AD }, true],
    [{ dnssecOk: true }, true],
    [{}, false],
  ]) {
    expect((await resolver.ask("signed.example.com", "A", options)).flag_ad).toBe(authentic);
  }
});

test.each(["workers = 1", "workers = 4", "cache = false"])("identical misses share one exchange (%s)", async (toml) => {
  const script = gated();
  await using resolver = await resolverWith(script, toml);
  const replies = Promise.all(
    times(20, () =>
      burst(
        resolver.port,
        times(10, () => query("hot.example.com")),
      ),
    ),
  );
  // A rejected query from each of many ports shows that every worker has read what came before.
  await eventually(() => expect(resolver.upstream.requests).not.toBeEmpty());
  await Promise.all(times(20, () => resolver.ask("example.com", "AXFR")));
  script.open();
  expect((await replies).flat().map((reply) => decode(reply).data)).toEqual(times(200, () => ["192.0.2.1"]));
  expect(resolver.upstream.requests).toHaveLength(1);
});
