import { describe, expect, test } from "bun:test";
import { createHash } from "node:crypto";
import * as fc from "fast-check";
import { readCertificates } from "../../src/upstreams/dnscrypt/certificate.ts";
import { Padding } from "../../src/upstreams/dnscrypt/padding.ts";
import { ClassicSession } from "../../src/upstreams/dnscrypt/session.ts";
import { loadSodium } from "../../src/upstreams/dnscrypt/sodium.ts";
import { MalformedMessage } from "../../src/wire/bytes.ts";
import { query } from "../support/dns.ts";
import { dnscryptProvider } from "../support/dnscrypt.ts";
import { encodeReply, readRequest } from "../support/mock-upstream.ts";

const hex = (text) => Buffer.from(text, "hex");
const counting = (first, length) => Buffer.from(Array.from({ length }, (_, index) => first + index));
const check = (...property) => fc.assert(fc.property(...property), { seed: 1, numRuns: 300 });

const sodium = await loadSodium();
const provider = await dnscryptProvider(counting(0, 32));
const request = readRequest(query("provider.test", "TXT"));
const offer = (...records) =>
  encodeReply(request, { answers: records.map((data) => ({ name: ".", type: "TXT", data })) });
const read = (...records) => readCertificates(sodium, offer(...records), provider.key);

// The inputs and the XChaCha20 results are from draft-denis-dprive-dnscrypt. The rest were computed with libsodium.
const FIELDS = { secret: counting(0x20, 32), magic: counting(0xb1, 8), start: 0x68000000, end: 0x68015180 };
const NONCE = counting(0xa0, 12);
const RESPONSE_HEADER = Buffer.concat([Buffer.from("r6fnvWj8"), counting(0xa0, 12), counting(0xc0, 12)]);
const QUERY = hex("12340100000100000000000003777777076578616d706c6503636f6d0000010001");
const RESPONSE = hex(
  "12348180000100010000000003777777076578616d706c6503636f6d0000010001c00c0001000100000e1000045db8d822",
);
const SIGNATURE =
  "3a570ea17f47b80217977fbb455840bfd50ab32f5fbf2aabc173a6a49b7a49ca55362a6c5dec47657cf515e9f99382a316dfecd964b94d1c4659cac45961400c";
const VECTORS = [
  {
    version: 1,
    key: "fe65e85cfc1193f2ee4d48b49e6847e50276e5faf0968d8a0e189223271204b0",
    queryHash: "b066fee507b081948208fa71c1df06c65c5417825f1e89a42b89c70af0fb342f",
    box: "86abdc67c1cd0b29822b7a2f78d1fb3abb37d91a05bb795d7cb4d3ed45e7e02230d2c372c2f2d780f44c8bd2b449ea73f3360ccabed5dcc56b4dc73be4c76f5de023955ae91910ad3f242f6b28649b53",
  },
  {
    version: 2,
    key: "335d32f2d65e6623cbbd05b6539c9575fee16cb5405fe839ab4bd291fdf13262",
    queryHash: "a022874b2fa6f689d7d9f7f9c4837e4b5ee18e1ac48c67d8d6436cbb43807f6b",
    box: "f2670995c6d37c2f8d2016029dd5970b893de83c02815ece9b48d9fd0b0dca8741674142fbd8e12c1120b111f366326aa71c89823a2931ac5c860dad49685ed6cc22cc13e829d2e51d1c00ea64d1d39d",
  },
];

