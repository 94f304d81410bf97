import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import { ask } from "../support/dns.ts";
import { NXDOMAIN } from "../support/mock-upstream.ts";
import { edited, lacksSigningPeers, startTree } from "../support/signed-zones.ts";

describe.skipIf(lacksSigningPeers())("a parent and its child", () => {
  let tree;
  beforeAll(async () => {
    tree = await startTree({ test: { records: "* CNAME none.child.test." }, "child.test": {} });
  });
  afterAll(() => tree?.[Symbol.asyncDispose]());

  test("have an NSEC record each at the cut, and one reply can hold both (RFC 4035 §5.3.2)", async () => {
    // Unbound leaves one of the two out, so the reply is put together from its parts.
    const alias = await ask(tree.recursor.port, "other.test", "CNAME", { dnssecOk: true });
    const denial = await ask(tree.recursor.port, "none.child.test", "A", { dnssecOk: true });
    const both = {
      rcode: NXDOMAIN,
      answers: alias.answers,
      authorities: [...alias.authorities, ...denial.authorities],
    };
    using relay = await tree.relay((_, { questionType }) => (questionType === "A" ? both : undefined));
    await using resolver = await tree.validator("", [relay]);
    const { rcode, flag_ad, error, authorities } = await resolver.ask("other.test", "A", { dnssecOk: true });
    expect([rcode, flag_ad, error]).toEqual(["NXDOMAIN", true, undefined]);
    expect(authorities.filter(({ type }) => type === "NSEC").map(({ name }) => name)).toEqual([
      "child.test",
      "child.test",
    ]);
  });

  test("signatures, which nothing signs, cannot carry a denial of their name", async () => {
    using liar = await tree.relay((reply, { questionType }) =>
      questionType === "RRSIG" ? edited(reply, (record) => record, { rcode: NXDOMAIN }) : undefined,
    );
    await using resolver = await tree.validator("", [liar]);
    const { rcode, flag_ad, answers } = await resolver.ask("child.test", "RRSIG");
    expect([rcode, flag_ad, answers.length > 0]).toEqual(["NOERROR", false, true]);
  });
});
