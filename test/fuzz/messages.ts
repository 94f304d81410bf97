/** Targets that go through the pipeline. It refuses with a response code or silence, and never throws. */
import assert from "node:assert/strict";
import { flushDomains } from "../../src/cache/flush.ts";
import { encodeSnapshot, restoreSnapshot } from "../../src/cache/snapshot.ts";
import { Flag, flagsOf, Opcode } from "../../src/wire/header.ts";
import { decodeMessage, encodeMessage } from "../../src/wire/message.ts";
import { nameFromText, ROOT } from "../../src/wire/name.ts";
import { dataFromText } from "../../src/wire/presentation.ts";
import { locateRecords } from "../../src/wire/records.ts";
import { typeFromText } from "../../src/wire/types.ts";
import { query } from "../support/dns.ts";
import { sign, txt, updateMessage } from "../support/tsig.ts";
import { buildRig, decodes, hasQuestion, SIGNING_TIME, succeeded } from "./rig.ts";

const ECS = "ecs_forward = true";
const NAME = "www.example.com";
const SOA = "example.com SOA ns.example.com. admin.example.com. 1 2 3 4 60";
const SUBNET = { code: 8, ip: "198.51.100.0", sourcePrefixLength: 24 };
const LONG_NAME = `${`${"x".repeat(60)}.`.repeat(3)}${"y".repeat(50)}`;

const signed = (message) => sign(message, { time: SIGNING_TIME });
const asking = (name, type = "A", options = {}) => query(name, type, options).fill(0, 0, 2);
const withOptions = (...options) => ({ edns: { options } });

function record(line) {
  const [name, typeText, ...words] = line.split(" ");
  const type = typeFromText(typeText);
  return { name: nameFromText(name), type, class: 1, ttl: 60, data: dataFromText(type, words.join(" ")) };
}

function replyOf(type, answers, { authorities = [], rcode = 0, options = "" } = {}) {
  const reply = encodeMessage({
    flags: 0x8180 | rcode,
    question: { name: nameFromText(NAME), type: typeFromText(type), class: 1 },
    answers: answers.map(record),
    authorities: authorities.map(record),
    additionals: [{ name: ROOT, type: 41, class: 1232, ttl: 0, data: Buffer.from(options, "hex") }],
  });
  return Buffer.from(reply);
}

/** An address for an A query, and no data for any other. */
function soundUpstream(wire) {
  const { id, question } = decodeMessage(wire);
  const address = { ...question, ttl: 60, data: Uint8Array.of(9, 9, 9, 9) };
  const sections = question.type === 1 ? { answers: [address] } : { authorities: [record(SOA)] };
  return encodeMessage({ id, flags: 0x8180, question, ...sections });
}

function checked(reply) {
  if (reply && hasQuestion(reply)) decodeMessage(reply);
  return reply;
}

export async function queries() {
  const [plain, subnets] = [await buildRig(soundUpstream), await buildRig(soundUpstream, ECS)];
  const zoned = ["www", "alias", "a.any", "a.old", "a.sub", "out", "big", LONG_NAME].map((name) => `${name}.dyn.test`);
  const others = [NAME, "ads.example.com", "track1.example.com", "alias.example.com", "nx1.example.com", "localhost"];
  let turn = 0;
  return {
    seeds: [
      ...[...zoned, ...others].map((name) => asking(name)),
      ...["AAAA", "ANY", "TXT"].map((type) => asking(NAME, type, { dnssecOk: true })),
      asking("big.dyn.test", "A", { edns: false }),
      asking(`9.0.9.0.9.0.9.0.${"0.".repeat(16)}b.9.f.f.4.6.0.0.ip6.arpa`, "PTR"),
      asking(NAME, "A", withOptions(SUBNET, { code: 10, data: Buffer.alloc(8, 1) })),
      asking(NAME, "AAAA", withOptions({ code: 8, ip: "2001:db8::", sourcePrefixLength: 56 })),
      asking(NAME, "A", withOptions({ code: 10, data: Buffer.alloc(24, 1) }, { code: 12, length: 9 }, { code: 11 })),
      signed(asking("big.dyn.test")),
      signed(asking(`${LONG_NAME}.dyn.test`, "A", { edns: false })),
    ],
    async run(wire) {
      const rig = ++turn % 2 ? plain : subnets;
      checked(await rig.ask(wire, "udp", turn % 5 ? "127.0.0.1" : "198.51.100.7"));
      return succeeded(checked(await rig.ask(wire, turn % 3 ? "tcp" : "tls")));
    },
  };
}

/** Names in record data pass unread, so one that leads into a TTL may break when that changes. */
function decodesWhateverItsTtls(reply) {
  if (!decodes(reply)) return false;
  const changed = Buffer.from(reply);
  for (const { ttlAt } of locateRecords(reply)) changed.fill(0x80, ttlAt, ttlAt + 4);
  return decodes(changed);
}

