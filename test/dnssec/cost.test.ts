import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import { generateKeyPairSync, sign } from "node:crypto";
import { verifiesOnce } from "../../src/dnssec/verified.ts";
import { readKey } from "../../src/wire/dnssec.ts";
import { eventually } from "../support/harness.ts";
import { lacksSigningPeers, NSEC3, startTree } from "../support/signed-zones.ts";

test("a remembered signature vouches for no other key, data or signature", () => {
  const { publicKey, privateKey } = generateKeyPairSync("ed25519");
  const key = Buffer.concat([Buffer.of(1, 0, 3, 15), Buffer.from(publicKey.export({ format: "jwk" }).x, "base64url")]);
  const data = Buffer.from("signed data");
  const signature = sign(null, data, privateKey);
  const holds = (...parts) => verifiesOnce(readKey(parts[0]), parts[1], parts[2]);
  for (let round = 0; round < 2; round++) {
    expect(holds(key, data, signature)).toBe(true);
    for (let at = 3; at < key.length; at++) expect(holds(key.with(at, key[at] ^ 1), data, signature)).toBe(false);
    for (const at of data.keys()) expect(holds(key, data.with(at, data[at] ^ 1), signature)).toBe(false);
    for (const at of signature.keys()) expect(holds(key, data, signature.with(at, signature[at] ^ 1))).toBe(false);
    expect(holds(key, data.subarray(1), Buffer.concat([signature, data.subarray(0, 1)]))).toBe(false);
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
