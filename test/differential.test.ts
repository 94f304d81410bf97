/** The binary and Unbound get the same queries over one upstream. docs/internals/testing.md explains each allowed difference. */
import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import packet from "dns-packet";
import * as fc from "fast-check";
import { AD, CD, decode, query, RD, sendTcp, sendUdp, times } from "./support/dns.ts";
import { freePort, lacks } from "./support/harness.ts";
import { a, mockUpstream, NXDOMAIN, REFUSED, rrsig, SERVFAIL, soa, texts } from "./support/mock-upstream.ts";
import { startPeer } from "./support/peers.ts";
import { startBinary } from "./support/resolver.ts";

const ZONE = "example";
const RDATA = {
  A: "192.0.2.1",
  AAAA: "2001:db8::1",
  MX: { preference: 10, exchange: "mail.example" },
  TXT: ["Some Text", ""],
  SRV: { priority: 1, weight: 2, port: 3, target: "host.example" },
  PTR: "host.example",
  CAA: { flags: 0, tag: "issue", value: "ca.example" },
  UNKNOWN_65: Buffer.of(0, 1, 0),
  UNKNOWN_65280: Buffer.of(0xc0, 12, 0),
};

/** A name is `shape-size-ttl.serial.example`. Unbound asks again for an alias's target, so those have shapes too. */
const SHAPES = {
  plain: ({ record, name }) => ({ answers: [record(name)] }),
  authentic: ({ record, name }) => ({ flags: AD, answers: [record(name)] }),
  signed: ({ record, name, type, ttl, dnssecOk }) => ({
    answers: [record(name), ...(dnssecOk ? [{ ...rrsig(name, type), ttl }] : [])],
  }),
  chain: (asked) => SHAPES.link({ ...asked, size: 1 + (asked.size % 4) }),
  link({ record, name, size, ttl }) {
    const names = [name, ...times(size, (n) => `link-${size - n - 1}-${ttl}.${name.replace(/^[^.]*\./, "")}`)];
    const links = times(size, (n) => ({ name: names[n], type: "CNAME", ttl, data: names[n + 1] }));
    return { answers: [...links, record(names[size])] };
  },
  dangling({ name, ttl }) {
    const alias = { name, type: "CNAME", ttl, data: name.replace("dangling", "missing") };
    return { ...SHAPES.missing({ ttl }), answers: [alias] };
  },
  many: ({ name, type, size }) => ({
    answers: type === "A" ? times(size * 4, (n) => a(name, `192.0.2.${n}`)) : texts(name, size, 120),
  }),
  missing: ({ ttl }) => ({ rcode: NXDOMAIN, authorities: [soa(ZONE, ttl)] }),
  empty: ({ ttl }) => ({ authorities: [soa(ZONE, ttl)] }),
  bare: () => ({ rcode: NXDOMAIN }),
  failing: () => ({ rcode: SERVFAIL }),
  refusing: () => ({ rcode: REFUSED }),
};

function script({ name: written, questionType: type, questions, opt }) {
  const name = written.toLowerCase();
  const [shape, size, ttl] = name.split(".")[0].split("-");
  const record = (owner) => ({ name: owner, type, class: questions[0].class, ttl: +ttl, data: RDATA[type] });
  const asked = { name, type, size: +size, ttl: +ttl, record, dnssecOk: opt?.flag_do };
  return SHAPES[type in RDATA ? shape : "empty"](asked);
}

async function startUnbound(upstream) {
  const port = await freePort();
  const config = `server:
    interface: 127.0.0.1@${port}
    outgoing-interface: 127.0.0.1
    do-ip6: no
    username: ""
    chroot: ""
    directory: ""
    pidfile: ""
    use-syslog: no
    module-config: iterator
    do-not-query-localhost: no
    max-udp-size: 1232
    cache-max-negative-ttl: 600
forward-zone:
    name: .
    forward-addr: 127.0.0.1@${upstream.port}\n`;
  return startPeer(port, { "unbound.conf": config }, (folder) => ["unbound", "-d", "-c", folder.path("unbound.conf")]);
}