export async function replies() {
  const typeAt = 12 + nameFromText(NAME).length;
  let current;
  // The A query that DNS64 makes gets a sound reply.
  const upstream = (wire) =>
    wire[typeAt + 1] === current[typeAt + 1]
      ? Buffer.concat([wire.subarray(0, 2), current.subarray(2)])
      : soundUpstream(wire);
  const [plain, subnets] = [await buildRig(upstream), await buildRig(upstream, ECS)];
  const alias = `${NAME} CNAME cdn.example.com.`;
  let turn = 0;
  return {
    seeds: [
      replyOf("A", [alias, "cdn.example.com A 9.9.9.9", "cdn.example.com A 10.0.0.1"]),
      replyOf("A", [`${NAME} A 9.9.9.9`], { options: "0008000700011810c63364000f000400036f6b" }),
      replyOf("A", [`${NAME} CNAME ads.example.com.`, "ads.example.com A 203.0.113.1"]),
      replyOf("A", ["example.com DNAME example.net.", `${NAME} CNAME www.example.net.`, "www.example.net A 9.9.9.9"]),
      replyOf("A", [alias], { authorities: [SOA], rcode: 3 }),
      replyOf("AAAA", [`${NAME} AAAA 2620:fe::9`, `${NAME} AAAA fd00::1`, `${NAME} AAAA ::ffff:9.9.9.9`]),
      replyOf("AAAA", [alias], { authorities: [SOA] }),
      replyOf("HTTPS", [`${NAME} HTTPS 1 . mandatory=ipv4hint alpn=h2 ipv4hint=10.0.0.1,9.9.9.9 ipv6hint=fd00::1`]),
      replyOf("SVCB", [`${NAME} SVCB 0 ads.example.com.`, `${NAME} SVCB 1 a.example.com. ipv4hint=203.0.113.1`]),
      replyOf("MX", [`${NAME} MX 1 mail.example.com.`], { authorities: ["example.com NS ns.example.com."] }),
      replyOf("TXT", Array(3).fill(`${NAME} TXT ${"t".repeat(200)}`)),
    ],
    async run(reply) {
      const rig = ++turn % 2 ? plain : subnets;
      // Past the time for which a failure is remembered.
      rig.clock.advance(1000);
      flushDomains(rig.store, [ROOT]);
      const wire = asking(NAME, "A", turn % 3 ? withOptions(SUBNET) : { edns: false });
      reply.subarray(typeAt, typeAt + 2).copy(wire, typeAt);
      current = reply;
      const fresh = await rig.ask(wire, "udp");
      const cached = await rig.ask(wire, "tcp");
      if (decodesWhateverItsTtls(reply))
        assert(decodes(fresh) && decodes(cached), "a reply that decoded no longer does");
      return succeeded(cached);
    },
  };
}

/** Signed after the mutation, so that it reaches the zone. `queries` and `tsig` mutate the signature. */
export async function updates() {
  const rig = await buildRig(soundUpstream);
  const at = (label, type, data, more = {}) => ({ name: `${label}.dyn.test`, type, ttl: 60, data, ...more });
  const soa = { mname: "ns.dyn.test", rname: "admin.dyn.test", serial: 99 };
  const blank = (label, kind) => at(label, "UNKNOWN_255", Buffer.alloc(0), { ttl: 0, class: kind });
  const lookups = [asking("new.dyn.test", "ANY"), asking("a.new.dyn.test"), asking("www.dyn.test")];
  return {
    seeds: [
      updateMessage([txt("new.dyn.test", "text"), at("new", "MX", { preference: 1, exchange: "www.dyn.test" })]),
      updateMessage([at("new", "CNAME", "www.dyn.test"), at("*.new", "AAAA", "2001:db8::1")], [blank("www", "ANY")]),
      updateMessage([at("new", "DNAME", "example.com"), blank("www", "ANY")]),
      updateMessage([at("new", "NS", "ns.dyn.test"), at("_a", "SRV", { port: 1, target: "www.dyn.test" })]),
      updateMessage([{ name: "dyn.test", type: "SOA", ttl: 60, data: soa }], [at("www", "A", "192.0.2.1", { ttl: 0 })]),
    ],
    async run(update) {
      if (update.length < 12) return false;
      if (!succeeded(checked(await rig.ask(signed(update), "tcp")))) return false;
      for (const lookup of lookups) checked(await rig.ask(lookup));
      await rig.resetZones();
      return true;
    },
  };
}

export async function tsig() {
  const rig = await buildRig(soundUpstream);
  const update = signed(updateMessage([txt("new.dyn.test", "text")]));
  const signedEnd = update.length - 6;
  return {
    seeds: [update, signed(asking("www.dyn.test"))],
    async run(wire) {
      const reply = checked(await rig.ask(wire));
      const applied = succeeded(reply) && (flagsOf(reply) & Flag.OpcodeMask) === Opcode.Update;
      if (applied) assert(wire.includes(update.subarray(signedEnd - 32, signedEnd - 16)), "a forged update was taken");
      return succeeded(reply);
    },
  };
}

export async function snapshots() {
  const rig = await buildRig(soundUpstream, ECS);
  const lookups = [asking(NAME), asking(NAME, "TXT"), asking("a.example.com", "A", withOptions(SUBNET))];
  for (const lookup of lookups) await rig.ask(lookup);
  const [checksum, covered] = [8, 12];
  return {
    seeds: [new Uint8Array(encodeSnapshot(rig.store, rig.clock, rig.plan.routing).buffer)],
    refusal: (error) => error.constructor === Error && /^(it is|it has|its answers) /.test(error.message),
    async run(file) {
      const whole = file.subarray(covered, file.length & ~3);
      if (file.length >= covered) file.writeUInt32LE(Bun.hash.crc32(whole), checksum);
      flushDomains(rig.store, [ROOT]);
      restoreSnapshot(new Uint8Array(file).buffer, rig.store, rig.clock, rig.plan.routing);
      for (const lookup of lookups) await rig.ask(lookup);
      return encodeSnapshot(rig.store, rig.clock, rig.plan.routing);
    },
  };
}
