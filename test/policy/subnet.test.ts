import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { decodeSubnet, encodeSubnet } from "../../src/wire/subnet.ts";
import { parseAddress } from "../../src/wire/address.ts";
import { Packet } from "../../src/query/packet.ts";
import { Query } from "../../src/query/query.ts";
import { query } from "../support/dns.ts";
import { engineFor } from "../support/engine.ts";
import { eventually } from "../support/harness.ts";
import { mockDoh } from "../support/mock-doh.ts";
import { testCertificates } from "../support/certificates.ts";
import { a, gated, mockUpstream, REFUSED, SERVFAIL, soa } from "../support/mock-upstream.ts";
import { resolverWith, startResolver } from "../support/resolver.ts";

const from = (ip, sourcePrefixLength = 24) => ({ edns: { options: [{ code: 8, ip, sourcePrefixLength }] } });
const subnetIn = ({ opt }) => opt.options.find((option) => option.code === 8);
const sent = ({ requests }) =>
  requests.map(subnetIn).map((option) => option && `${option.ip}/${option.sourcePrefixLength}`);

/** Answers with the subnet's own address, for the given scope. */
const geo = (scopePrefixLength) => (request) => {
  const { ip, sourcePrefixLength, family } = subnetIn(request);
  const options = [{ code: 8, family, ip, sourcePrefixLength, scopePrefixLength }];
  return {
    answers: [a(request.name, family === 1 ? ip : "192.0.2.6", 120)],
    additionals: [{ type: "OPT", name: ".", options }],
  };
};

test("each subnet gets its own answer and its own echo, on a miss and on a hit", async () => {
  await using resolver = await resolverWith(geo(24), "ecs_forward = true");
  for (const ip of ["192.0.2.0", "198.51.100.0", "192.0.2.0", "198.51.100.0"]) {
    const reply = await resolver.ask("geo.example.com", "A", from(ip));
    expect([reply.data, subnetIn(reply)]).toMatchObject([[ip], { ip, sourcePrefixLength: 24, scopePrefixLength: 24 }]);
  }
  expect(resolver.upstream.requests).toHaveLength(2);
});

test.each([
  [20, ["198.51.100.0/24", "198.51.112.0/24"]],
  [0, ["198.51.100.0/24"]],
  [28, ["198.51.100.0/24", "198.51.101.0/24", "198.51.112.0/24"]],
])("an answer with scope %d serves exactly the subnets in it", async (scope, expected) => {
  await using resolver = await resolverWith(geo(scope), "ecs_forward = true");
  for (const third of [100, 100, 101, 112, 101]) {
    const reply = await resolver.ask("geo.example.com", "A", from(`198.51.${third}.0`));
    expect(subnetIn(reply)).toMatchObject({ ip: `198.51.${third}.0`, scopePrefixLength: Math.min(scope, 24) });
  }
  expect(sent(resolver.upstream)).toEqual(expected);
});

test("a scoped answer is prefetched, and served stale", async () => {
  await using resolver = await resolverWith(geo(20), "ecs_forward = true\ncache_prefetch = true");
  const ask = () => resolver.ask("geo.example.com", "A", from("198.51.100.0"));
  for (let n = 0; n < 3; n++) await ask();
  resolver.clock.advance(115);
  await eventually(async () => expect((await ask()).data).toEqual(["198.51.96.0"]));
  expect(sent(resolver.upstream)).toEqual(["198.51.100.0/24", "198.51.96.0/24"]);
  resolver.upstream.script = () => ({ rcode: SERVFAIL });
  resolver.clock.advance(200);
  expect(await ask()).toMatchObject({ data: ["198.51.96.0"], error: { code: 3 } });
});

test("a configured subnet stands in for none or a private one; a long one is cut; /0 is honoured", async () => {
  await using resolver = await resolverWith(geo(0), "edns_client_subnet = ['203.0.113.0/24']");
  const asks = [{}, from("10.1.2.0"), from("198.51.100.7", 32), from("2001:db8:1:2ff::", 64), from("0.0.0.0", 0)];
  const replies = [];
  for (const [n, options] of asks.entries()) replies.push(await resolver.ask(`${n}.test`, "A", options));
  await resolver.ask("4.test");
  const ours = "203.0.113.0/24";
  expect(sent(resolver.upstream)).toEqual([ours, ours, "198.51.100.0/24", "2001:db8:1:200::/56", "0.0.0.0/0", ours]);
  expect(replies.map((reply) => subnetIn(reply)?.sourcePrefixLength)).toEqual([undefined, 24, 32, 64, 0]);
});

