import { describe, expect, test } from "bun:test";
import { nsec3Hash } from "../../src/dnssec/nsec3.ts";
import { nameFromText } from "../../src/wire/name.ts";
import { AD, burst, decode, query, RD, times } from "../support/dns.ts";
import { eventually } from "../support/harness.ts";
import { a, gated, mockUpstreams, NXDOMAIN, soa } from "../support/mock-upstream.ts";
import { startResolver } from "../support/resolver.ts";
import {
  ANCHORS,
  collidingKey,
  DNSSEC_TABLE,
  failing,
  KEY,
  otherKey,
  resolverFor,
  signed,
  ZONE,
} from "./costly-zone.ts";

const WWW = `www.${ZONE}`;
const address = (failures = 0) => ({ answers: signed([a(WWW)], { failures }) });
const nameAt = (depth) => `${"x.".repeat(depth)}${ZONE}`;
const cname = (name, data) => ({ name, type: "CNAME", ttl: 300, data });
const nsec = (name, nextDomain) => signed([{ name, type: "NSEC", ttl: 300, data: { nextDomain, rrtypes: ["TXT"] } }]);

/** From WWW to an address. */
function aliases(count, options = {}) {
  const names = [WWW, ...times(count, (n) => `alias${n}.${ZONE}`)];
  const links = times(count, (n) => signed([cname(names[n], names[n + 1])], options));
  return { answers: [...links.flat(), ...signed([a(names[count])])] };
}

/** The zone has its apex alone, so one record denies all other names. */
function hashedDenial(iterations) {
  const parameters = { salt: Buffer.alloc(255, 1), iterations };
  const nextDomain = Buffer.from(nsec3Hash(nameFromText(ZONE), parameters));
  const label = BigInt(`0x${nextDomain.toHex()}`).toString(32).padStart(32, "0");
  const data = { algorithm: 1, flags: 0, ...parameters, nextDomain, rrtypes: ["NS", "SOA"] };
  const proof = signed([{ name: `${label}.${ZONE}`, type: "NSEC3", ttl: 300, data }]);
  return { rcode: NXDOMAIN, authorities: [...signed([soa(ZONE)]), ...proof] };
}

async function outcomeOf({ reply, keys = undefined, name = WWW }) {
  await using resolver = await resolverFor(() => reply, { keys });
  const { rcode, flag_ad, error } = await resolver.ask(name, "A", { flags: RD | AD, tcp: true });
  return error === undefined ? `${rcode}, ${flag_ad ? "secure" : "insecure"}` : `${rcode}, ${error.code} ${error.text}`;
}

/** The zone's keys, 32 aliases, an SOA and 16 proofs take 50 checks. Failing signatures make up the rest. */
function checks(count) {
  const links = aliases(32).answers.slice(0, -2);
  const failures = times(count - 50, (n) => failing(links[2 * n], 1));
  return { ...noData(`alias31.${ZONE}`, 16), answers: [...failures.flat(), ...links] };
}

function noData(name, proofs) {
  const spare = times(proofs - 1, (n) => nsec(`n${n}.${ZONE}`, ZONE));
  return { authorities: [...signed([soa(ZONE)]), ...nsec(name, ZONE), ...spare.flat()] };
}

const recordSets = (count) => times(count, (n) => ({ name: WWW, type: `UNKNOWN_${1000 + n}`, data: Buffer.of(1) }));

test.each([
  ["signatures of a set", 8, "has too many failing signatures", (count) => ({ reply: address(count - 1) })],
  [
    "keys with a DS record's tag",
    4,
    "have the same tag",
    (count) => ({ reply: address(), keys: [KEY, ...times(count, collidingKey)] }),
  ],
  ["keys", 64, "over 64 keys", (count) => ({ reply: address(), keys: [KEY, ...times(count - 1, otherKey)] })],
  ["failed checks", 16, "too many failed signature checks", (count) => ({ reply: aliases(count, { failures: 1 }) })],
  ["aliases", 32, "aliases loop, or are too many", (count) => ({ reply: aliases(count) })],
  ["checks", 64, "too many signature checks", (count) => ({ reply: checks(count) })],
  [
    "record sets",
    128,
    "over 128 record sets",
    (count) => ({ reply: { answers: [...address().answers, ...recordSets(count - 1)] } }),
  ],
  ["proof records", 16, "too many NSEC or NSEC3 records", (count) => ({ reply: noData(WWW, count) })],
])("%s: %d are validated, and one more fails", async (_, limit, cause, zoneWith) => {
  expect(await outcomeOf(zoneWith(limit))).toBe("NOERROR, secure");
  expect(await outcomeOf(zoneWith(limit + 1))).toMatch(new RegExp(`^SERVFAIL, 6 .*${cause}`));
});

test("colliding keys and failing signatures do not multiply", async () => {
  const keys = [...times(4, collidingKey), KEY];
  expect(await outcomeOf({ keys, reply: address() })).toBe("NOERROR, secure");
  expect(await outcomeOf({ keys, reply: address(300) })).toEndWith("has too many failing signatures");
});

