import { describe, expect, test } from "bun:test";
import * as fc from "fast-check";
import { burst, query, sendUdp, times } from "../support/dns.ts";
import { lacks, run } from "../support/harness.ts";
import { problemsIn, resolverWith } from "../support/resolver.ts";
import {
  exchange,
  nsupdate,
  SECRET,
  sign,
  txt,
  update,
  updateMessage,
  withAdditional,
  ZONE_FILES,
  zoneToml,
} from "../support/tsig.ts";

const start = (...settings) => resolverWith(undefined, zoneToml(...settings), ZONE_FILES);
const values = async (resolver, name, type) => (await resolver.ask(name, type)).data.map(String).toSorted();
const serial = async (resolver) => (await resolver.ask("dyn.test", "SOA")).data[0].serial;
const CHALLENGE = "_acme-challenge.a.dyn.test";

describe.skipIf(lacks("nsupdate"))("with nsupdate", () => {
  test.each(["sha1", "sha224", "sha256", "sha384", "sha512"])("%s signs over UDP and TCP", async (hash) => {
    await using resolver = await start("", "", `hmac-${hash}`);
    const key = `hmac-${hash}:ADMIN:${SECRET}`;
    expect(await nsupdate(resolver.port, ["add New.Dyn.test 60 A 192.0.2.7"], { key })).toBe("NOERROR");
    expect(await values(resolver, "new.dyn.test")).toEqual(["192.0.2.7"]);
    expect(await nsupdate(resolver.port, ["del new.dyn.test"], { key, tcp: true })).toBe("NOERROR");
    expect((await resolver.ask("new.dyn.test")).rcode).toBe("NXDOMAIN");
    expect(await serial(resolver)).toBe(12);
  });

  test("deletes a record, a set or a name, and a set shares the newest TTL", async () => {
    await using resolver = await start();
    const send = async (...lines) => expect(await nsupdate(resolver.port, lines)).toBe("NOERROR");
    await send(`add ${CHALLENGE} 60 TXT k1`, `add ${CHALLENGE} 30 TXT k2`, `add ${CHALLENGE} 60 MX 1 Mail.dyn.test`);
    expect((await resolver.ask(CHALLENGE, "TXT")).answers.map(({ ttl }) => ttl)).toEqual([30, 30]);
    await send(`del ${CHALLENGE} TXT k1`, `del ${CHALLENGE} MX 1 mAIL.dyn.test`);
    expect(await values(resolver, CHALLENGE, "TXT")).toEqual(["k2"]);
    expect(await values(resolver, CHALLENGE, "MX")).toEqual([]);
    await send(`del ${CHALLENGE} TXT`, "del www.dyn.test");
    expect((await resolver.ask(CHALLENGE, "TXT")).rcode).toBe("NXDOMAIN");
    expect((await resolver.ask("www.dyn.test")).rcode).toBe("NXDOMAIN");
  });

  test("a failed update changes nothing", async () => {
    await using resolver = await start();
    const add = "add new.dyn.test 60 A 192.0.2.7";
    for (const [line, rcode] of [
      ["prereq yxdomain none.dyn.test", "NXDOMAIN"],
      ["prereq nxdomain www.dyn.test", "YXDOMAIN"],
      ["prereq yxrrset www.dyn.test TXT", "NXRRSET"],
      ["prereq nxrrset www.dyn.test A", "YXRRSET"],
      ["prereq yxrrset www.dyn.test A 192.0.2.2", "NXRRSET"],
      ["prereq yxrrset www.dyn.test A 192.0.2.1\nprereq yxrrset www.dyn.test A 192.0.2.2", "NXRRSET"],
      ["prereq yxdomain other.test", "NOTZONE"],
      ["add notdyn.test 60 A 192.0.2.7", "NOTZONE"],
    ]) {
      expect([line, await nsupdate(resolver.port, [add, line])]).toEqual([line, rcode]);
    }
    expect(await serial(resolver)).toBe(10);
    expect(await values(resolver, "new.dyn.test")).toEqual([]);
    const met = [
      "yxdomain www.dyn.test",
      "nxdomain new.dyn.test",
      "nxrrset www.dyn.test TXT",
      "yxrrset www.dyn.test A 192.0.2.1",
    ];
    expect(await nsupdate(resolver.port, [...met.map((line) => `prereq ${line}`), add])).toBe("NOERROR");
    expect(await serial(resolver)).toBe(11);
  });

  test("aliases stand alone, and the zone keeps its SOA and a name server", async () => {
    await using resolver = await start();
    const soa = (number) => `dyn.test 60 SOA ns.dyn.test admin.dyn.test ${number} 1 1 1 1`;
    const ignored = [
      "add www.dyn.test 60 CNAME ns.dyn.test",
      "add alias.dyn.test 60 TXT x",
      `add ${soa(9)}`,
      `add www.${soa(99)}`,
    ];
    const kept = ["del dyn.test", "del dyn.test NS", "del dyn.test SOA", "del dyn.test NS ns.dyn.test"];
    expect(await nsupdate(resolver.port, [...ignored, ...kept])).toBe("NOERROR");
    expect(await serial(resolver)).toBe(10);
    expect(await nsupdate(resolver.port, ["add alias.dyn.test 60 CNAME ns.dyn.test", `add ${soa(500)}`])).toBe(
      "NOERROR",
    );
    expect(await values(resolver, "alias.dyn.test", "CNAME")).toEqual(["ns.dyn.test"]);
    expect(await serial(resolver)).toBe(500);
  });

  test("a wrong zone, key, secret or clock is named", async () => {
    await using resolver = await start();
    const send = (options) => nsupdate(resolver.port, [`add ${CHALLENGE} 60 TXT k1`], options);
    expect(await send({ zone: "a.dyn.test" })).toBe("NOTAUTH");
    await resolver.logged(/no \[\[zone\]\] is named a\.dyn\.test/);
    expect(await send({ key: "" })).toBe("REFUSED");
    expect(await send({ key: `hmac-sha256:stranger:${SECRET}` })).toBe("REFUSED");
    expect(await send({ key: `hmac-sha256:nobody:${SECRET}` })).toContain("NOTAUTH(BADKEY)");
    expect(await send({ key: `hmac-sha512:admin:${SECRET}` })).toContain("NOTAUTH(BADKEY)");
    expect(await send({ key: "hmac-sha256:admin:AAAA" })).toContain("NOTAUTH(BADSIG)");
    resolver.clock.advance(1000);
    expect(await send({})).toMatch(/clocks are unsynchronized[^]*NOTAUTH\(BADTIME\)/);
    expect(await serial(resolver)).toBe(10);
    expect(resolver.logs.join()).not.toContain(SECRET);
  });

  test("a key is held to its names and types", async () => {
    await using resolver = await start();
    const send = (...lines) => nsupdate(resolver.port, lines, { key: `hmac-sha256:acme:${SECRET}` });
    for (const line of [
      "add www.dyn.test 60 TXT x",
      `add ${CHALLENGE} 60 A 192.0.2.7`,
      "add _acme-challenge\\.a.dyn.test 60 TXT x",
      "del www.dyn.test",
    ]) {
      expect(await send(`add ${CHALLENGE} 60 TXT k1`, line)).toBe("REFUSED");
    }
    expect(await serial(resolver)).toBe(10);
    expect(await send(`add ${CHALLENGE} 60 TXT k1`, `del ${CHALLENGE}`)).toBe("NOERROR");
    await nsupdate(resolver.port, [`add ${CHALLENGE} 60 A 192.0.2.7`]);
    expect(await send(`del ${CHALLENGE}`)).toBe("REFUSED");
  });
});