test("a malformed subnet gets FORMERR, and a reply for another subnet is not believed", async () => {
  const wrong = (request) => geo(24)({ ...request, opt: from("203.0.113.0").edns });
  await using resolver = await resolverWith(wrong, "ecs_forward = true");
  const overlong = { edns: { options: [{ code: 8, data: Buffer.of(0, 1, 8, 0, 1, 2) }] } };
  expect((await resolver.ask("a.test", "A", overlong)).rcode).toBe("FORMERR");
  expect((await resolver.ask("a.test", "A", from("198.51.100.0"))).rcode).toBe("SERVFAIL");
});

test("whatever decodes as a subnet encodes to the same bytes", async () => {
  const option = fc.tuple(fc.integer({ min: 1, max: 3 }), fc.nat(40), fc.uint8Array({ maxLength: 5 }));
  const property = fc.property(option, ([family, bits, address]) => {
    const bytes = Uint8Array.of(0, family, bits, 0, ...address);
    const subnet = decodeSubnet(bytes);
    if (subnet !== undefined) expect(encodeSubnet(subnet)).toEqual(bytes);
  });
  await fc.assert(property, { seed: 1, numRuns: 3000 });
});

test("query_meta goes upstream in a TXT record, in a query that is still padded", async () => {
  await using server = await mockDoh();
  const toml = `query_meta = ['key:1', 'two']\n[static.doh]\nurl = 'https://127.0.0.1:${server.port}/dns-query'\nca_file = 'ca.pem'`;
  await using resolver = await startResolver(toml, [], { files: { "ca.pem": testCertificates().ca } });
  expect((await resolver.ask("example.com")).additionals).toHaveLength(1);
  const [{ additionals, bytes }] = server.requests;
  expect([additionals[0].data.map(String), bytes.length % 128]).toEqual([["key:1", "two"], 0]);
});

test("extended_errors = false leaves them out", async () => {
  await using resolver = await resolverWith(() => ({ rcode: SERVFAIL }), "extended_errors = false");
  expect(await resolver.ask("example.com")).toMatchObject({ rcode: "SERVFAIL", opt: { options: [] } });
});

test("a client's /0 holds for a name asked on its behalf", async () => {
  const toml = "edns_client_subnet = ['203.0.113.0/24']\ncloaking_rules = 'cloaks.txt'";
  await using resolver = await resolverWith(geo(0), toml, { files: { "cloaks.txt": "a.test b.test" } });
  await resolver.ask("a.test", "A", from("0.0.0.0", 0));
  expect(sent(resolver.upstream)).toEqual(["0.0.0.0/0"]);
});

const FORWARD = "ecs_forward = true\n";
const raw = (...bytes) => ({ edns: { options: [{ code: 8, data: Buffer.of(...bytes) }] } });

test("every kind of answer echoes the subnet, with the scope of the upstream answer in it", async () => {
  const toml = `${FORWARD}cloaking_rules = 'cloaks.txt'\nforwarding_rules = 'forward.txt'
    [lists.ads]\nrules = ['ads.test']\n[dns64]\nprefix = ['64:ff9b::/96']
    [[zone]]\norigin = 'zone.test'\nrecords = """\nhost A 192.0.2.1\nout CNAME geo.test."""`;
  using lan = await mockUpstream();
  const files = { "cloaks.txt": "cloak.test geo.test", "forward.txt": `lan.test 127.0.0.1:${lan.port}` };
  const script = (request) => (request.questionType === "A" ? geo(20)(request) : { authorities: [soa("test")] });
  await using resolver = await resolverWith(script, toml, { files });
  const scopes = {
    localhost: 0,
    "ads.test": 0,
    "host.zone.test": 0,
    "lan.test": 0,
    "out.zone.test": 20,
    "cloak.test": 20,
  };
  for (const _round of ["miss", "hit"])
    for (const [asked, scopePrefixLength] of Object.entries({ ...scopes, "six.test AAAA": 20 })) {
      const [name, type] = asked.split(" ");
      const { opt } = await resolver.ask(name, type, from("198.51.100.0"));
      const echo = { ip: "198.51.100.0", sourcePrefixLength: 24, scopePrefixLength };
      expect([asked, opt.options.filter(({ code }) => code === 8)]).toMatchObject([asked, [echo]]);
    }
});

