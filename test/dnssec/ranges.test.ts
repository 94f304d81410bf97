import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import { lacksSigningPeers, NSEC3, OPT_OUT, startTree } from "../support/signed-zones.ts";

const ON = "aggressive_nsec = true";

describe.skipIf(lacksSigningPeers())("answers from ranges", () => {
  let tree;
  beforeAll(async () => {
    tree = await startTree({
      test: {},
      "nsec.test": {},
      "nsec3.test": { signArgs: NSEC3 },
      "optout.test": { signArgs: OPT_OUT },
    });
  });
  afterAll(() => tree?.[Symbol.asyncDispose]());

  test.each([
    ["nsec.test", "", ON, false],
    ["nsec3.test", "", ON, false],
    ["optout.test", "", ON, true],
    ["nsec.test", "", "aggressive_nsec = false", true],
    ["nsec.test", "cache = false", ON, true],
  ])("a second name in %s, with '%s' and '%s', goes upstream: %p", async (zone, toml, dnssec, isAsked) => {
    using relay = await tree.relay();
    await using resolver = await tree.validator(toml, [relay], { dnssec });
    await resolver.ask(`first.${zone}`);
    const reply = await resolver.ask(`second.${zone}`, "A", { dnssecOk: true });
    expect([reply.rcode, reply.flag_ad]).toEqual(["NXDOMAIN", zone !== "optout.test"]);
    expect(relay.requests.some(({ name }) => name === `second.${zone}`)).toBe(isAsked);
  });
});
