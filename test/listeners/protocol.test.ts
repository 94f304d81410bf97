/** The probes of RFC 8906 §8, and the size rules, on each listener and each way of reading UDP. */
import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import { testCertificates } from "../support/certificates.ts";
import { AD, burst, CD, decode, query, RD, sendTcp, sendUdp, times } from "../support/dns.ts";
import { sendDoh } from "../support/doh-client.ts";
import { sendDoq } from "../support/doq-client.ts";
import { a, texts } from "../support/mock-upstream.ts";
import { resolverWith } from "../support/resolver.ts";

const AA = 0x400;
const Z = 0x40;
const UNKNOWN_OPTION = { code: 100, data: Buffer.from("x") };

function script({ name, questionType }) {
  if (name.startsWith("big.")) return { answers: texts(name, 12, 200) };
  if (name.startsWith("many.")) return { answers: times(40, (n) => a(name, `192.0.2.${n}`)) };
  if (name.startsWith("long")) return { answers: times(8, (n) => a(name, `192.0.2.${n}`)) };
  if (name.startsWith("glue.")) return { answers: [a(name)], additionals: texts(name, 12, 200) };
  if (questionType.startsWith("UNKNOWN"))
    return { answers: [{ name, type: questionType, ttl: 60, data: Buffer.of(1, 2) }] };
  return { flags: 0x400, answers: [a(name)] };
}

/** Sends a message amid many others, so that the listener reads it in a batch. */
async function sendAmidBurst(port, message) {
  const filler = () => query("filler.test", "AXFR");
  const replies = await burst(port, [...times(40, filler), message, ...times(5, filler)]);
  return replies.find((reply) => reply.readUInt16BE(0) === message.readUInt16BE(0));
}

const { ca, cert, key } = testCertificates();
const files = { "cert.pem": cert, "key.pem": key };
const encrypted = (table, extra = "") =>
  `listen_addresses = []\n[${table}]\nlisten_addresses = ['127.0.0.1:$PORT']\ncert_file = 'cert.pem'\ncert_key_file = 'key.pem'\n${extra}`;
const overHttp = (protocol, method) => (port, message) => sendDoh(port, message, { protocol, method, ca });

/** Blocked and local names get the same address as forwarded ones, so that one expectation fits all. */
const POLICY = `
  [lists.ads]
  rules = ['blocked.example.com']
  [[zone]]
  origin = 'local.example.com'
  records = '* A 192.0.2.1'`;