test.each([
  ["a private subnet holds for itself alone", from("10.1.2.0"), undefined, [0, 1, 24, 24, 10, 1, 2]],
  ["a short subnet is told that it was too short", from("198.51.0.0", 16), "198.51.0.0/16", [0, 1, 16, 17, 198, 51]],
  ["a /0 may have no family", raw(0, 0, 0, 0), "::/0", [0, 0, 0, 0]],
  ["a scope in the query is ignored", raw(0, 1, 24, 32, 198, 51, 100), "198.51.100.0/24", [0, 1, 24, 24, 198, 51, 100]],
])("%s", async (_, options, upstreamSees, echo) => {
  const script = (request) => (subnetIn(request) ? geo(24)(request) : { answers: [a(request.name)] });
  await using resolver = await resolverWith(script, FORWARD);
  for (const _round of ["miss", "hit"])
    expect([...subnetIn(await resolver.ask("a.test", "A", options)).data]).toEqual(echo);
  expect(sent(resolver.upstream)).toEqual([upstreamSees]);
});

test("no more bits of a client's address are sent than its option has", async () => {
  using upstream = await mockUpstream(geo(24));
  using engine = await engineFor("ecs_from_client = true\nallowed_clients = ['0.0.0.0/0']", [upstream]);
  for (const [n, options] of [{}, from("10.0.0.0", 16), from("203.0.0.0", 8), from("203.0.113.9", 32)].entries()) {
    const asked = new Query(
      "tcp",
      new Packet(512).fill(query(`${n}.test`, "A", options)),
      parseAddress("198.51.100.7"),
    );
    await engine.pipeline.resolve(asked);
  }
  expect(sent(upstream)).toEqual(["198.51.100.0/24", "198.51.0.0/16", "198.0.0.0/8", "198.51.100.0/24"]);
});

test("clients under one expired scope do not share a miss", async () => {
  await using resolver = await resolverWith(geo(0), FORWARD);
  await resolver.ask("a.test", "A", from("192.0.2.0"));
  resolver.clock.advance(200);
  const script = (resolver.upstream.script = gated(geo(24)));
  const ips = ["198.51.100.0", "203.0.113.0"];
  const replies = Promise.all(ips.map((ip) => resolver.ask("a.test", "A", from(ip))));
  await eventually(() => expect(new Set(sent(resolver.upstream)).size).toBe(3));
  script.open();
  expect((await replies).flatMap(({ data }) => data)).toEqual(ips);
});

test("the answer to a /0 may name any subnet, and never serves other clients", async () => {
  await using resolver = await resolverWith(geo(0), FORWARD);
  await resolver.ask("a.test", "A", from("192.0.2.0"));
  resolver.clock.advance(200);
  resolver.upstream.script = (request) => geo(24)({ ...request, opt: from("203.0.113.0").edns });
  expect(await resolver.ask("a.test", "A", from("0.0.0.0", 0))).toMatchObject({ rcode: "NOERROR", error: undefined });
  resolver.upstream.script = geo(24);
  expect((await resolver.ask("a.test", "A", from("198.51.100.0"))).data).toEqual(["198.51.100.0"]);
});

test("an answer for all networks is prefetched with the configured subnet", async () => {
  await using resolver = await resolverWith(geo(0), "edns_client_subnet = ['203.0.113.0/24']\ncache_prefetch = true");
  for (let n = 0; n < 3; n++) await resolver.ask("a.test");
  resolver.clock.advance(115);
  await eventually(() => expect(sent(resolver.upstream)).toEqual(["203.0.113.0/24", "203.0.113.0/24"]));
});

test("a /0 still reaches a server that has refused an address", async () => {
  const script = (request) =>
    subnetIn(request)?.sourcePrefixLength ? { rcode: REFUSED } : { answers: [a(request.name)] };
  await using resolver = await resolverWith(script, FORWARD);
  await resolver.ask("a.test", "A", from("198.51.100.0"));
  await resolver.ask("b.test", "A", from("0.0.0.0", 0));
  expect(sent(resolver.upstream)).toEqual(["198.51.100.0/24", undefined, "0.0.0.0/0"]);
});
