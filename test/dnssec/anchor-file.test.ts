import { expect, test } from "bun:test";
import { existsSync, readFileSync } from "node:fs";
import * as fc from "fast-check";
import { readAnchors } from "../../src/dnssec/anchor-file.ts";
import { ROOT_ANCHOR } from "../../src/dnssec/anchors.ts";
import { problemsIn } from "../support/resolver.ts";

/** RFC 6605 §6.1. */
const KEY = "GojIhhXUN/u4v54ZQqGSnyhWJwaubCvTmeexv7bR6edb krSqQpF64cYbcB7wNcP+e+MAnLr+Wi9xMWyQLc8NAA==";
const DIGEST = "b4c8c1fe2e7477127b27115656ad6256f424625bf5c1e2770ce6d6e37df61d17";
const DS = `example.net. IN DS 55648 13 2 ${DIGEST}`;
const withFile = (text, more = "") =>
  problemsIn(`[dnssec]\nvalidate = true\ntrust_anchor_file = 'anchors'\n${more}`, { anchors: text });

test.skipIf(!existsSync("/usr/share/dns") && !process.env.CI).each(["root.key", "root.ds"])(
  "the built-in keys are those in %s of Debian's dns-root-data",
  (file) => {
    const read = readAnchors(readFileSync(`/usr/share/dns/${file}`, "utf8"), false);
    expect(read).toEqual({ anchors: [ROOT_ANCHOR], errors: [], warnings: [] });
  },
);

test.each([
  ["another letter case, and blanks", `\r\n  EXAMPLE.net in ds 55648 13 2 ${DIGEST.toUpperCase()}  \r\n\r\n`],
  [
    "a .key file",
    `; This is a key-signing key, keyid 55648, for example.net.\nexample.net. IN DNSKEY 257 3 13 ${KEY}\n`,
  ],
  [
    "dig's output",
    `; <<>> DiG <<>> +multi +dnssec\n;; QUESTION SECTION:\n;example.net. IN DNSKEY\n\n;; ANSWER SECTION:
example.net.\t3600 IN\tDNSKEY 257 3 13 (\n\t\t${KEY}\n\t\t) ; KSK; alg = ECDSAP256SHA256 ; key id = 55648
example.net.\t3600 IN\tRRSIG DNSKEY 13 2 3600 (\n\t\t20100909100439 20100812100439 55648 example.net. AAAA )\n`,
  ],
  [
    "Unbound's file",
    `; autotrust trust anchor file\n;;id: example.net. 1\n${[0, 1, 2, 4, 5]
      .map(
        (state) =>
          `example.net.\t3600\tIN\tDNSKEY\t${state === 2 ? 257 : 256} 3 13 ${KEY} ;{id = 1} ;;state=${state} [ X ] ;;count=0`,
      )
      .join("\r\n")}`,
  ],
  ["an origin and an inherited owner", `$TTL 1h\n$ORIGIN net.\nexample RRSIG DS\n\t1d IN DS 55648 13 2 ${DIGEST}`],
])("%s gives the same anchor as a clean file", async (_, text) => {
  expect(readAnchors(text, false)).toEqual({ ...readAnchors(DS, false), errors: [] });
  expect(await withFile(`\ufeff${text}`)).toBe("");
});

test.each([
  ["", /anchors: it has no trusted key/],
  ["; a comment\n", /it has no trusted key/],
  [`trust-anchors {\n . initial-ds 20326 8 2 "${DIGEST}";\n};`, /BIND's configuration syntax/],
  ['<?xml version="1.0"?>\n<TrustAnchor>', /it is XML/],
  ["Private-key-format: v1.3\nPrivateKey: secret", /it is a private key; name the .key file beside it$/],
  [Buffer.from(`\ufeff${DS}`, "utf16le"), /save it as UTF-8/],
  [`55648 13 2 ${DIGEST}`, /line 1: expected a name and a DS or DNSKEY record/],
  [`${DS}\nexample.net. A 192.0.2.1`, /line 2: expected a name and a DS/],
  [DS.slice(0, -2), /line 1: bad digest: type 2 takes 64 hex digits, not 62/],
  [DS.replace(" 13 ", " 16 "), /no anchor for 'example.net.' can be used; add one with algorithm 8/],
  [DS.replace(" 2 ", " 3 "), /no anchor for 'example.net.' can be used/],
  [DS.replace(" 13 ", " 5 "), /need allow_sha1 = true/],
  [`example.net. DNSKEY 385 3 13 ${KEY}`, /its keys are revoked/],
  [`${DS}\nexample.net. DNSKEY 385 3 13 ${KEY}`, /line 2: the key is revoked, and is left out/],
  [`example.net. DNSKEY 1 3 13 ${KEY}`, /not a zone key/],
  ["$INCLUDE other", /line 1: expected a record/],
])("mistake %# is named", async (text, message) => {
  expect(await withFile(text)).toMatch(message);
});

test("any text gives errors, or anchors that all have keys", () => {
  const word = fc.constantFrom(...`${DS} DNSKEY 257 385 3 ${KEY} ( ) " ; $ORIGIN @ \n \n\t`.split(" "), `\n${DS}\n`);
  const holds = (words) => {
    const { anchors, errors } = readAnchors(words.join(" "), false);
    expect(errors.length > 0 || (anchors.length > 0 && anchors.every(({ signers }) => signers.length > 0))).toBe(true);
  };
  void fc.assert(fc.property(fc.array(word), holds), { seed: 5011, numRuns: 500 });
});

test.each(["trust_anchor_file = 'a'", `trust_anchors = ['${DS}']`, "insecure = ['lan']", "allow_sha1 = true"])(
  "%s warns without validate",
  async (line) => {
    expect(await problemsIn(`[dnssec]\n${line}`)).toContain(`${line.split(" ")[0]}: has no effect without validate`);
  },
);

test("require_dnssec warns about a static server, unless answers are validated here", async () => {
  expect(await problemsIn("require_dnssec = true")).toMatch(/static.u1: does not claim to validate/);
  expect(await problemsIn("require_dnssec = true\n[dnssec]\nvalidate = true")).toBe("");
});
