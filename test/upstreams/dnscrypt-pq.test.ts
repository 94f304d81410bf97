import { describe, expect, test } from "bun:test";
import { createHash } from "node:crypto";
import * as fc from "fast-check";
import { Clock } from "../../src/system/clock.ts";
import { readCertificates } from "../../src/upstreams/dnscrypt/certificate.ts";
import { splitControl } from "../../src/upstreams/dnscrypt/control.ts";
import { PostQuantumSession } from "../../src/upstreams/dnscrypt/post-quantum.ts";
import { loadSodium } from "../../src/upstreams/dnscrypt/sodium.ts";
import { query } from "../support/dns.ts";
import { client, sized } from "../support/dnscrypt-client.ts";
import { PQ_PROFILE, pqResponse, ticketBlock } from "../support/dnscrypt-pq.ts";
import { dnscryptProvider, mockDnscrypt } from "../support/dnscrypt.ts";
import { encodeReply, readRequest } from "../support/mock-upstream.ts";

const hex = (text) => Buffer.from(text, "hex");
const sha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");
const counting = (first, length) => Buffer.from(Array.from({ length }, (_, index) => first + index));
const check = (...property) => fc.assert(fc.property(...property), { seed: 1, numRuns: 300 });

const sodium = await loadSodium();
const provider = await dnscryptProvider(counting(0, 32));

function read(bytes) {
  const data = Array.from({ length: 6 }, (_, n) => bytes.subarray(255 * n, 255 * (n + 1)));
  const reply = encodeReply(readRequest(query("p.test", "TXT")), { answers: [{ name: ".", type: "TXT", data }] });
  return readCertificates(sodium, reply, provider.key);
}

test("matches the vectors of draft-denis-dprive-dnscrypt", () => {
  const question = hex("12340100000100000000000003777777076578616d706c6503636f6d0000010001");
  const answer = hex(
    "12348180000100010000000003777777076578616d706c6503636f6d0000010001c00c0001000100000e1000045db8d822",
  );
  const fields = { secret: counting(0x20, 32), magic: hex("a1b2c3d4e5f60718"), start: 0x68000000, end: 0x68015180 };
  const { bytes } = provider.issue({ ...fields, version: 3 });
  const [certificate] = read(bytes);
  expect(sha256(certificate.resolverKey)).toBe("a1f324bc0701f1234fbba7b11901023b3644f3bb8c6eb4ee4368d7e859eb6228");
  expect(bytes.toString("hex", 8, 72)).toBe(
    "811bab04e2e70c9d946296a93b4028d7c7bb84f32f597d3cf8aba29edc1b6b974acc99dd00ec62cdcae477433d10bff20e1c432e1011ad8ad5324f68a294750c",
  );
  const session = new PostQuantumSession(sodium, certificate, new Clock(), counting(0x40, 64));

  const full = session.sealer(Infinity);
  const packet = full.seal(question, counting(0xb0, 12), 1220);
  const ciphertext = packet.subarray(8, 1128);
  const { privateKey } = sodium.crypto_kem_xwing_seed_keypair(fields.secret);
  expect(sha256(ciphertext)).toBe("f6bf3f238e83f24cd444f2887e8fd32d630e07dbe6ca2f2b403aaf5333030c48");
  expect(sodium.crypto_kem_xwing_dec(ciphertext, privateKey).toHex()).toBe(
    "8dac8602d4ce5e27e81335b54b25fdcaea86e56613214ee0522db4a5e0a38d50",
  );
  expect(sha256(packet)).toBe("65c3421776283f503779916e7b5c32d0d41c885508ad892b349688db6c901233");
  const fullKey = hex("e6d4ab9cffc9b49e2a64d80d7eb2dde280f806b89e834d596ad385b1dd75e9ef");
  const ticket = hex(
    "00000001d0d1d2d3d4d5d6d7d8d9dadbdcdddedfe0e1e2e3e4e5e6e7e1d90c86474574e0e51e82d8a29938896b0999e827138f8f452f21e044d9809f65a013cfad8981be94c1354178b3e03dd518c28bcbaab962aa45246e446de7763288aa4a01e207725a0ae7bc95452fef3743f6083deb10cd23e2881e8d9307fc2f43bce1a97e",
  );
  const granting = pqResponse(
    fullKey,
    Buffer.concat([counting(0xb0, 12), counting(0xc0, 12)]),
    ticketBlock(ticket, 300),
    answer,
    256,
  );
  expect(sha256(granting)).toBe("33c081503d5ead4061a30d3f095fc9f226b8c01c3bbffa8fc6f4d9b15087de5c");
  expect(Buffer.from(full.open(granting, counting(0xb0, 12)))).toEqual(answer);

  const resumed = session.sealer(Infinity);
  expect(sha256(resumed.seal(question, counting(0xf0, 12), 424))).toBe(
    "34be2e331b4d7c7e808e968c5efc9f25675a9de9064cb33f7c66950e0e4e6db7",
  );
  const resumedKey = hex("e61f03acb2ee2ef01b952a0c312c60653267d47a2766fcfd804747fdf2fe789f");
  const response = pqResponse(resumedKey, Buffer.concat([counting(0xf0, 12), counting(0x10, 12)]), hex(""), answer, 64);
  expect(sha256(response)).toBe("2bf202dd3f33d38854450e70a02bd1a317a23bf6d79c5dae406787c9c5f34f52");
  expect(Buffer.from(resumed.open(response, counting(0xf0, 12)))).toEqual(answer);
});

