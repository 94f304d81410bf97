import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import { ask, times } from "../support/dns.ts";
import { freePort, lacks } from "../support/harness.ts";
import { a, NXDOMAIN, SERVFAIL, soa } from "../support/mock-upstream.ts";
import { startPeer } from "../support/peers.ts";
import { resolverWith } from "../support/resolver.ts";

const LONG = times(3, () => "x".repeat(60)).join(".");
const HOME = `$ORIGIN home.test.
$TTL 600
@ SOA ns admin 1 3600 600 86400 60
@ NS ns
@ MX 10 mail
ns A 192.0.2.53
mail A 192.0.2.25
mail AAAA 2001:db8::25
host A 192.0.2.1
host TXT "hello"
www CNAME host
two CNAME www
*.apps A 192.0.2.5
*.apps MX 5 mail
own.apps TXT "own"
*.links CNAME host
_sip._tcp SRV 0 0 5060 host
sub NS ns.sub
sub DS 1 13 2 ${"ab".repeat(32)}
ns.sub A 192.0.2.54
old DNAME apps
long DNAME ${LONG}.home.test.
`;
const ALIASES = `$TTL 600
out CNAME far.example.com.
mixed 200 CNAME out
near 50 CNAME host.home.test.
own 40 CNAME here
here A 192.0.2.7
ad CNAME ads.example.com.
dead CNAME dead.example.com.
broken CNAME broken.example.com.
ping CNAME pong
pong CNAME ping
${times(11, (hop) => `c${hop} CNAME c${hop + 1}`).join("\n")}
c11 A 192.0.2.11`;
const POOL = `${times(3, (index) => `* A 192.0.2.${index + 1}`).join("\n")}\nwww CNAME pool\npool A 192.0.2.1\npool A 192.0.2.2`;
const OUTSIDER = { from: "127.0.0.2" };

const zone = (origin, records, settings = "") =>
  `[[zone]]\norigin = '${origin}'\n${settings}\nrecords = '''\n${records}\n'''\n`;
const lines = (records) =>
  records
    .filter(({ type }) => type !== "OPT")
    .map(({ name, ttl, type, data }) => `${name} ${ttl} ${type}${typeof data === "string" ? ` ${data}` : ""}`);

function script({ name }) {
  if (name === "dead.example.com") return { rcode: NXDOMAIN, authorities: [soa("example.com", 30)] };
  if (name === "broken.example.com") return { rcode: SERVFAIL };
  if (name !== "far.example.com") return { answers: [a(name, "192.0.2.99")] };
  return { answers: [{ name, type: "CNAME", ttl: 120, data: "cdn.example.com" }, a("cdn.example.com", "192.0.2.80")] };
}

let resolver;
beforeAll(async () => {
  const toml = [
    "allowed_clients = ['127.0.0.1/32']\nblocked_query_response = 'null'\n[lists.ads]\nrules = ['ads.example.com']\n",
    zone("home.test", HOME),
    zone("alias.test", ALIASES, "public = true"),
    zone("secret.alias.test", "@ A 192.0.2.66"),
    zone("flat.test", ALIASES, "public = true\nflatten = true"),
    zone("all.test", POOL, "rotate = 'all'"),
    zone("one.test", POOL, "rotate = 'one'"),
    zone("big.test", times(1100, (index) => `* A 10.0.${index >> 8}.${index & 255}`).join("\n")),
    zone("example.org", "sub NS ns.sub\nns.sub 60 A 192.0.2.54", "public = true"),
  ];
  resolver = await resolverWith(script, toml.join(""));
});
afterAll(() => resolver?.[Symbol.asyncDispose]());

