import { expect, test } from "bun:test";
import { PRIVATE_ZONES, SPECIAL_DOMAINS, UNDELEGATED_DOMAINS } from "../../src/policy/local/reserved-domains.ts";
import { a, mockUpstream } from "../support/mock-upstream.ts";
import { resolverWith } from "../support/resolver.ts";

const NXDOMAIN = { rcode: "NXDOMAIN", answers: [], authorities: [{ type: "SOA", ttl: 60, data: { minimum: 60 } }] };
const NODATA = { ...NXDOMAIN, rcode: "NOERROR" };
const STRICT = "block_undelegated = true\nblock_unqualified = true";

async function expectDenied(resolver, names) {
  for (const name of names) expect(await resolver.ask(name)).toMatchObject({ ...NXDOMAIN, questions: [{ name }] });
  expect(resolver.upstream.requests).toEqual([]);
}

async function expectUpstream(resolver, names, type = "A") {
  for (const name of names) await resolver.ask(name, type);
  expect(resolver.upstream.requests.splice(0).map(({ name }) => name)).toEqual(names);
}

test("special-use names stay here by default, and their neighbours do not", async () => {
  await using resolver = await resolverWith();
  const reverse = ["1.0.31.172.in-addr.arpa", "1.8.E.F.ip6.arpa"];
  await expectDenied(resolver, [
    "invalid",
    "a.b.ONION",
    "tv.Local",
    "a.home.arpa",
    "Use-Application-DNS.net",
    ...reverse,
  ]);
  expect(await resolver.ask("_dns.resolver.arpa", "TXT")).toMatchObject(NODATA);
  expect(await resolver.ask("home.arpa", "SOA")).toMatchObject(NODATA);
  expect((await resolver.ask("a.onion", "TXT", { class: "HS" })).rcode).toBe("REFUSED");
  expect((await resolver.ask("1.0.0.127.in-addr.arpa", "PTR")).data).toEqual(["localhost"]);
  await expectUpstream(resolver, ["a.test", "a.lan", "nas", "local.com", "a.legal", "1.0.32.172.in-addr.arpa"]);
  await expectUpstream(resolver, ["home.arpa", "10.in-addr.arpa"], "DS");
});

test("no query in class CHAOS reaches an upstream, whose name it would disclose", async () => {
  await using resolver = await resolverWith(undefined, "block_special_use = false");
  for (const name of ["version.bind", "ID.Server", "hostname.bind", "authors.bind", "other.example"])
    for (const type of ["TXT", "ANY"]) expect((await resolver.ask(name, type, { class: "CH" })).rcode).toBe("REFUSED");
  await expectUpstream(resolver, ["version.bind"], "TXT");
});

test("the keys turn those guards off", async () => {
  await using resolver = await resolverWith(undefined, "block_special_use = false\nblock_firefox_canary = false");
  await expectUpstream(resolver, ["a.local", "_dns.resolver.arpa", "1.0.0.10.in-addr.arpa", "use-application-dns.net"]);
});

test("block_undelegated covers every reserved domain, at any depth", async () => {
  await using resolver = await resolverWith(undefined, "block_undelegated = true\nblock_special_use = false");
  const domains = [...SPECIAL_DOMAINS, ...PRIVATE_ZONES, ...UNDELEGATED_DOMAINS];
  await expectDenied(
    resolver,
    domains.flatMap((domain) => [`a.${domain}`, `a.${"b".repeat(63)}.${domain.toUpperCase()}`]),
  );
  await expectUpstream(resolver, ["example.com", "other.box"]);
});

test("block_unqualified denies addresses only", async () => {
  await using resolver = await resolverWith(undefined, "block_unqualified = true");
  await expectDenied(resolver, ["nas"]);
  expect(await resolver.ask("nas", "AAAA")).toMatchObject(NXDOMAIN);
  await expectUpstream(resolver, ["com"], "NS");
  await expectUpstream(resolver, [".", "a.com"]);
});

test("localhost is loopback, even when everything is forwarded", async () => {
  using lan = await mockUpstream();
  const toml = `forwarding_rules = 'rules.txt'\nblock_special_use = false\n${STRICT}`;
  await using resolver = await resolverWith(undefined, toml, { files: { "rules.txt": `. 127.0.0.1:${lan.port}` } });
  for (const name of ["localhost", "app.LocalHost"]) {
    expect((await resolver.ask(name)).answers).toMatchObject([{ name, data: "127.0.0.1" }]);
    expect((await resolver.ask(name, "AAAA")).data).toEqual(["::1"]);
    expect(await resolver.ask(name, "MX")).toMatchObject(NODATA);
  }
  await expectDenied(resolver, ["use-application-dns.net"]);
  expect(lan.requests).toEqual([]);
});

test("a forwarding rule takes its names past the guards", async () => {
  using lan = await mockUpstream(({ name, questionType: type }) => ({
    answers: [type === "PTR" ? { name, type, ttl: 300, data: "nas.lan" } : a(name, "192.168.1.5")],
  }));
  const rules = ["lan", "168.192.in-addr.arpa", "nas"].map((domain) => `${domain} 127.0.0.1:${lan.port}`).join("\n");
  const files = { "rules.txt": rules };
  await using resolver = await resolverWith(undefined, `forwarding_rules = 'rules.txt'\n${STRICT}`, { files });
  for (const name of ["nas.lan", "nas"]) expect((await resolver.ask(name)).data).toEqual(["192.168.1.5"]);
  expect((await resolver.ask("5.1.168.192.in-addr.arpa", "PTR")).data).toEqual(["nas.lan"]);
  await expectDenied(resolver, ["nas.home", "5.0.0.10.in-addr.arpa"]);
});