test("a certificate is skipped when changed, cut, or signed with another profile", async () => {
  const { bytes } = provider.issue({ version: 3, secret: counting(0, 32) });
  await check(fc.integer({ min: 8, max: bytes.length - 1 }), (at) => {
    expect([...read(Buffer.from(bytes.with(at, bytes[at] ^ 1))), ...read(bytes.subarray(0, at))]).toEqual([]);
  });
  for (const extensions of [hex(""), PQ_PROFILE.with(6, 2), Buffer.concat([PQ_PROFILE], 13)])
    expect(read(provider.issue({ version: 3, extensions }).bytes)).toEqual([]);
});

describe("a control block", () => {
  const split = (block, message = []) =>
    splitControl(Uint8Array.of(block.length >> 8, block.length, ...block, ...message));

  test("gives its ticket, and is skipped if of an unknown version", async () => {
    const lifetimes = fc.integer({ min: 1, max: 2 ** 32 - 1 });
    await check(fc.uint8Array({ minLength: 1 }), lifetimes, fc.uint8Array(), (ticket, lifetimeSeconds, message) => {
      const block = ticketBlock(ticket, lifetimeSeconds);
      expect(split(block, message)).toEqual({ message, grant: { ticket, lifetimeSeconds } });
      expect(split(block.with(4, 2), message)).toEqual({ message });
      for (let end = 5; end < block.length; end++) expect(split(block.subarray(0, end), message)).toBeUndefined();
    });
  });

  test("needs a ticket and a lifetime, and has a huge ticket ignored", () => {
    expect(split(ticketBlock(hex(""), 1))).toBeUndefined();
    expect(split(ticketBlock(hex("01"), 0))).toBeUndefined();
    expect(split(ticketBlock(Buffer.alloc(1121), 1))).toEqual({ message: new Uint8Array() });
  });

  test("never reaches past the response", async () => {
    await check(fc.nat(20), fc.uint8Array(), (length, rest) => {
      expect(splitControl(Uint8Array.of(0, length, ...rest))?.message).toEqual(
        length > rest.length ? undefined : rest.slice(length),
      );
    });
  });
});

describe("through sockets", () => {
  async function pair(settings = {}) {
    const mock = await mockDnscrypt(sized);
    mock.certificates = [mock.issue({ version: 3 }), mock.issue()];
    const crypt = client(mock, { pqdnscrypt: true, ...settings });
    const resumes = async () => (await crypt.ask(), mock.requests.at(-1).resumed);
    return { mock, crypt, resumes, [Symbol.dispose]: () => (crypt.transport.close(), mock.close()) };
  }

  test.each([{}, { force_tcp: true }, { fragmentsBlocked: true }])(
    "a ticket serves until it expires: %j",
    async (mode) => {
      using both = await pair(mode);
      expect([await both.resumes(), await both.resumes()]).toEqual([false, true]);
      for (const size of [900, 1150, 3000]) expect((await both.crypt.ask(`${size}.test`)).data[0].length).toBe(size);
      both.crypt.pass(301);
      expect([await both.resumes(), await both.resumes()]).toEqual([false, true]);
    },
  );

  test("a renewed ticket replaces the old", async () => {
    using both = await pair();
    both.mock.renewsTickets = true;
    for (let round = 0; round < 4; round++) {
      expect(await both.resumes()).toBe(round > 0);
      both.crypt.pass(200);
    }
  });

  test.each([{}, { force_tcp: true }])("a retry at half of the timeout gets past a dead ticket: %j", async (mode) => {
    using both = await pair(mode);
    await both.resumes();
    both.mock.tickets.clear();
    const lost = both.crypt.ask("a.test", 400).catch((error) => error.message);
    both.crypt.clock.advance(0.2);
    expect([await both.resumes(), await both.resumes()]).toEqual([false, true]);
    expect(await lost).toBe("timed out");
  });

  test("ephemeral keys use no ticket", async () => {
    using both = await pair({ dnscrypt_ephemeral_keys: true });
    expect([await both.resumes(), await both.resumes()]).toEqual([false, false]);
    expect(both.mock.requests[0].clientKey).not.toBe(both.mock.requests[1].clientKey);
  });

  test.each([
    ["pqdnscrypt is off", { pqdnscrypt: false, force_tcp: true }, () => false, 2],
    ["fragments are lost", {}, ({ size }) => size > 1400, 3],
    ["fragments and TCP are lost", {}, ({ size, tcp }) => size > 1400 || tcp, 2],
  ])("the certificate fits when %s", async (_, settings, drops, version) => {
    using both = await pair(settings);
    both.mock.drops = drops;
    await both.resumes();
    expect(both.mock.requests[0].certificate.version).toBe(version);
  });
});
