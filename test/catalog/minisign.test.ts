import { beforeAll, describe, expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import * as fc from "fast-check";
import { parseMinisignKey, verifyMinisign } from "../../src/upstreams/catalog/minisign.ts";
import { lacks, run, scratchFolder } from "../support/harness.ts";
import { signer } from "./signing.ts";

const SEEDED = { seed: 1, numRuns: 200 };
const LIST = Buffer.from("## café\nsdns://gRMxMDIuMjA5LjIxLjE3Njo4NDQz\n");

describe.skipIf(lacks("minisign"))("signed by minisign", () => {
  describe.each([
    ["legacy", ["-l"], "RW"],
    ["prehashed", [], "RU"],
  ])("%s", (_, flags, start) => {
    let key, signature;
    const check = (content, text) => () => verifyMinisign(content, Buffer.from(text), key);

    beforeAll(async () => {
      using folder = scratchFolder({ "list.md": LIST });
      const minisign = (...words) => run(["minisign", "-s", "key", ...words], { cwd: folder.root });
      expect((await minisign("-G", "-W", "-p", "pub")).status).toBe(0);
      expect((await minisign("-S", ...flags, "-t", "file:à.md ", "-m", "list.md")).status).toBe(0);
      key = parseMinisignKey(readFileSync(folder.path("pub"), "utf8").split("\n")[1]);
      signature = readFileSync(folder.path("list.md.minisig"), "utf8");
    });

    test("verifies, also with a BOM and CRLF in the signature file", () => {
      expect(signature.split("\n")[1]).toStartWith(start);
      expect(check(LIST, signature)).not.toThrow();
      expect(check(LIST, `\ufeff${signature.replaceAll("\n", "\r\n")}\r\n`)).not.toThrow();
    });

    test("any change to the list is refused", async () => {
      const property = fc.property(fc.nat(LIST.length - 1), fc.nat(7), (at, bit) => {
        expect(check(LIST.with(at, LIST[at] ^ (1 << bit)), signature)).toThrow("has changed");
      });
      await fc.assert(property, SEEDED);
      expect(check(Buffer.from(LIST.toString().replaceAll("\n", "\r\n")), signature)).toThrow("line endings");
    });

    test("any change to the signed lines is refused", async () => {
      const bytes = Buffer.from(signature);
      const offset = fc.integer({ min: signature.indexOf("\n"), max: bytes.length - 2 });
      const property = fc.property(offset, fc.nat(7), (at, bit) => {
        expect(check(LIST, bytes.with(at, bytes[at] ^ (1 << bit)))).toThrow(/sign/);
      });
      await fc.assert(property, SEEDED);
      expect(check(LIST, signature.split("\n").slice(0, 2).join("\n"))).toThrow("four-line");
    });

    test("another key is named", () => {
      const other = parseMinisignKey(signer().key);
      expect(() => verifyMinisign(LIST, Buffer.from(signature), other)).toThrow(`signed by key ${key.id}`);
    });
  });
});

test("a key's ID reads as minisign prints it", () => {
  expect(parseMinisignKey(" RWQf6LRCGA9i53mlYecO4IzT51TGPpvWucNSCh1CBM0QTaLn73Y7GFO3\n").id).toBe("E7620F1842B4E81F");
});

test("other text is not a key", async () => {
  const property = fc.property(fc.oneof(fc.string(), fc.base64String({ minLength: 56, maxLength: 56 })), (text) => {
    expect(() => parseMinisignKey(text)).toThrow("minisign public key");
  });
  await fc.assert(property, SEEDED);
});
