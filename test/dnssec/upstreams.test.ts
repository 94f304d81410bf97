import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import { join } from "node:path";
import { testCertificates } from "../support/certificates.ts";
import { TC, times } from "../support/dns.ts";
import { dnsdistDnscrypt } from "../support/dnscrypt.ts";
import { dnsdistDot } from "../support/dot.ts";
import { lacks, ROOT, run, scratchFolder } from "../support/harness.ts";
import { dnsdistDoh } from "../support/mock-doh.ts";
import { a, encodeReply, NXDOMAIN, soa } from "../support/mock-upstream.ts";
import { configFor } from "../support/resolver.ts";
import { edited, lacksSigningPeers, startTree, stripped } from "../support/signed-zones.ts";
import { DNSSEC, dnscryptStamp, NO_LOG, plainStamp } from "../support/stamps.ts";

const ORDERED = "lb_strategy = 'ordered'";
const STRATEGIES = ["wp2", "first", "fastest", "p2", "ph", "random", "hedge", "race", "ordered"];
const RA_BYTE = 3;
const RA_BIT = 0x80;

const records = `
  www A 192.0.2.1
  *.wild A 192.0.2.1
  null A 0.0.0.0
  browsing CNAME safebrowsing
  safebrowsing A 192.0.2.1
  alias CNAME www.signed.test.`;

const forged = (reply) => edited(reply, (each) => (each.type === "A" ? { ...each, data: "192.0.2.66" } : each));
const formErr = () => ({ rcode: 1, additionals: [] });
const withoutEdns = (reply) => stripped({ ...reply, opt: undefined });
/** These pass the probe, so only failing over can help. */
const belowRoot = (tamper) => (reply, request) => (request.name === "." ? undefined : tamper(reply, request));
const only = (type, tamper) => (reply, request) => (request.questionType === type ? tamper(reply, request) : undefined);

const outcome = ({ rcode, flag_ad, error }) => [rcode, flag_ad, error];
const askSecure = (resolver, name, type = "A") => resolver.ask(name, type, { dnssecOk: true }).then(outcome);
const SECURE = ["NOERROR", true, undefined];

async function expectSound(resolver, label, count = 8) {
  const names = times(count, (n) => `${label}${n}.wild.signed.test`);
  expect(await Promise.all(names.map((name) => askSecure(resolver, name)))).toEqual(names.map(() => SECURE));
  for (const name of names) expect(await askSecure(resolver, name, "TXT")).toEqual(SECURE);
  expect(await askSecure(resolver, `${label}.other.test`)).toEqual(["NXDOMAIN", true, undefined]);
  expect(await askSecure(resolver, `${label}.wild.unsigned.test`)).toEqual(["NOERROR", false, undefined]);
}

