import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { checkCondition } from "../../src/policy/rules/check.ts";
import { Evaluator } from "../../src/policy/rules/evaluate.ts";
import { ConditionError } from "../../src/policy/rules/syntax.ts";
import { Packet } from "../../src/query/packet.ts";
import { Query } from "../../src/query/query.ts";
import { parseAddress } from "../../src/wire/address.ts";
import { encodeQuery } from "../../src/wire/edns.ts";
import { nameFromText } from "../../src/wire/name.ts";

const RUNS = { seed: 5, numRuns: 2000 };
const groups = ["default"];

function holds(condition, host = "a.", client = "10.1.1.1") {
  const wire = encodeQuery({ name: nameFromText(host.toUpperCase()), type: 1, class: 1 }, 0);
  const query = new Query("udp", new Packet(wire.length).fill(wire), parseAddress(client));
  query.parse();
  return new Evaluator(groups).compile(structuredClone(checkCondition(condition, { groups, warn() {} })))(query);
}

const joined = (parts, minLength, maxLength, glue = "") =>
  fc.array(fc.constantFrom(...parts), { minLength, maxLength }).map((chosen) => chosen.join(glue));
const hosts = fc
  .array(joined(["a", "b", "ab", "\\046"], 1, 2), { maxLength: 3 })
  .map((labels) => `${labels.join(".")}.`);

test("tests of the name agree with those of a string", async () => {
  const pieces = [
    "a",
    "b",
    "ab",
    "\\.",
    ".",
    "^",
    "$",
    "(a|bb)",
    "(ab|)",
    "a*",
    "(ba)?",
    "b+",
    "|",
    "[ab]",
    "(a.b|ba)",
  ];
  await fc.assert(
    fc.property(
      hosts,
      hosts,
      joined(["a", "b", ".", "6"], 0, 3),
      joined(pieces, 1, 4),
      (host, other, text, pattern) => {
        expect(holds(`host == '${other}'`, host)).toBe(host === other);
        expect(holds(`host not in ['a', '${other}']`, host)).toBe(host !== "a." && host !== other);
        expect(holds(`host in [${"'x', ".repeat(9)}'${other}']`, host)).toBe(host === other);
        expect(holds(`host contains '${text}'`, host)).toBe(host.includes(text));
        expect(holds(`host startsWith '${text}'`, host)).toBe(host.startsWith(text));
        expect(holds(`host endsWith '${text}.'`, host)).toBe(host.endsWith(`${text}.`));
        expect(holds(`host matches '${pattern}'`, host)).toBe(new RegExp(pattern).test(host));
        expect(holds(`len(host) == ${host.length} and host + '' == '${host}'`, host)).toBe(true);
      },
    ),
    RUNS,
  );
});

test("a prefix of the address agrees with that of a string", async () => {
  const clients = fc.oneof(joined(["0", "1", "10", "19", "192"], 4, 4, "."), fc.constantFrom("::1", "10::1"));
  await fc.assert(
    fc.property(clients, fc.nat(15), joined(["0", "1", "9", "."], 0, 2), (client, length, tail) => {
      const prefix = client.slice(0, length) + tail;
      expect(holds(`remoteip startsWith '${prefix}'`, "a.", client)).toBe(client.startsWith(prefix));
    }),
    RUNS,
  );
});

test.each([
  "true or false and false",
  "!(true && false) || false",
  "3 - 1 - 1 == 1 and -1 < 0 and len([1, 2,]) >= 2",
  "(false ? 1 : true ? 2 : 3) == 2",
  "'A' == host and type in [1, 'mx'] and type + protocol == \"Audp\"",
  "host in ['b', 'a' + '.'] and host matches '(?i)A'",
])("%s holds", (condition) => expect(holds(condition)).toBe(true));

test("any text either gives true or false, or is refused with a position", async () => {
  const words =
    "host remoteip type group true 1 'a' '(' ' ( ) [ ] , ? : + - == < in not and matches contains len constructor";
  await fc.assert(
    fc.property(fc.oneof(fc.string(), joined(words.split(" "), 0, 6, " ")), (text) => {
      let result;
      try {
        result = holds(text);
      } catch (error) {
        result = error;
      }
      expect(typeof result === "boolean" || result instanceof ConditionError).toBe(true);
    }),
    { ...RUNS, numRuns: 10_000 },
  );
});