describe.skipIf(lacks("kdig"))("with kdig", () => {
  test("signed queries get signed replies, whole or truncated, and reach no upstream", async () => {
    await using resolver = await start("edns_client_subnet = ['192.0.2.0/24']");
    const kdig = async (...words) => {
      const { stdout, stderr } = await run([
        "kdig",
        "@127.0.0.1",
        "-p",
        `${resolver.port}`,
        "-y",
        `hmac-sha256:admin:${SECRET}`,
        ...words,
      ]);
      expect(stdout + stderr).not.toMatch(/warning|failed/i);
      expect(stdout).toContain("TSIG PSEUDOSECTION");
      return stdout;
    };
    await update(resolver.port, [txt("big.dyn.test", ["x".repeat(225), "y".repeat(225)])], { tcp: true });
    expect(await kdig("dyn.test", "SOA", "+edns")).toMatch(/qr aa.*ANSWER: 1/);
    expect((await resolver.ask("big.dyn.test", "TXT", { edns: false })).flag_tc).toBe(false);
    expect(await kdig("big.dyn.test", "TXT", "+noedns", "+ignore")).toMatch(/ tc .*ANSWER: 0/);
    expect(await kdig("big.dyn.test", "TXT", "+tcp")).toContain("ANSWER: 1");
    await resolver.ask("example.com");
    expect(await kdig("example.com")).toContain("REFUSED");
  });
});