const usually = (common, ...rare) =>
  fc.oneof({ arbitrary: fc.constant(common), weight: 7 }, { arbitrary: fc.constantFrom(...rare), weight: 1 });

const option = (code, bytes) => ({ code, data: Buffer.alloc(bytes, 1) });
const [NSID, COOKIE, PADDING, UNASSIGNED] = [option(3, 0), option(10, 8), option(12, 20), option(65_001, 5)];
const [AA, RA, Z] = [packet.AUTHORITATIVE_ANSWER, packet.RECURSION_AVAILABLE, 0x40];
const [STATUS, UNASSIGNED_OPCODE] = [2 << 11, 15 << 11];

const questions = fc.record({
  shape: fc.constantFrom(...Object.keys(SHAPES), "many", "many"),
  size: fc.integer({ min: 1, max: 30 }),
  ttl: fc.constantFrom(0, 30, 300, 3600, 1_000_000),
  type: fc.oneof(
    { arbitrary: fc.constantFrom(...Object.keys(RDATA)), weight: 9 },
    { arbitrary: fc.constantFrom("ANY", "AXFR", "IXFR", "OPT", "UNKNOWN_253", "SOA", "DS"), weight: 1 },
  ),
  class: usually("IN", "CH", "HS"),
});

const manners = fc.record({
  tcp: fc.boolean(),
  capitals: fc.nat(),
  flags: fc.oneof(
    fc.constantFrom(RD, RD | AD, RD | CD),
    usually(RD, 0, RD | AA, RD | RA, RD | Z, STATUS, UNASSIGNED_OPCODE),
  ),
  dnssecOk: fc.boolean(),
  edns: fc.oneof(
    { arbitrary: fc.constant(false), weight: 1 },
    {
      arbitrary: fc.record({
        udpPayloadSize: fc.constantFrom(0, 100, 512, 800, 1232, 4096, 65_535),
        ednsVersion: usually(0, 1, 255),
        options: fc.subarray([NSID, COOKIE, PADDING, UNASSIGNED]),
      }),
      weight: 3,
    },
  ),
});

const recase = (name, bits) =>
  name.replace(/[a-z]/g, (letter, at) => ((bits >> at) & 1 ? letter.toUpperCase() : letter));

/** A reply, less what either server may choose: record order, compression, the case of owners, and EDNS options. */
function view(bytes) {
  if (!bytes) return { rcode: "no reply" };
  const { id, flags, questions, answers, authorities, additionals, opt } = decode(bytes);
  const records = [answers, authorities, additionals].flatMap((section, index) =>
    section
      .filter(({ type }) => type !== "OPT")
      .map(({ name, type, class: kind, ttl, data }) => {
        const text = JSON.stringify(data).toLowerCase();
        return { ttl, text: `${index} ${name.toLowerCase()} ${kind} ${type} ${text}` };
      }),
  );
  records.sort((x, y) => x.text.localeCompare(y.text));
  const bits = { opcode: 0x7800, aa: AA, tc: packet.TRUNCATED_RESPONSE, rd: RD, ra: RA, z: Z, ad: AD, cd: CD };
  return {
    id,
    rcode: ((opt?.extendedRcode ?? 0) << 4) | (flags & 15),
    ...Object.fromEntries(Object.entries(bits).map(([name, mask]) => [name, flags & mask])),
    questions,
    records: records.map(({ text }) => text),
    ttls: records.map(({ ttl }) => ttl),
    edns: opt && { version: opt.ednsVersion, flags: opt.flags, size: opt.udpPayloadSize },
  };
}

/** The fields that differ. TTLs may be apart by the seconds that have passed. */
function differing(ours, theirs, seconds) {
  const sameRecords = Bun.deepEquals(ours.records, theirs.records);
  return Object.keys({ ...ours, ...theirs }).filter((field) =>
    field === "ttls"
      ? sameRecords && ours.ttls.some((ttl, n) => Math.abs(ttl - theirs.ttls[n]) > seconds)
      : !Bun.deepEquals(ours[field], theirs[field]),
  );
}

