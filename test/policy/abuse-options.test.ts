import { describe, expect, test } from "bun:test";
import packet from "dns-packet";
import { finish } from "../../src/pipeline/finish.ts";
import { Cookies } from "../../src/clients/abuse/cookies.ts";
import { Answer, Source } from "../../src/query/answer.ts";
import { Packet } from "../../src/query/packet.ts";
import { Query } from "../../src/query/query.ts";
import { parseAddress } from "../../src/wire/address.ts";
import { decode, query, sendUdp } from "../support/dns.ts";
import { lacks, run } from "../support/harness.ts";
import { problemsIn, resolverWith } from "../support/resolver.ts";

const NAME = "c.example.com";
const SECRET = "e5e973e5a6b2a43f48e7dc849e37bfcf";
const CLIENT = "2464c4abcf10c957";
const sending = (hex) => ({ edns: { options: [{ code: 10, data: Buffer.from(hex, "hex") }] } });
const cookieIn = (reply) => reply.opt.options.find(({ code }) => code === 10)?.data.toString("hex");

function parsed(wire, protocol, address = "::1") {
  const made = new Query(protocol, new Packet(wire.length).fill(wire), parseAddress(address));
  made.parse();
  return made;
}

describe("cookies", () => {
  test.each([
    [SECRET, "198.51.100.100", 1559731985, `${CLIENT}010000005cf79f111f8130c3eee29480`],
    [SECRET, "198.51.100.100", 1559734385, `${CLIENT}010000005cf7a871d4a564a1442aca77`],
    [SECRET, "203.0.113.203", 1559734700, "fc93fc62807ddb86010000005cf7a9acf73a7810aca2381e"],
    [
      "445536bcd2513298075a5d379663c962",
      "2001:db8:220:1:59de:d0f4:8769:82b8",
      1559741961,
      "22681ab97d52c298010000005cf7c609a6bb79d16625507a",
    ],
  ])("RFC 9018 appendix A, example %#", (secret, address, time, cookie) => {
    const after = (seconds) => new Cookies(Uint8Array.fromHex(secret), { wall: () => (time + seconds) * 1000 });
    const asking = (hex, from = address) => parsed(query(NAME, "A", sending(hex)), "udp", from);
    expect(
      after(0)
        .replyTo(asking(cookie.slice(0, 16)))
        .toHex(),
    ).toBe(cookie);
    const proofs = [-301, -300, 3600, 3601].map((seconds) => after(seconds).provesAddress(asking(cookie)));
    expect(proofs).toEqual([false, true, true, false]);
    expect(after(0).provesAddress(asking(cookie, "192.0.2.9"))).toBe(false);
  });

  test("each client gets its own on a miss, a hit and a block", async () => {
    const files = { b: "ads.example.com" };
    await using resolver = await resolverWith(undefined, "[blocked_names]\nblocked_names_file = 'b'", { files });
    for (const [index, name] of [NAME, NAME, files.b].entries()) {
      const own = String(index).repeat(16);
      expect(cookieIn(await resolver.ask(name, "A", sending(own)))).toMatch(new RegExp(`^${own}01000000.{24}$`));
    }
    expect(resolver.upstream.requests).toHaveLength(1);
  });

  test("an illegal length is FORMERR, unless cookies are off", async () => {
    await using on = await resolverWith();
    await using off = await resolverWith(undefined, "cookies = false");
    for (const length of [0, 7, 8, 9, 15, 16, 40, 41]) {
      const options = sending("ab".repeat(length));
      expect((await on.ask(NAME, "A", options)).rcode).toBe([8, 16, 40].includes(length) ? "NOERROR" : "FORMERR");
      expect(await off.ask(NAME, "A", options)).toMatchObject({ rcode: "NOERROR", opt: { options: [] } });
    }
  });

  test("a query with no question fetches one, which servers with the same secret accept", async () => {
    await using first = await resolverWith(undefined, `cookie_secret = '${SECRET}'`);
    await using second = await resolverWith(undefined, `cookie_secret = '${SECRET.toUpperCase()}'`);
    await using stranger = await resolverWith();
    const fetchFrom = async ({ port }, { edns }) => {
      const reply = decode(await sendUdp(port, packet.encode({ additionals: [{ type: "OPT", name: ".", ...edns }] })));
      return { rcode: (reply.opt.extendedRcode << 4) | (reply.flags & 15), cookie: cookieIn(reply) };
    };
    const { rcode, cookie } = await fetchFrom(first, sending(CLIENT));
    expect(rcode).toBe(0);
    expect((await fetchFrom(second, sending(cookie))).rcode).toBe(0);
    expect(await fetchFrom(stranger, sending(cookie))).toEqual({ rcode: 23, cookie: expect.stringContaining(CLIENT) });
    expect((await fetchFrom(first, {})).rcode).toBe(1);
  });

  test("a bad secret is not quoted", async () => {
    const problem = await problemsIn("cookie_secret = 'hunter2'");
    expect(problem).toMatch(/cookie_secret.*32 hex digits/);
    expect(problem).not.toContain("hunter2");
  });

  test.skipIf(lacks("kdig"))("kdig gets one", async () => {
    await using resolver = await resolverWith();
    const { stdout } = await run(["kdig", "@127.0.0.1", "-p", String(resolver.port), `+cookie=${CLIENT}`, NAME]);
    expect(stdout).toMatch(new RegExp(`NOERROR[^]*COOKIE: ${CLIENT}01000000\\w{24}`, "i"));
  });
});

describe("padding", () => {
  const PADDED = { edns: { options: [{ code: 12, length: 20 }] } };
  const BARE_BYTES = 54;

  /** The length of a reply that would be `bytes` long unpadded. */
  function finishedLength(protocol, options, bytes, reserved = 0) {
    const answers = [{ name: ".", type: "NULL", data: Buffer.alloc(bytes - BARE_BYTES + 1) }];
    const wire = packet.encode({ type: "response", questions: [{ name: NAME, type: "A" }], answers });
    const asked = parsed(query(NAME, "A", options), protocol);
    const reply = finish(asked, Answer.of(wire, Source.Cache), { max_udp_size: 1232 }, reserved);
    expect(decode(reply.message).answers).toHaveLength(1);
    return reply.length;
  }

  test.each([
    ["tls", 100, 0, 468],
    ["https", 464, 0, 468],
    ["quic", 465, 0, 936],
    ["tls", 100, 80, 388],
    ["tls", 65_520, 0, 65_535],
    ["tls", 65_440, 80, 65_455],
    ["tls", 65_533, 0, 65_533],
    ["tcp", 100, 0, 100],
    ["udp", 100, 0, 100],
  ])("over %s, %d bytes and a signature of %d become %d", (protocol, bytes, reserved, expected) => {
    expect(finishedLength(protocol, PADDED, bytes, reserved)).toBe(expected);
  });

  test("is only for a padded query", () => expect(finishedLength("tls", {}, 100)).toBe(100));
});