describe("signatures", () => {
  const message = updateMessage([txt(CHALLENGE, "k1")]);

  test("each fault gets the reply that RFC 8945 gives it", async () => {
    await using resolver = await start();
    const send = (bytes) => exchange(resolver.port, bytes);
    const formErr = { rcode: "FORMERR", tsig: undefined };
    const late = await send(sign(message, { time: 1000 }));
    expect(late).toMatchObject({ rcode: "NOTAUTH", tsig: { error: 18, time: 1000, macBytes: 32 } });
    expect(late.tsig.other.readUIntBE(0, 6)).toBeCloseTo(Date.now() / 1000, -2);
    expect(await send(sign(message, { key: "nobody" }))).toMatchObject({ tsig: { error: 17, macBytes: 0 } });
    expect(await send(sign(message, { macBytes: 16 }))).toMatchObject({
      rcode: "NOTAUTH",
      tsig: { error: 22, macBytes: 32 },
    });
    for (const macBytes of [0, 15, 33]) expect(await send(sign(message, { macBytes }))).toMatchObject(formErr);
    expect(await send(sign(sign(message)))).toMatchObject(formErr);
    expect(await send(withAdditional(sign(message), query(".").subarray(-11)))).toMatchObject(formErr);
    const inUpdateSection = sign(message);
    inUpdateSection.set([0, 2, 0, 0], 8);
    expect(await send(inUpdateSection)).toMatchObject(formErr);
    expect(await serial(resolver)).toBe(10);
  });

  test("every kind of signed request is answered within a batch of datagrams", async () => {
    await using resolver = await start();
    const kinds = [
      sign(message),
      sign(message, { key: "nobody" }),
      sign(message, { macBytes: 0 }),
      sign(query("www.dyn.test")),
    ];
    expect(await burst(resolver.port, times(25, () => kinds).flat())).toHaveLength(100);
  });

  test("a forwarder may change the ID", async () => {
    await using resolver = await start();
    const relayed = sign(message).fill(1, 0, 2);
    expect(await exchange(resolver.port, relayed)).toMatchObject({ rcode: "NOERROR", id: 257, flags: 5 << 11 });
  });

  test.each([
    ["public = true", "NOERROR"],
    ["", "REFUSED"],
  ])("an outsider's update of a zone with %p gets %s", async (zone, rcode) => {
    await using resolver = await start("allowed_clients = ['127.0.0.1']", zone);
    expect(await update(resolver.port, [txt(CHALLENGE, "k1")], { from: "127.0.0.2" })).toBe(rcode);
  });

  const damage = fc.array(fc.tuple(fc.nat(), fc.integer({ min: 1, max: 255 })), { minLength: 1, maxLength: 3 });
  /** Spares the ID and the flags, so that it is still an update. */
  const mangle = (bytes, flips) => {
    const copy = Buffer.from(bytes);
    for (const [at, bits] of flips) copy[4 + (at % (copy.length - 4))] ^= bits;
    return copy;
  };
  const rcodeOf = async (resolver, bytes) => (await sendUdp(resolver.port, bytes))[3] & 15;

  test("an update that is mangled after signing changes nothing", async () => {
    await using resolver = await start();
    const signed = sign(message);
    const property = fc.asyncProperty(damage, async (flips) => {
      const mangled = mangle(signed, flips);
      fc.pre(mangled.toString("latin1").toLowerCase() !== signed.toString("latin1").toLowerCase());
      expect([1, 5, 9]).toContain(await rcodeOf(resolver, mangled));
    });
    await fc.assert(property, { seed: 2136, numRuns: 400 });
    expect(await serial(resolver)).toBe(10);
    expect(resolver.logs.filter((line) => line.includes("request from")).length).toBeLessThanOrEqual(20);
  });

  test("one that is mangled before signing never faults, nor breaks the zone", async () => {
    await using resolver = await start();
    const soa = { name: "dyn.test", type: "SOA", data: { mname: "a.test", rname: "b.test", serial: 50 } };
    const mx = { name: "dyn.test", type: "MX", data: { exchange: "ns.dyn.test" } };
    const rich = updateMessage(
      [soa, mx, { name: "dyn.test", type: "NS", data: "a.test" }, txt(CHALLENGE, "k")],
      [{ name: "ns.dyn.test", type: "A", data: "127.0.0.1" }],
    );
    const property = fc.asyncProperty(damage, async (flips) => {
      expect(await rcodeOf(resolver, sign(mangle(rich, flips)))).not.toBe(2);
      expect((await resolver.ask("dyn.test", "SOA")).answers).toHaveLength(1);
    });
    await fc.assert(property, { seed: 8945, numRuns: 400 });
    expect(await serial(resolver)).not.toBe(10);
  });
});