describe("lookup", () => {
  test.each(["hOsT.HoMe.tEsT", "A.b.ApPs.home.TEST", "WwW.home.test"])("%s keeps its case, with AA", async (name) => {
    await resolver.ask(name.toLowerCase());
    const reply = await resolver.ask(name);
    expect([reply.flag_aa, reply.questions[0].name, reply.answers[0].name]).toEqual([true, name, name]);
  });

  test.each([
    ["git.apps.home.test", "AAAA", "NOERROR"],
    ["apps.home.test", "A", "NOERROR"],
    ["own.apps.home.test", "A", "NOERROR"],
    ["home.test", "A", "NOERROR"],
    ["x.own.apps.home.test", "A", "NXDOMAIN"],
    ["_acme-challenge.a.home.test", "SOA", "NXDOMAIN"],
  ])("%s %s is denied with %s and the SOA", async (name, type, rcode) => {
    const reply = await resolver.ask(name, type);
    expect([reply.rcode, reply.flag_aa, reply.answers]).toEqual([rcode, true, []]);
    expect(lines(reply.authorities)).toEqual(["home.test 60 SOA"]);
    expect(resolver.upstream.count(name)).toBe(0);
  });

  test("compressed names are right behind a question of any length", async () => {
    for (const prefix of ["a", "mail", "*", "b.c.d", LONG, `${LONG}.${"y".repeat(55)}`]) {
      const reply = await resolver.ask(`${prefix}.apps.home.test`, "MX");
      expect(reply.answers).toMatchObject([{ name: `${prefix}.apps.home.test`, data: { exchange: "mail.home.test" } }]);
      expect(lines(reply.additionals)).toEqual([
        "mail.home.test 600 A 192.0.2.25",
        "mail.home.test 600 AAAA 2001:db8::25",
      ]);
      const denial = await resolver.ask(`${prefix}.no.home.test`);
      expect(denial.authorities).toMatchObject([{ name: "home.test", data: { mname: "ns.home.test" } }]);
    }
  });

  test("a large set is truncated over UDP and whole over TCP", async () => {
    expect((await resolver.ask("x.big.test")).flag_tc).toBe(true);
    expect(new Set((await resolver.ask("x.big.test", "A", { tcp: true })).data).size).toBe(1100);
  });

  test("ANY gets one set, and another class is refused", async () => {
    expect((await resolver.ask("host.home.test", "ANY")).answers).toHaveLength(1);
    expect((await resolver.ask("host.home.test", "TXT", { class: "CH" })).rcode).toBe("REFUSED");
  });

  test("a zone ends at a label", async () => {
    expect((await resolver.ask("notexample.org")).data).toEqual(["192.0.2.99"]);
  });

  test("a delegated name is resolved for a stub, and referred for others", async () => {
    expect((await resolver.ask("x.sub.example.org")).data).toEqual(["192.0.2.99"]);
    for (const options of [{ flags: 0 }, OUTSIDER]) {
      const reply = await resolver.ask("ns.sub.example.org", "A", options);
      expect([reply.flag_aa, reply.answers]).toEqual([false, []]);
      expect(reply.authorities).toMatchObject([{ name: "sub.example.org", type: "NS" }]);
      expect(lines(reply.additionals)).toEqual(["ns.sub.example.org 60 A 192.0.2.54"]);
    }
    expect(lines((await resolver.ask("sub.home.test", "DS")).answers)).toEqual(["sub.home.test 600 DS"]);
  });

  test("a DNAME redirects the names below it", async () => {
    expect(lines((await resolver.ask("a.b.old.home.test")).answers)).toEqual([
      "old.home.test 600 DNAME apps.home.test",
      "a.b.old.home.test 600 CNAME a.b.apps.home.test",
      "a.b.apps.home.test 600 A 192.0.2.5",
    ]);
  });

  test("a DNAME that makes too long a name gives YXDOMAIN", async () => {
    expect((await resolver.ask(`${LONG}.long.home.test`)).rcode).toBe("YXDOMAIN");
  });

  test("addresses rotate by record set, whatever the name", async () => {
    const turns = async (name) => {
      const replies = [];
      for (let turn = 0; turn < 4; turn++) replies.push(await resolver.ask(name.replace("#", turn)));
      return replies.map(({ answers }) =>
        answers.flatMap(({ type, data }) => (type === "A" ? data.at(-1) : [])).join(""),
      );
    };
    expect(await turns("n#.all.test")).toEqual(["123", "231", "312", "123"]);
    expect(await turns("n#.one.test")).toEqual(["1", "2", "3", "1"]);
    expect(await turns("www.one.test")).toEqual(["1", "2", "1", "2"]);
  });
});

