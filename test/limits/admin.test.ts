/** The limits of the admin port. docs/reference/limits.md lists them. */
import { expect, test } from "bun:test";
import { Tops } from "../../src/observe/tops.ts";
import { Answer, Source } from "../../src/query/answer.ts";
import { parseAddress } from "../../src/wire/address.ts";
import { queryFor } from "../support/cache.ts";
import { problemsIn } from "../support/resolver.ts";

test("a token needs 16 characters", async () => {
  const tokenOf = (length) => `[admin]\nlisten_address = '127.0.0.1:9'\ntoken = '${"t".repeat(length)}'`;
  expect(await problemsIn(tokenOf(16))).toBe("");
  expect(await problemsIn(tokenOf(15))).toMatch(/16 to 1024/);
});

test.each([
  ["names", Source.Upstream, "busy.test"],
  ["blocked", Source.Blocked, "busy.test"],
  ["clients", Source.Upstream, "127.1.0.1"],
])("in a full table of tops (%s), a rare one makes way for a busy one", (kind, source, busy) => {
  const tops = new Tops();
  const count = (name, client) => {
    const query = queryFor(name);
    query.client.set(parseAddress(client));
    tops.answered(query, Answer.of(query.packet.message, source));
  };
  for (let n = 0; n < 8 * 1024; n++) count(`${n}.test`, `127.0.${n >> 8}.${n & 255}`);
  for (let n = 0; n < 5; n++) count("busy.test", "127.1.0.1");
  expect(tops.counts()[kind][0]).toEqual({ name: busy, count: 5 });
});
