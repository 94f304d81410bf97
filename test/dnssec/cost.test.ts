import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import { generateKeyPairSync, sign } from "node:crypto";
import { groupRecords, signedBytes } from "../../src/dnssec/rrset.ts";
import { isSignedBy } from "../../src/dnssec/signatures.ts";
import { readKey, readSignature } from "../../src/wire/dnssec.ts";
import { nameFromText, ROOT } from "../../src/wire/name.ts";
import { RecordType } from "../../src/wire/types.ts";
import { eventually } from "../support/harness.ts";
import { lacksSigningPeers, NSEC3, startTree } from "../support/signed-zones.ts";

test("a remembered signature vouches for no other key, signature, owner or data", () => {
  const { publicKey, privateKey } = generateKeyPairSync("ed25519");
  const key = Uint8Array.of(1, 0, 3, 15, ...Buffer.from(publicKey.export({ format: "jwk" }).x, "base64url"));
  const name = nameFromText("a");
  const data = Uint8Array.of(...nameFromText("b"), 0, 1, 0x40);
  const header = Uint8Array.of(0, RecordType.NSEC, 15, 1, ...new Uint8Array(14), ...ROOT);
  const setOf = (owner, bytes, rrsig) =>
    groupRecords([
      { name: owner, type: RecordType.NSEC, class: 1, ttl: 0, data: bytes },
      { name: owner, type: RecordType.RRSIG, class: 1, ttl: 0, data: rrsig },
    ])[0];
  const signed = signedBytes(setOf(name, data, header), name, readSignature(header));
  const parts = [key, name, data, Uint8Array.of(...header, ...sign(null, signed, privateKey))];
  const holds = ([keyData, ...rest]) => {
    const [dnskey, rrset] = [readKey(keyData), setOf(...rest)];
    return rrset.signatures.some((signature) => isSignedBy(dnskey, signature, rrset));
  };
  const changeable = [[...key.keys()].slice(3), [1], [...data.keys()], [...parts[3].keys()]];
  for (let round = 0; round < 2; round++) {
    expect(holds(parts)).toBe(true);
    for (const [index, part] of parts.entries())
      for (const at of changeable[index]) expect(holds(parts.with(index, part.with(at, part[at] ^ 2)))).toBe(false);
  }
});

describe.skipIf(lacksSigningPeers())("what validation asks", () => {
  let tree;
  beforeAll(async () => {
    tree = await startTree({ test: {}, "a.test": {}, "b.a.test": { records: "www A 192.0.2.1", signArgs: NSEC3 } });
  });
  afterAll(() => tree?.[Symbol.asyncDispose]());

  const isLink = ({ questionType }) => questionType === "DS" || questionType === "DNSKEY";

  test("every link of a cold name is asked for before any has come, and none again", async () => {
    const held = Promise.withResolvers();
    const asked = new Set();
    using relay = await tree.relay((_, request) => {
      if (!isLink(request)) return undefined;
      asked.add(`${request.name} ${request.questionType}`);
      return held.promise;
    });
    await using resolver = await tree.validator("", [relay]);
    const reply = resolver.ask("www.b.a.test", "A", { dnssecOk: true });
    const links = [". DNSKEY", ...["test", "a.test", "b.a.test"].flatMap((zone) => [`${zone} DS`, `${zone} DNSKEY`])];
    await eventually(() => expect([...asked].toSorted()).toEqual(links.toSorted()));
    held.resolve();
    expect((await reply).flag_ad).toBe(true);

    asked.clear();
    expect((await resolver.ask("none.b.a.test", "A", { dnssecOk: true })).flag_ad).toBe(true);
    expect([...asked]).toEqual([]);
  });
});