describe("aliases", () => {
  test("a wildcard alias is owned by each name that is asked", async () => {
    for (const name of ["a.links.home.test", "longer.b.links.home.test"]) {
      const { answers } = await resolver.ask(name);
      expect(lines(answers)).toEqual([`${name} 600 CNAME host.home.test`, "host.home.test 600 A 192.0.2.1"]);
    }
  });

  test("a chain runs through local and forwarded names", async () => {
    const { data } = await resolver.ask("mixed.alias.test");
    expect(data).toEqual(["out.alias.test", "far.example.com", "cdn.example.com", "192.0.2.80"]);
  });

  test("a flattened chain has the lowest TTL, and its forwarded part is cached", async () => {
    for (let round = 0; round < 2; round++) {
      expect(lines((await resolver.ask("own.flat.test")).answers)).toEqual(["own.flat.test 40 A 192.0.2.7"]);
      expect(lines((await resolver.ask("near.flat.test")).answers)).toEqual(["near.flat.test 50 A 192.0.2.1"]);
      const { answers } = await resolver.ask("mixed.flat.test");
      expect(answers).toMatchObject([{ name: "mixed.flat.test", data: "192.0.2.80" }]);
      expect(answers[0].ttl).toBeWithin(60, 121);
    }
    expect(resolver.upstream.count("far.example.com")).toBe(1);
  });

  test("a missing target is NXDOMAIN, or no data once flattened", async () => {
    expect(await resolver.ask("dead.alias.test")).toMatchObject({ rcode: "NXDOMAIN", data: ["dead.example.com"] });
    const flat = await resolver.ask("dead.flat.test");
    expect(flat).toMatchObject({ rcode: "NOERROR", data: [], authorities: [{ name: "flat.test", type: "SOA" }] });
  });

  test.each(["alias.test", "flat.test"])("in %s, blocks, failures, loops and the hop limit hold", async (origin) => {
    expect((await resolver.ask(`ad.${origin}`)).data.at(-1)).toBe("0.0.0.0");
    expect(resolver.upstream.count("ads.example.com")).toBe(0);
    expect((await resolver.ask(`broken.${origin}`)).rcode).toBe("SERVFAIL");
    for (const options of [{}, OUTSIDER]) {
      expect((await resolver.ask(`ping.${origin}`, "A", options)).error.text).toBe("alias loop");
      expect((await resolver.ask(`c1.${origin}`, "A", options)).data.at(-1)).toBe("192.0.2.11");
      expect((await resolver.ask(`c0.${origin}`, "A", options)).error.text).toBe("too many aliases");
    }
  });
});

describe("a client outside allowed_clients", () => {
  test.each(["host.home.test", "secret.alias.test", "far.example.com"])("is refused %s", async (name) => {
    await resolver.ask(name);
    expect(await resolver.ask(name, "A", OUTSIDER)).toMatchObject({ rcode: "REFUSED", data: [] });
  });

  test.each(["alias.test", "flat.test"])("is not led out of the public zones by %s", async (origin) => {
    for (const [host, data] of [
      ["near", ["host.home.test"]],
      ["mixed", [`out.${origin}`, "far.example.com"]],
    ]) {
      await resolver.ask(`${host}.${origin}`);
      expect(await resolver.ask(`${host}.${origin}`, "A", OUTSIDER)).toMatchObject({ flag_ra: false, data });
    }
  });
});

describe.skipIf(lacks("unbound"))("beside Unbound's auth-zone", () => {
  test("the answers are the same", async () => {
    const port = await freePort();
    const config = `server:
      interface: 127.0.0.1@${port}
      do-ip6: no
      username: ""
      chroot: ""
      directory: ""
      pidfile: ""
      use-syslog: no
      module-config: "iterator"
      local-zone: "test." nodefault
      do-not-query-address: 0.0.0.0/0
    auth-zone:
      name: "home.test."
      zonefile: "home.zone"
      for-upstream: no
    `;
    const files = { "unbound.conf": config, "home.zone": HOME };
    await using unbound = await startPeer(port, files, () => ["unbound", "-d", "-c", "unbound.conf"]);
    const hosts = "host www two nothing apps a.apps a.b.apps *.apps own.apps x.own.apps a.links _tcp _sip._tcp";
    const names = ["home.test", ...`${hosts} sub x.sub ns.sub old`.split(" ").map((host) => `${host}.home.test`)];
    for (const name of names) {
      for (const type of ["A", "AAAA", "MX", "TXT", "SRV", "NS", "SOA", "CNAME", "DS"]) {
        // Unbound refuses this one, where RFC 4035 §3.1.4.1 asks for a denial.
        if (name === "home.test" && type === "DS") continue;
        const view = async (server) => {
          const { rcode, flag_aa, answers, authorities } = await ask(server.port, name, type, { flags: 0 });
          const denial = answers.length > 0 ? [] : authorities;
          return { name, type, rcode, flag_aa, answers, denial };
        };
        expect(await view(resolver)).toEqual(await view(unbound));
      }
    }
  });
});