test("dynamic records are bounded, and a full zone still takes updates that add nothing", async () => {
  await using resolver = await start();
  const send = (changes) => update(resolver.port, changes, { tcp: true });
  expect(await send(times(240, (n) => txt("big.dyn.test", `${n}`.padEnd(240))))).toBe("REFUSED");
  for (let batch = 0; batch < 5; batch++) {
    expect(await send(times(2000, (n) => txt(`${batch}-${n}.dyn.test`, "x")))).toBe("NOERROR");
  }
  expect(await send([txt("more.dyn.test", "x")])).toBe("REFUSED");
  expect(await send([{ ...txt("0-0.dyn.test", "x"), ttl: 5 }])).toBe("NOERROR");
});

test.each([
  ["secret = 'hunter2!'", "keys.k: secret must hold base64"],
  ["secret = 20202020", "keys.k: secret must hold base64"],
  ["secret_file = 'bad.key'", "bad.key must hold base64"],
  ["", "needs secret or secret_file"],
  ["secret = 'hunter22'\nsecret_file = 'good.key'", "has both"],
  ["secret = 'hunter22'", "short enough to guess"],
  ["secret_file = 'good.key'\nalgorithm = 'hmac-md5'", "expected one of 'hmac-sha1'"],
  ["secret_file = 'good.key'\nnames = ['a*.test']", "keys.k.names"],
  ["secret_file = 'good.key'\n[keys.'K.']\nsecret_file = 'good.key'", "same DNS name"],
  [
    "secret_file = 'good.key'\n[[zone]]\norigin = 'a.test'\nrecords = ''\nupdate_keys = ['j']",
    'no [keys] table named "j"',
  ],
])("a key with %p is reported without its secret", async (settings, message) => {
  const files = { "good.key": `\uFEFF${SECRET}\r\n`, "bad.key": 'key "k" { secret "hunter22"; };' };
  const problems = await problemsIn(`[keys.k]\n${settings}`, files);
  expect(problems).toContain(message);
  expect(problems).not.toMatch(/hunter2|20202020|good\.key must/);
});