describe.each(VECTORS)("construction $version", ({ version, key, queryHash, box }) => {
  const { bytes } = provider.issue({ ...FIELDS, version });
  const session = new ClassicSession(sodium, read(bytes)[0], counting(0x40, 32));
  const response = Buffer.concat([RESPONSE_HEADER, hex(box)]);
  const cipher = version === 1 ? "crypto_box" : "crypto_box_curve25519xchacha20poly1305";
  const seal = (plain) => sodium[`${cipher}_easy_afternm`](plain, RESPONSE_HEADER.subarray(8), hex(key));
  const openPlain = (plain) => session.open(Buffer.concat([RESPONSE_HEADER, seal(plain)]), NONCE);

  test("matches the vectors", () => {
    expect(bytes.toString("hex", 8, 72)).toBe(SIGNATURE);
    expect(
      createHash("sha256")
        .update(session.seal(QUERY, NONCE, 324))
        .digest("hex"),
    ).toBe(queryHash);
    expect(Buffer.from(session.open(response, NONCE))).toEqual(RESPONSE);
  });

  test("refuses a response that is changed or cut anywhere, or answers another query", async () => {
    for (let at = 0; at < response.length; at++) {
      expect(session.open(response.with(at, response[at] ^ 1), NONCE)).toBeUndefined();
      expect(session.open(response.subarray(0, at), NONCE)).toBeUndefined();
    }
    expect(session.open(response, NONCE.with(11, 0))).toBeUndefined();
    await check(
      fc.uint8Array({ size: "medium" }),
      (junk) => !session.open(Buffer.concat([RESPONSE_HEADER, junk]), NONCE),
    );
  });

  test("takes padding of any length, and demands its first byte", async () => {
    await check(fc.uint8Array(), fc.nat(600), (message, zeros) => {
      expect(openPlain(Buffer.concat([message, Buffer.of(0x80), Buffer.alloc(zeros)]))).toEqual(message);
      expect(openPlain(Buffer.concat([message, Buffer.of(0x81), Buffer.alloc(zeros)]))).toBeUndefined();
      expect(openPlain(Buffer.alloc(zeros))).toBeUndefined();
    });
  });
});

describe("certificates", () => {
  const { bytes } = provider.issue({ ...FIELDS, serial: 0xffff_fff0, extensions: Buffer.from("\\065\xff") });

  test("are read however their strings are split", async () => {
    await check(fc.nat(bytes.length), (at) => {
      const expected = { serial: 0xffff_fff0, start: FIELDS.start, end: FIELDS.end };
      expect(read([bytes.subarray(0, at), bytes.subarray(at)])).toMatchObject([expected]);
    });
  });

  test("are skipped when changed or cut anywhere but in the minor version", () => {
    for (let at = 0; at < bytes.length; at++) {
      expect(read(Buffer.from(bytes.with(at, bytes[at] ^ 4))).length).toBe(at === 6 || at === 7 ? 1 : 0);
      expect(read(bytes.subarray(0, at))).toEqual([]);
    }
  });

  test("of an unknown kind or with no lifetime do not hide a good one", () => {
    const others = [{ version: 9 }, { start: 5, end: 5 }].map((fields) => provider.issue(fields).bytes);
    expect(read(...others, bytes).length).toBe(1);
  });

  test("in a damaged reply are read rightly or not at all", async () => {
    const reply = offer(bytes);
    await check(fc.nat(reply.length - 1), fc.nat(255), (at, byte) => {
      try {
        const found = readCertificates(sodium, reply.with(at, byte), provider.key);
        return found.every(({ serial }) => serial === 0xffff_fff0);
      } catch (error) {
        return error instanceof MalformedMessage;
      }
    });
  });
});

describe("padding", () => {
  const { shape } = new ClassicSession(sodium, read(provider.issue().bytes)[0]);

  test("over TCP is 1 to 256 bytes", async () => {
    await check(fc.integer({ min: 17, max: 600 }), (length) => {
      expect(new Padding(false).tcpSize(false, new Uint8Array(length), shape) - 68 - length).toBeWithin(1, 257);
    });
  });

  test("over UDP grows to a bound and shrinks back", () => {
    const sizes = new Padding(false);
    for (let count = 0; count < 9; count++) sizes.truncated();
    expect(sizes.wanted(0)).toBe(1344);
    for (let count = 0; count < 2000; count++) sizes.answered(1344, RESPONSE);
    expect(sizes.wanted(0)).toBe(512);
  });
});