describe("NSEC3", () => {
  test("150 iterations are validated, for the deepest name too", async () => {
    expect(await outcomeOf({ reply: hashedDenial(150), name: nameAt(123) })).toBe("NXDOMAIN, secure");
  });

  test.each([151, 65_535])("%d iterations are insecure, but only if the zone signed them", async (iterations) => {
    const reply = hashedDenial(iterations);
    expect(await outcomeOf({ reply })).toStartWith("NXDOMAIN, 27 ");
    reply.authorities.at(-2).data.iterations--;
    expect(await outcomeOf({ reply })).toStartWith("SERVFAIL, 6 ");
  });
});

describe("unsigned data under a deep name", () => {
  const denial = hashedDenial(150);
  test.each([
    ["NSEC3 hashes", () => denial],
    ["questions", ({ name }) => ({ authorities: [...signed([soa(ZONE)]), ...nsec(name, ZONE)] })],
  ])("runs out of %s", async (what, denyDs) => {
    await using resolver = await resolverFor(
      (request) => (request.questionType === "DS" ? denyDs(request) : { answers: [a(request.name)] }),
      { toml: "timeout = 20000" },
    );
    const { rcode, error } = await resolver.ask(nameAt(120));
    expect([rcode, error.text]).toEqual(["SERVFAIL", `validating this answer takes too many ${what}`]);
    const questions = new Set(resolver.upstream.requests.map(({ name, questionType }) => `${name} ${questionType}`));
    expect(questions.size).toBeLessThanOrEqual(64);
  });
});

test("hits are answered while a costly zone is validated", async () => {
  const [sound, count] = [address(), 150];
  const costly = gated(({ name }) => ({ answers: [a(name), ...failing(a(name), 7)] }));
  await using resolver = await resolverFor((request) => (request.name === WWW ? sound : costly(request)), {
    toml: "max_clients = 10000\ntimeout = 20000",
  });
  await resolver.ask(WWW);
  const replies = burst(
    resolver.port,
    times(count, (n) => query(`n${n}.${ZONE}`)),
  );
  await eventually(() => expect(new Set(resolver.upstream.requests.map(({ name }) => name)).size).toBe(count + 2));
  costly.open();

  let hits = 0;
  for (; hits < 100_000 && Bun.peek.status(replies) === "pending"; hits++)
    expect((await resolver.ask(WWW)).data).toEqual(["192.0.2.1"]);
  expect((await replies).map((reply) => decode(reply).error.code)).toEqual(Array(count).fill(6));
  expect(hits).toBeGreaterThan(count / 10);
});

test("a query that waits for another's keys does not share its deadline", async () => {
  await using resolver = await resolverFor(({ name }) => ({ answers: signed([a(name)]) }), { toml: "timeout = 20000" });
  const { upstream, clock } = resolver;
  const { script } = upstream;
  upstream.script = (request) => (request.questionType === "DNSKEY" ? undefined : script(request));
  const first = resolver.ask(`first.${ZONE}`);
  await eventually(() => expect(upstream.count(ZONE)).toBeGreaterThan(0));
  clock.advance(15);
  const second = resolver.ask(`second.${ZONE}`);
  await eventually(() => expect(upstream.count(`second.${ZONE}`)).toBeGreaterThan(0));
  // A later reply from the same server shows that the second query's has been read.
  await resolver.ask("other.internal");
  clock.advance(6);
  expect((await first).rcode).toBe("SERVFAIL");
  upstream.script = script;
  expect((await second).data).toEqual(["192.0.2.1"]);
});

test("three servers' bogus replies are heard, and no fourth", async () => {
  const keys = { answers: signed([KEY]) };
  using servers = await mockUpstreams(5, ({ questionType }) =>
    questionType === "DNSKEY" ? keys : { answers: [a(WWW), ...failing(a(WWW), 1)] },
  );
  await using resolver = await startResolver(`lb_strategy = 'ordered'\ntimeout = 20000\n${DNSSEC_TABLE}`, servers, {
    files: ANCHORS,
  });
  expect((await resolver.ask(WWW)).error.code).toBe(6);
  expect(servers.filter((server) => server.count(WWW) > 0)).toHaveLength(3);
});

test.each([
  ["with a TTL of zero", 5, [{ ...KEY, ttl: 0 }]],
  ["that are bogus", 60, [otherKey(1)]],
])("keys %s are kept for %d seconds", async (_, seconds, keys) => {
  await using resolver = await resolverFor(({ name }) => ({ answers: signed([a(name)]) }), { keys });
  const fetches = [];
  for (const pause of [0, seconds / 5, seconds]) {
    resolver.clock.advance(pause);
    await resolver.ask(`n${pause}.${ZONE}`);
    fetches.push(resolver.upstream.count(ZONE));
  }
  expect(fetches[1]).toBe(fetches[0]);
  expect(fetches[2]).toBeGreaterThan(fetches[1]);
});
