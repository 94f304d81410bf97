import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import { edited, lacksSigningPeers, startTree, stripped } from "../support/signed-zones.ts";

const records = "www A 192.0.2.1";
const DO = { dnssecOk: true };
/** Adds a DS record with the true one's tag, and a digest that matches no key. */
const beside = (algorithm, digestType, bytes) => (ds) =>
  `${ds}\n${ds.replace(/\d+ \d+ \w+$/, `${algorithm} ${digestType} ${"AB".repeat(bytes)}`)}`;

const SECURE = {
  "rsasha256.test": { algorithm: "RSASHA256" },
  "rsasha512.test": { algorithm: "RSASHA512" },
  "p256.test": { algorithm: "ECDSAP256SHA256", digest: "SHA-1" },
  "p384.test": { algorithm: "ECDSAP384SHA384", digest: "SHA-384" },
  "ed25519.test": { algorithm: "ED25519" },
  "beside-ed448.test": { editDs: beside(16, 2, 32) },
  "beside-unknown.test": { editDs: beside(200, 2, 32) },
  "beside-rsasha1.test": { editDs: beside(5, 2, 32) },
  "beside-unknown-digest.test": { digest: "SHA-1", editDs: beside(13, 200, 32) },
};
const SHA1 = { "rsasha1.test": { algorithm: "RSASHA1" }, "nsec3rsasha1.test": { algorithm: "NSEC3RSASHA1" } };
const OTHERS = {
  "ed448.test": { algorithm: "ED448" },
  "unknown.test": { editDs: (ds) => ds.replace(" 13 2 ", " 200 2 ") },
  "unknown-digest.test": { editDs: (ds) => ds.replace(" 13 2 ", " 13 200 ") },
  "weak-digest.test": { digest: "SHA-1", editDs: beside(13, 2, 32) },
  "only-ed448-signs.test": { algorithm: "ED448", editDs: beside(13, 2, 32) },
};

describe.skipIf(lacksSigningPeers())("algorithms and digests", () => {
  const servers = new AsyncDisposableStack();
  let tree, relay, resolver, withSha1;
  beforeAll(async () => {
    const zones = Object.entries({ ...SECURE, ...SHA1, ...OTHERS }).map(([name, zone]) => [name, { records, ...zone }]);
    tree = servers.use(await startTree({ test: {}, ...Object.fromEntries(zones) }));
    relay = servers.use(await tree.relay());
    resolver = servers.use(await tree.validator("cache_serve_stale = 0", [relay]));
    withSha1 = servers.use(await tree.validator("cache_serve_stale = 0", [relay], { dnssec: "allow_sha1 = true" }));
  });
  afterAll(() => servers.disposeAsync());

  async function askThrough(tamper, validator, zone) {
    relay.tamper = (reply, { questionType }) => (questionType === "A" ? tamper(reply) : undefined);
    validator.clock.advance(301);
    return validator.ask(`www.${zone}`, "A", DO);
  }

  const changing = (type, change) => (reply) =>
    edited(reply, (record) => (record.type === type ? { ...record, data: change(record.data) } : record));
  const LIES = [
    [changing("A", () => "192.0.2.66"), 6],
    [changing("RRSIG", (data) => ({ ...data, algorithm: 16 })), 9],
    [changing("RRSIG", (data) => ({ ...data, algorithm: 200 })), 9],
    [stripped, 10],
  ];

  async function expectValidated(validator, zone) {
    expect(await askThrough(() => undefined, validator, zone)).toMatchObject({ rcode: "NOERROR", flag_ad: true });
    expect(await validator.ask(`none.${zone}`, "A", DO)).toMatchObject({ rcode: "NXDOMAIN", flag_ad: true });
    for (const [tamper, code] of LIES)
      expect(await askThrough(tamper, validator, zone)).toMatchObject({ rcode: "SERVFAIL", error: { code } });
  }

  test.each(Object.keys(SECURE))("%s is secure, and cannot be downgraded", (zone) => expectValidated(resolver, zone));

  test.each(Object.keys(SHA1))("%s is secure with allow_sha1", (zone) => expectValidated(withSha1, zone));

  test.each([
    ["rsasha1.test", 1, "algorithm 5 is not validated"],
    ["nsec3rsasha1.test", 1, "algorithm 7 is not validated"],
    ["ed448.test", 1, "algorithm 16 is not validated"],
    ["unknown.test", 1, "algorithm 200 is not validated"],
    ["unknown-digest.test", 2, "DS digest type 200 is not supported"],
  ])("%s is insecure, and says why", async (zone, code, cause) => {
    const reply = await askThrough(() => undefined, resolver, zone);
    expect(reply).toMatchObject({ rcode: "NOERROR", flag_ad: false, error: { code, text: `zone ${zone}: ${cause}` } });
    expect(reply.answers.map(({ type }) => type)).toEqual(["A", "RRSIG"]);
  });

  test.each(["weak-digest.test", "only-ed448-signs.test"])("%s cannot rest on its weaker DS record", async (zone) => {
    const reply = await askThrough(() => undefined, resolver, zone);
    expect(reply).toMatchObject({ rcode: "SERVFAIL", error: { code: 9 } });
  });

  test("a DS record whose algorithm was changed on the way is bogus", async () => {
    relay.tamper = (reply, { name }) =>
      name === "p256.test" ? changing("DS", (data) => ({ ...data, algorithm: 200 }))(reply) : undefined;
    resolver.clock.advance(301);
    expect(await resolver.ask("www.p256.test")).toMatchObject({ rcode: "SERVFAIL", error: { code: 6 } });
  });
});
