import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { decodeSubnet, encodeSubnet } from "../../src/wire/subnet.ts";
import { eventually } from "../support/harness.ts";
import { mockDoh } from "../support/mock-doh.ts";
import { testCertificates } from "../support/certificates.ts";
import { a, SERVFAIL } from "../support/mock-upstream.ts";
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
  expect(sent(resolver.upstream)).toEqual(["198.51.100.0/24", "198.51.96.0/20"]);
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
  const option = fc.tuple(fc.nat(2), fc.nat(40), fc.uint8Array({ maxLength: 5 }));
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