describe.skipIf(lacksSigningPeers())("upstreams of a validator", () => {
  let tree;
  beforeAll(async () => {
    tree = await startTree({
      test: {},
      "signed.test": { records },
      "other.test": { records },
      "unsigned.test": { records, unsigned: true },
      "broken.test": { records, editZone: (text) => text.replace(/^www\..*RRSIG\s+A .*\n/m, "") },
    });
  });
  afterAll(() => tree?.[Symbol.asyncDispose]());

  const relay = async (tamper = undefined) => Object.assign(await tree.relay(tamper), { answersProbes: false });
  /** The first server, with a stamp that says that it filters. */
  const stamped = ({ port }) =>
    `${ORDERED}\n[static.filter]\nstamp = '${plainStamp({ port, props: DNSSEC | NO_LOG })}'`;

  describe("failing over", () => {
    test.each(STRATEGIES)("%s gets past a forger and a server that loses signatures", async (strategy) => {
      using forger = await relay(only("A", forged));
      using stripper = await relay(belowRoot(stripped));
      // Slower than the others by real time, in which probes are measured, so that they are asked first.
      using honest = await relay(() => Bun.sleep(3));
      await using resolver = await tree.validator(`lb_strategy = '${strategy}'\nworkers = 2`, [
        forger,
        stripper,
        honest,
      ]);
      await expectSound(resolver, "n");
      expect(resolver.logs.join()).not.toContain("strips");
    });

    const oneKey = (reply) => edited(reply, (each) => (each.data.flags === 256 ? undefined : each));
    test.each([
      ["is truncated over TCP too", () => ({ flags: TC })],
      ["lacks a key", oneKey],
      ["is empty", () => ({})],
    ])("a key set that %s is fetched elsewhere", async (_, tamper) => {
      using server = await relay(only("DNSKEY", tamper));
      await using resolver = await tree.validator(ORDERED, [server, tree.recursor]);
      await expectSound(resolver, "n", 1);
    });

    test("a truncated key set is fetched over TCP", async () => {
      using server = await relay(only("DNSKEY", (_, { tcp }) => (tcp ? undefined : { flags: TC })));
      await using resolver = await tree.validator("", [server]);
      await expectSound(resolver, "n", 1);
      expect(server.requests.filter(({ tcp }) => tcp).map(({ name }) => name)).toContain("signed.test");
    });

    test.skipIf(lacks("dnsdist")).each([
      ["DoH", dnsdistDoh, ({ port }) => `url = 'https://127.0.0.1:${port}/dns-query'`],
      ["DoT", dnsdistDot, ({ port }) => `url = 'tls://127.0.0.1:${port}'`],
      ["DNSCrypt", dnsdistDnscrypt, (peer) => `stamp = '${dnscryptStamp(peer)}'`],
    ])("over %s", async (_, startFront, entry) => {
      using faulty = await relay(belowRoot(stripped));
      await using first = await startFront(faulty.port);
      await using second = await startFront(tree.recursor.port);
      const trust = "[doh_client_x509_auth]\ncreds = [{ server_name = '*', root_ca = 'ca.pem' }]";
      const toml = `${ORDERED}\n${trust}\n[static.one]\n${entry(first)}\n[static.two]\n${entry(second)}`;
      await using resolver = await tree.validator(toml, [], { files: { "ca.pem": testCertificates().ca } });
      await expectSound(resolver, "n", 2);
      expect(faulty.count("n0.wild.signed.test")).toBeGreaterThan(0);
      faulty.tamper = stripped;
      resolver.clock.advance(2);
      await expectSound(resolver, "m", 2);
      await resolver.logged(/upstream one strips/);
    });
  });

  describe("a server that always strips", () => {
    test.each([
      ...STRATEGIES.map((strategy) => [strategy, "strips DNSSEC signatures", stripped]),
      ["ordered", "strips DNSSEC signatures", withoutEdns],
      ["ordered", "does not understand EDNS", (_, { opt }) => opt && formErr()],
    ])("under %s, one that %s is named, avoided and taken back", async (strategy, cause, tamper) => {
      using stripper = await relay(tamper);
      await using resolver = await tree.validator(`lb_strategy = '${strategy}'\nworkers = 3`, [
        stripper,
        tree.recursor,
      ]);
      await resolver.logged(new RegExp(`upstream u1 ${cause}`));
      resolver.clock.advance(1);
      await expectSound(resolver, "n");
      expect(stripper.requests).toEqual([]);

      stripper.tamper = () => undefined;
      resolver.clock.advance(31);
      await resolver.logged(/upstream u1 passes signatures on again/);
      resolver.clock.advance(1);
      await expectSound(resolver, "m", 2);
      if (strategy === "ordered" || strategy === "race") expect(stripper.count("m0.wild.signed.test")).toBe(2);
    });

    test.each([stripped, formErr])("one that starts later is found by its replies (%#)", async (tamper) => {
      using server = await relay();
      await using resolver = await tree.validator(ORDERED, [server, tree.recursor]);
      await resolver.logged(/u1 is up/);
      await expectSound(resolver, "n", 1);
      server.tamper = tamper;
      resolver.clock.advance(2);
      await expectSound(resolver, "m", 1);
      await resolver.logged(/upstream u1 .* last resort/);
    });

    test("many of them do not use up a question's three servers", async () => {
      using server = await relay();
      using second = await relay();
      using third = await relay();
      await using resolver = await tree.validator(ORDERED, [server, second, third, tree.recursor]);
      await resolver.logged(/(is up[^]*){4}/);
      await expectSound(resolver, "n", 1);
      server.tamper = second.tamper = third.tamper = stripped;
      resolver.clock.advance(2);
      await expectSound(resolver, "m", 1);
    });

    test("alone, it is blamed, and nothing is held against the zone", async () => {
      using server = await relay(stripped);
      await using resolver = await tree.validator("", [server]);
      const { rcode, error } = await resolver.ask("www.signed.test");
      expect([rcode, error.text]).toEqual(["SERVFAIL", expect.stringMatching(/^upstream u1 strips DNSSEC signatures/)]);
      server.tamper = () => undefined;
      resolver.clock.advance(3);
      expect(await askSecure(resolver, "www.signed.test")).toEqual(SECURE);
    });

    test.each([
      ["always", stripped],
      ["keys", only("DNSKEY", belowRoot(stripped))],
      ["data", only("A", stripped)],
    ])("while the other server fails, stripping (%s) leaves nothing bogus", async (_, tamper) => {
      using stripper = await relay(tamper);
      using other = await relay(() => ({ rcode: 2 }));
      await using resolver = await tree.validator(ORDERED, [stripper, other]);
      expect((await resolver.ask("www.signed.test")).rcode).toBe("SERVFAIL");
      other.tamper = () => undefined;
      resolver.clock.advance(3);
      expect(await askSecure(resolver, "www.signed.test")).toEqual(SECURE);
    });

    test("a broken zone is still blamed, and cached", async () => {
      using stripper = await relay(stripped);
      using honest = await relay();
      await using resolver = await tree.validator(ORDERED, [stripper, honest]);
      await resolver.logged(/u1 strips/);
      for (let round = 0; round < 2; round++) {
        resolver.clock.advance(10);
        const { error } = await resolver.ask("www.broken.test");
        expect(error).toEqual({ code: 10, text: "zone broken.test: www.broken.test A has no signature" });
      }
      expect(honest.requests.filter(({ questionType }) => questionType === "A")).toHaveLength(1);
    });

    test("it still serves a forwarded domain", async () => {
      using router = await relay(stripped);
      const files = { "forward.txt": "other.test u1" };
      const toml = "forwarding_rules = 'forward.txt'\nserver_names = ['u1', 'u2']";
      await using resolver = await tree.validator(toml, [router, tree.recursor], { files });
      await resolver.logged(/u1 strips/);
      expect((await resolver.ask("www.other.test")).data).toEqual(["192.0.2.1"]);
      expect(router.count("www.other.test")).toBe(1);
    });

    test("it is not taken for a filter, whatever its stamp says and its answers look like", async () => {
      using server = await relay();
      await using resolver = await tree.validator(stamped(server), [tree.recursor]);
      await resolver.logged(/filter is up/);
      await expectSound(resolver, "n", 1);
      // A name's addresses may well differ from one server to the next.
      server.tamper = (reply) =>
        edited(reply, (each) =>
          each.type === "RRSIG" ? undefined : each.type === "A" ? a(each.name, "192.0.2.9") : each,
        );
      resolver.clock.advance(2);
      expect(await askSecure(resolver, "www.signed.test")).toEqual(SECURE);
      expect(server.count("www.signed.test")).toBeGreaterThan(0);
    });
  });

  describe("a filter", () => {
    const withoutRa = (request, script) => {
      const bytes = encodeReply(request, script);
      bytes[RA_BYTE] &= ~RA_BIT;
      return bytes;
    };
    const blockedError = { code: 15, data: Buffer.from("\0\x0fon a list") };
    const saysBlocked = [{ type: "OPT", name: ".", udpPayloadSize: 1232, options: [blockedError] }];
    const ifA = ({ questionType }, ...answers) => (questionType === "A" ? answers : []);
    /** Each gives the reply for a blocked `name`, after the true `aliases` that lead to it. */
    const KINDS = {
      "NXDOMAIN with RA clear": (request, _, aliases) => withoutRa(request, { rcode: NXDOMAIN, answers: aliases }),
      "NXDOMAIN alone": (_, __, aliases) => ({ rcode: NXDOMAIN, answers: aliases }),
      "an empty answer": (_, __, aliases) => ({ answers: aliases }),
      "a null address": (request, name, aliases) => ({ answers: [...aliases, ...ifA(request, a(name, "0.0.0.0"))] }),
      "a safe-search alias": (request, name, aliases) => ({
        answers: [
          ...aliases,
          { name, type: "CNAME", ttl: 300, data: "forcesafesearch.unsigned.test" },
          ...ifA(request, a("forcesafesearch.unsigned.test", "192.0.2.7")),
        ],
      }),
      "an extended error": (request, name, aliases) => ({
        answers: [...aliases, ...ifA(request, a(name, "192.0.2.7"))],
        additionals: saysBlocked,
      }),
    };
    const blocking = (domain, block) => (reply, request) => {
      const isBlocked = (name) => `.${name}`.endsWith(`.${domain}`);
      if (isBlocked(request.name)) return block(request, request.name, []);
      const target = reply.answers.find(({ type, data }) => type === "CNAME" && isBlocked(data))?.data;
      return (
        target &&
        block(
          request,
          target,
          reply.answers.filter(({ name }) => !isBlocked(name)),
        )
      );
    };
    const expectBlock = async (resolver, name, pattern, code = 17) => {
      const error = { code, text: expect.stringMatching(pattern) };
      expect(await resolver.ask(name)).toMatchObject({ rcode: "SERVFAIL", error });
    };

    describe.each(Object.entries(KINDS))("that blocks with %s", (kind, block) => {
      const code = kind === "an extended error" ? 15 : 17;

      test.each([
        ["a name", "www.signed.test"],
        ["a domain, with its DS record", "signed.test"],
      ])("%s stays blocked, also as an alias's target", async (_, domain) => {
        using filter = await relay(blocking(domain, block));
        for (const others of [[tree.recursor], []]) {
          await using resolver = await tree.validator(ORDERED, [filter, ...others]);
          for (const name of ["www.signed.test", "alias.other.test", "alias.unsigned.test", "www.signed.test"])
            await expectBlock(resolver, name, /^upstream u1 blocks or rewrites .*, which it cannot sign/, code);
          expect(await askSecure(resolver, "www.other.test")).toEqual(SECURE);
        }
      });

      test("a block of an unsigned domain is passed on, or explained if no server gives its DS proof", async () => {
        using filter = await relay(blocking("unsigned.test", block));
        await using paired = await tree.validator(ORDERED, [filter, tree.recursor]);
        const { rcode, data } = await paired.ask("www.unsigned.test");
        expect(rcode).not.toBe("SERVFAIL");
        expect(data).not.toContain("192.0.2.1");
        await using alone = await tree.validator("", [filter]);
        await expectBlock(alone, "www.unsigned.test", /^upstream u1 blocks or rewrites/, code);
      });
    });

    test("a denial with a made-up SOA record is a block", async () => {
      using filter = await relay(
        blocking("www.signed.test", (_, name) => ({ rcode: NXDOMAIN, authorities: [soa(name)] })),
      );
      await using resolver = await tree.validator(ORDERED, [filter, tree.recursor]);
      await expectBlock(resolver, "www.signed.test", /^upstream u1 blocks/);
    });

    test("a block that is certain reaches no other server", async () => {
      using filter = await relay(only("A", blocking("www.signed.test", KINDS["NXDOMAIN with RA clear"])));
      using other = await relay();
      await using resolver = await tree.validator(ORDERED, [filter, other]);
      await expectBlock(resolver, "www.signed.test", /^upstream u1 blocks/);
      expect(other.requests).toEqual([]);
    });

    test("no stale answer undoes a block while the other server fails", async () => {
      using filter = await relay();
      using other = await relay(() => ({ rcode: 2 }));
      await using resolver = await tree.validator(ORDERED, [filter, other]);
      expect(await askSecure(resolver, "www.signed.test")).toEqual(SECURE);
      filter.tamper = only("A", blocking("www.signed.test", KINDS["a null address"]));
      resolver.clock.advance(301);
      await expectBlock(resolver, "www.signed.test", /^upstream u1 blocks/);
    });

    test("a block page's address is a block only if the stamp says that the server filters", async () => {
      using filter = await relay(only("A", (_, { name }) => ({ answers: [a(name, "192.0.2.7")] })));
      await using known = await tree.validator(stamped(filter), [tree.recursor]);
      await expectBlock(known, "www.signed.test", /^upstream filter seems to block or rewrite www.signed.test/);
      await using unknown = await tree.validator(ORDERED, [filter, tree.recursor]);
      expect((await unknown.ask("www.signed.test")).data).toEqual(["192.0.2.1"]);
    });

    test("a true answer that has lost its signatures is no block, and neither is a broken zone", async () => {
      using filter = await relay(belowRoot(stripped));
      await using resolver = await tree.validator(stamped(filter), [tree.recursor]);
      await expectSound(resolver, "n", 1);
      for (const name of ["null.signed.test", "browsing.signed.test"])
        expect([await askSecure(resolver, name), filter.count(name) > 0]).toEqual([SECURE, true]);
      expect((await resolver.ask("www.broken.test")).error.text).toStartWith("zone broken.test:");
    });
  });

  describe("doctor", () => {
    async function doctor(upstreams, anchors = tree.anchor, validate = true) {
      const toml = `[dnssec]\nvalidate = ${validate}\ntrust_anchor_file = 'anchors'`;
      using folder = scratchFolder({ anchors, "proc/version": "", "resolver.toml": configFor(5398, toml, upstreams) });
      const command = [process.execPath, join(ROOT, "src/main.ts"), "doctor", "--json", "--root", folder.root];
      const { status, stdout } = await run(command, { cwd: folder.root });
      const findings = JSON.parse(stdout).findings.filter(({ check }) => /^(DNSSEC|root keys|signature)/.test(check));
      return [status, ...findings.map((each) => `${each.status} ${each.check}: ${each.detail}`)];
    }

    test("names the servers through which the root's keys do not validate", async () => {
      using stripper = await relay(stripped);
      using cutter = await relay(only("DNSKEY", () => ({ flags: TC })));
      expect(await doctor([stripper, cutter, tree.recursor])).toEqual([
        0,
        "warning DNSSEC via u1: it strips DNSSEC signatures",
        "warning DNSSEC via u2: the root zone's keys did not come: the answer was truncated even over TCP",
        "ok root keys: they validate through 1 of 3 upstreams",
        expect.stringMatching(/^ok signature dates: the clock agrees/),
      ]);
      expect(await doctor([stripper], tree.anchor, false)).toEqual([0]);
    });

    test("names a server without EDNS", async () => {
      using server = await relay((_, { opt }) => opt && formErr());
      expect(await doctor([server, tree.recursor])).toContain("warning DNSSEC via u1: it does not understand EDNS");
    });

    test("finds a wrong anchor", async () => {
      expect(await doctor([tree.recursor], `. DS 1 13 2 ${"ab".repeat(32)}`)).toEqual([
        1,
        "problem DNSSEC via u1: the root zone: no DNSKEY matches the DS record for key 1",
        expect.stringMatching(/^problem root keys/),
      ]);
    });

    test.each([
      ["ahead", ["-s", "20200101000000", "-e", "20200115000000"]],
      ["behind", ["-s", "now+864000", "-e", "now+1728000"]],
    ])("finds a clock that is %s", async (_, signArgs) => {
      await using dated = await startTree({ ".": { signArgs } });
      expect(await doctor([dated.recursor], dated.anchor)).toEqual([
        1,
        expect.stringMatching(/^ok root keys/),
        expect.stringMatching(/^problem signature dates: the clock says .* outside/),
      ]);
    });
  });
});
