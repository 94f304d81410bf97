import { describe, expect, test } from "bun:test";
import { times } from "../support/dns.ts";
import { edited, lacksSigningPeers, OPT_OUT, startTree, stripped } from "../support/signed-zones.ts";

describe.skipIf(lacksSigningPeers())("an empty name in an opt-out zone", () => {
  const www = "www A 192.0.2.1";
  // With many names, the record that covers an empty one is seldom the apex's, which NSD always sends.
  const parent = { signArgs: OPT_OUT, records: times(40, (n) => `host${n} A 192.0.2.9`).join("\n") };

  test("does not hide the unsigned zones below it", async () => {
    const origins = times(4, (n) => `shop.empty${n}.test`);
    const children = origins.map((origin) => [origin, { unsigned: true, records: www }]);
    await using tree = await startTree({ test: parent, ...Object.fromEntries(children) });
    await using resolver = await tree.validator();
    for (const origin of origins)
      expect(await resolver.ask(`www.${origin}`, "A", { dnssecOk: true })).toMatchObject({
        data: ["192.0.2.1"],
        flag_ad: false,
      });
  });

  test("cannot be made of a signed zone's name, to pass that off as unsigned", async () => {
    await using tree = await startTree({ test: parent, "signed.test": { records: www } });
    await using honest = await tree.validator();
    const denials = [];
    for (let n = 0; n < 4; n++) denials.push(await honest.ask(`none${n}.test`, "DS", { dnssecOk: true }));
    for (const denial of denials) {
      using liar = await tree.relay((reply, { name, questionType }) => {
        if (!name.endsWith("signed.test")) return undefined;
        if (questionType !== "DS") return stripped(reply);
        return edited({ ...reply, answers: [], authorities: denial.authorities }, (record) => record);
      });
      await using resolver = await tree.validator("", [liar]);
      expect((await resolver.ask("www.signed.test")).rcode).toBe("SERVFAIL");
    }
  });
});