const [NOERROR, FORMERR, NOTIMP, BADVERS] = [0, 1, 4, 16];
const UNBOUND_MAX_ALIASES = 11;
const OUTCOME = ["rcode", "records", "tc", "ad"];
const isMetaType = ({ type }) => ["AXFR", "IXFR", "OPT", "UNKNOWN_253"].includes(type);

/** The `fields` that may differ `when` this holds, in the order of docs/internals/testing.md. */
const KNOWN = {
  "no RD": { fields: OUTCOME, when: ({ flags }, _, theirs) => !(flags & RD) && theirs.rcode === REFUSED },
  "other classes": { fields: OUTCOME, when: (asked, _, theirs) => asked.class !== "IN" && theirs.rcode === REFUSED },
  ANY: {
    fields: ["records"],
    when: ({ type }, ours) => type === "ANY" && ours.records.length === 1 && ours.records[0].includes(" HINFO "),
  },
  AD: {
    fields: ["ad"],
    when: ({ shape, flags, dnssecOk }, ours) => shape === "authentic" && (dnssecOk || flags & AD) && ours.ad,
  },
  "long chains": {
    fields: OUTCOME,
    when: ({ shape, size }, ours, theirs) =>
      shape === "link" && size > UNBOUND_MAX_ALIASES && ours.rcode === NOERROR && theirs.rcode === SERVFAIL,
  },
  MAILB: {
    fields: ["rcode"],
    when: ({ type }, ours, theirs) => type === "UNKNOWN_253" && ours.rcode === NOTIMP && theirs.rcode === FORMERR,
  },
  "RA with BADVERS": { fields: ["ra"], when: (_, ours, theirs) => ours.rcode === BADVERS && theirs.rcode === BADVERS },
  "echoed rejections": {
    fields: ["edns", "aa", "ra", "z", "ad"],
    when: (asked, ours) => (isMetaType(asked) || ours.opcode !== 0) && ours.rcode !== NOERROR,
  },
  "two faults": {
    fields: ["rcode"],
    when: (asked, ours) =>
      ours.rcode === BADVERS && asked.edns.ednsVersion > 0 && (isMetaType(asked) || ours.opcode !== 0),
  },
};

describe.skipIf(lacks("unbound"))("beside Unbound", () => {
  const servers = new AsyncDisposableStack();
  let ports;
  beforeAll(async () => {
    const upstream = servers.use(await mockUpstream(script));
    ports = [servers.use(await startBinary("", [upstream])).port, servers.use(await startUnbound(upstream)).port];
  });
  afterAll(() => servers.disposeAsync());

  test("every difference is a documented one", async () => {
    const cases = await fc.sample(fc.tuple(questions, manners, manners), { seed: 1, numRuns: 600, unbiased: true });
    const unexplained = [];
    let alike = 0;
    for (const [serial, [question, first, second]] of cases.entries()) {
      const { shape, size, ttl } = question;
      const type = shape === "many" && question.type !== "A" ? "TXT" : question.type;
      const start = performance.now();
      // A miss, the same again for a hit, and then another client's way of asking.
      for (const manner of [first, first, second]) {
        const asked = { ...question, ...manner, type };
        const message = query(recase(`${shape}-${size}-${ttl}.q${serial}.${ZONE}`, manner.capitals), type, asked);
        const send = manner.tcp ? sendTcp : sendUdp;
        const [ours, theirs] = (await Promise.all(ports.map((port) => send(port, message)))).map(view);
        const fields = differing(ours, theirs, 1 + Math.ceil((performance.now() - start) / 1000));
        const excuses = Object.values(KNOWN).filter(({ when }) => when(asked, ours, theirs));
        const left = fields.filter((field) => !excuses.some((excuse) => excuse.fields.includes(field)));
        if (fields.length === 0) alike++;
        if (left.length > 0)
          unexplained.push({ asked, differences: left.map((field) => [field, ours[field], theirs[field]]) });
      }
    }
    expect(unexplained.slice(0, 5)).toEqual([]);
    expect(alike).toBeGreaterThan(1000);
  });
});
