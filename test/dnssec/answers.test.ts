import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import { CD, RD } from "../support/dns.ts";
import { edited, lacksSigningPeers, NSEC3, OPT_OUT, startTree, stripped } from "../support/signed-zones.ts";

const records = `
  www A 192.0.2.1
  alias CNAME www
  out CNAME www.unsigned.test.
  *.wild A 192.0.2.2
  _25._tcp.mail TXT here
  old DNAME nsec.test.`;

describe.skipIf(lacksSigningPeers())("a signed tree", () => {
  let tree, resolver;
  beforeAll(async () => {
    tree = await startTree({
      test: { signArgs: OPT_OUT },
      "nsec.test": { records },
      "nsec3.test": { records, signArgs: NSEC3, algorithm: "RSASHA256" },
      "unsigned.test": { records, unsigned: true },
    });
    resolver = await tree.validator();
  });
  afterAll(async () => {
    await resolver?.[Symbol.asyncDispose]();
    await tree?.[Symbol.asyncDispose]();
  });

  describe.each(["nsec.test", "nsec3.test", "unsigned.test"])("%s", (zone) => {
    test.each([
      ["www", "A", "NOERROR"],
      ["www", "TXT", "NOERROR"],
      ["alias", "A", "NOERROR"],
      ["a.b.wild", "A", "NOERROR"],
      ["a.b.wild", "TXT", "NOERROR"],
      ["_tcp.mail", "TXT", "NOERROR"],
      ["_587._tcp.mail", "TLSA", "NXDOMAIN"],
      ["www.old", "A", "NOERROR"],
      ["none.old", "A", "NXDOMAIN"],
    ])("%s %s", async (name, type, rcode) => {
      const reply = await resolver.ask(`${name}.${zone}`, type, { dnssecOk: true });
      expect([reply.rcode, reply.flag_ad, reply.error]).toEqual([rcode, zone !== "unsigned.test", undefined]);
    });
  });

  test("an alias into an unsigned zone is not secure", async () => {
    const reply = await resolver.ask("out.nsec.test", "A", { dnssecOk: true });
    expect([reply.rcode, reply.flag_ad, reply.data.at(-1)]).toEqual(["NOERROR", false, "192.0.2.1"]);
  });

  const forged = (reply) =>
    edited(reply, (record) => (record.type === "A" ? { ...record, data: "192.0.2.66" } : record));

  test.each([
    ["forged", forged, { code: 6, text: expect.stringMatching(/^zone nsec.test: key \d+'s signature does not match/) }],
    ["stripped", stripped, { code: 10, text: "zone nsec.test: www.nsec.test A has no signature" }],
  ])("a %s answer fails, from the cache too, unless another server has the true one", async (_, tamper, error) => {
    using liar = await tree.relay((reply, { questionType }) => (questionType === "A" ? tamper(reply) : undefined));
    await using alone = await tree.validator("", [liar]);
    expect((await alone.ask("www.nsec.test", "A", { flags: RD | CD })).rcode).toBe("NOERROR");
    for (let round = 0; round < 2; round++)
      expect(await alone.ask("www.nsec.test")).toMatchObject({ rcode: "SERVFAIL", error });
    expect(liar.requests.filter(({ questionType }) => questionType === "A")).toHaveLength(2);

    await using paired = await tree.validator("lb_strategy = 'ordered'", [liar, tree.recursor]);
    expect((await paired.ask("www.nsec.test")).data).toEqual(["192.0.2.1"]);
  });
});