describe.each([
  ["UDP", "udp_batching = false", sendAmidBurst],
  ["UDP, one at a time", "", sendUdp],
  ["UDP, batched", "", sendAmidBurst],
  ["TCP", "", sendTcp],
  ["TLS", encrypted("local_dot"), (port, message) => sendTcp(port, message, { ca })],
  ["HTTP/1.1 GET", encrypted("local_doh"), overHttp("http1.1", "GET")],
  ["HTTP/2 POST", encrypted("local_doh"), overHttp("http2", "POST")],
  ["HTTP/3 POST", encrypted("local_doh", "http3 = true"), overHttp("http3", "POST")],
  ["QUIC", encrypted("local_doq"), (port, message) => sendDoq(port, message, { ca })],
])("%s", (transport, toml, send) => {
  const isUdp = transport.startsWith("UDP");
  let resolver;
  let names = 0;
  beforeAll(async () => {
    resolver = await resolverWith(
      script,
      `blocked_query_response = 'a:192.0.2.1'\nextended_errors = false\n${toml}${POLICY}`,
      { files },
    );
  });
  afterAll(() => resolver[Symbol.asyncDispose]());

  const exchange = async (message) => decode(await send(resolver.port, message));
  /** The replies on a miss and on a hit. */
  const twice = async (options = {}, type = "A", prefix = "n") => {
    const name = `${prefix}.${++names}.example.com`;
    return [await exchange(query(name, type, options)), await exchange(query(name, type, options))];
  };

  /** The replies for a missed, a cached, a blocked and a local name. */
  const fourWays = async (options) => [
    ...(await twice(options)),
    await exchange(query("x.blocked.example.com", "A", options)),
    await exchange(query("x.local.example.com", "A", options)),
  ];

  test("plain DNS gets no OPT record, and only a local answer is authoritative", async () => {
    const replies = await fourWays({ edns: false });
    expect(replies.map((reply) => reply.flag_aa)).toEqual([false, false, false, true]);
    for (const reply of replies) {
      expect(reply).toMatchObject({ rcode: "NOERROR", data: ["192.0.2.1"], additionals: [] });
      expect(reply).toMatchObject({ flag_qr: true, flag_rd: true, flag_ra: true });
    }
  });

  test.each([0, RD, CD, AD, Z])("header flags %d: RD and CD are echoed, and Z is not", async (flags) => {
    for (const reply of await fourWays({ flags })) {
      expect(reply.data).toEqual(["192.0.2.1"]);
      expect(reply.flags & ~AA).toBe(0x80 | (flags & (RD | CD)));
    }
  });

  test("an unknown type is passed through", async () => {
    for (const reply of await twice({}, "UNKNOWN_1000")) expect(reply.data).toEqual([Buffer.of(1, 2)]);
  });

  test("unknown EDNS flags and options are ignored, not echoed", async () => {
    for (const reply of await fourWays({ edns: { flags: 0x40, options: [UNKNOWN_OPTION] } })) {
      expect(reply.data).toEqual(["192.0.2.1"]);
      expect(reply.opt).toMatchObject({ ednsVersion: 0, flags: 0, options: [], udpPayloadSize: 1232 });
    }
  });

  test("an unknown EDNS version gets BADVERS, before and after the name is cached", async () => {
    for (let round = 0; round < 2; round++) {
      const reply = await exchange(query("Vers.test", "A", { edns: { ednsVersion: 7, options: [UNKNOWN_OPTION] } }));
      expect(reply).toMatchObject({ rcode: "NOERROR", answers: [], questions: [{ name: "Vers.test" }] });
      expect(reply.opt).toMatchObject({ extendedRcode: 1, ednsVersion: 0, options: [] });
      await exchange(query("vers.test"));
    }
  });

  test("BADVERS and DO hold for every kind of name", async () => {
    for (const reply of await fourWays({ edns: { ednsVersion: 1 }, dnssecOk: true })) {
      expect(reply).toMatchObject({ answers: [], flag_aa: false, opt: { extendedRcode: 1, ednsVersion: 0 } });
    }
    for (const reply of await fourWays({ dnssecOk: true }))
      expect(reply).toMatchObject({ data: ["192.0.2.1"], opt: { flag_do: true } });
  });

  test("an unknown opcode gets NOTIMP, with or without a question", async () => {
    const full = query("example.com", "A", { flags: 15 << 11 });
    const bare = Buffer.from(full.subarray(0, 12)).fill(0, 4);
    expect(await exchange(full)).toMatchObject({ rcode: "NOTIMP", opcode: "OPCODE_15", opt: { ednsVersion: 0 } });
    expect(await exchange(bare)).toMatchObject({ rcode: "NOTIMP", opcode: "OPCODE_15", questions: [] });
  });

  test.each([
    ["AXFR", "REFUSED"],
    ["IXFR", "REFUSED"],
    ["OPT", "FORMERR"],
  ])("type %s gets %s", async (type, rcode) => {
    expect((await exchange(query("example.com", type))).rcode).toBe(rcode);
  });

  test.each([
    ["no question", (m) => Buffer.from(m.subarray(0, 12)).fill(0, 4)],
    ["two questions", (m) => m.fill(2, 5, 6)],
    ["a cut question", (m) => m.subarray(0, 20)],
    ["a pointer in the question", (m) => m.fill(Buffer.of(0xc0, 12), 12, 14)],
    ["two OPT records", (m) => Buffer.concat([m.fill(2, 11, 12), m.subarray(-11)])],
    ["an OPT record among the answers", (m) => m.fill(1, 7, 8).fill(0, 11, 12)],
    ["an option that overruns", (m) => Buffer.concat([m.fill(4, m.length - 1), Buffer.of(0, 9, 0, 9)])],
  ])("%s gets FORMERR", async (_, spoil) => {
    const message = spoil(query("example.com"));
    const reply = await exchange(message);
    expect(reply).toMatchObject({ rcode: "FORMERR", id: message.readUInt16BE(0) });
    expect(reply.bytes.length).toBeLessThanOrEqual(message.length);
  });

  test.each([0, 0xc0])("a query in a buffer that is filled up with byte %d is answered", async (filler) => {
    for (const edns of [false, {}])
      for (const name of [`n.${++names}`, `n.${names}`, "x.blocked", "x.local"]) {
        const buffer = Buffer.alloc(512, filler);
        query(`${name}.example.com`, "A", { edns }).copy(buffer);
        expect(await exchange(buffer)).toMatchObject({ rcode: "NOERROR", data: ["192.0.2.1"] });
      }
  });

  test("an answer that fits only when compressed comes whole", async () => {
    for (const reply of await twice({ edns: false }, "A", "long".repeat(10)))
      expect([reply.flag_tc, reply.data.length]).toEqual([false, 8]);
  });

  const oversized = [
    ["big", false, 512],
    ["many", false, 512],
    ["big", { udpPayloadSize: 1232 }, 1232],
    ["big", { udpPayloadSize: 4096 }, 1232],
    ["many", { udpPayloadSize: 100 }, 512],
  ];
  test.each(isUdp ? oversized : [])("%s with EDNS %j is truncated to %d bytes", async (prefix, edns, limit) => {
    for (const reply of await twice({ edns }, "TXT", prefix)) {
      expect(reply).toMatchObject({ flag_tc: true, answers: [], rcode: "NOERROR" });
      expect(reply.bytes.length).toBeLessThanOrEqual(limit);
      expect(reply.opt !== undefined).toBe(edns !== false);
    }
  });

  test("additional records are dropped before the answer is truncated", async () => {
    for (const reply of await twice({ edns: false }, "A", "glue")) {
      expect(reply).toMatchObject({ flag_tc: false, data: ["192.0.2.1"] });
      expect(reply.additionals).toHaveLength(isUdp ? 0 : 12);
    }
  });
});
