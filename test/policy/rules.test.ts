import { expect, test } from "bun:test";
import { burst, query, sendUdp, times } from "../support/dns.ts";
import { a, mockUpstream, NXDOMAIN, soa } from "../support/mock-upstream.ts";
import { problemsIn, resolverWith } from "../support/resolver.ts";

const rule = (condition, action) =>
  `[[rule]]\ncondition = ${JSON.stringify(condition)}\naction = ${JSON.stringify(action)}\n`;

test.each([false, true])("the first match decides (tcp: %p)", async (tcp) => {
  await using resolver = await resolverWith(
    undefined,
    "[lists.ads]\nrules = ['||ads.example.com^']\n" +
      rule("host == 'ok.ads.example.com'", "") +
      rule("host startsWith 'ok.' or host startsWith 'drop.'", "drop") +
      rule("host matches '^nx[0-9]+\\.'", "nxdomain") +
      rule("type == 'txt'", "refuse") +
      rule("host contains 'four'", "rewrite '192.0.2.4', 192.0.2.4") +
      rule("host contains 'how' and protocol == 'tcp'", "rewrite 192.0.2.6"),
  );
  const ask = (name, type = "A") => resolver.ask(`${name}.example.com`, type, { tcp });
  expect((await ask("OK.ads")).data).toEqual(["192.0.2.1"]);
  expect(await ask("drop")).toMatchObject({ rcode: "NOERROR", data: [] });
  expect((await ask("nx12")).rcode).toBe("NXDOMAIN");
  expect((await ask("www", "TXT")).rcode).toBe("REFUSED");
  expect((await ask("four")).answers).toMatchObject([{ data: "192.0.2.4", ttl: 3600 }]);
  expect(await ask("four", "AAAA")).toMatchObject({ rcode: "NOERROR", data: [], authorities: [{ type: "SOA" }] });
  expect(resolver.upstream.requests).toHaveLength(1);
  expect((await ask("how")).data).toEqual([tcp ? "192.0.2.6" : "192.0.2.1"]);
});

test.each([false, true])("clients of both families are told apart, for a cached name too (tcp: %p)", async (tcp) => {
  await using resolver = await resolverWith(
    undefined,
    "listen_addresses = ['127.0.0.1:$PORT', '[::1]:$PORT']\n[clients.kids]\nmatch = ['127.0.0.9']\n" +
      rule("remoteip == '0:0::1'", "rewrite 192.0.2.6") +
      rule("remoteip in '127.0.1.0/24'", "rewrite 192.0.2.4") +
      rule("group == 'kids'", "rewrite 192.0.2.9"),
  );
  const ask = async (options) => (await resolver.ask("example.com", "A", { tcp, ...options })).data[0];
  expect(await ask({})).toBe("192.0.2.1");
  expect(await ask({ host: "::1" })).toBe("192.0.2.6");
  expect(await ask({ from: "127.0.1.7" })).toBe("192.0.2.4");
  expect(await ask({ from: "127.0.0.9" })).toBe("192.0.2.9");
});

test("an alias is followed, spares its own target, and cannot loop", async () => {
  await using resolver = await resolverWith(
    ({ name }) => (name.startsWith("gone") ? { rcode: NXDOMAIN, authorities: [soa("com")] } : { answers: [a(name)] }),
    rule("host contains 'search'", "rewrite Safe.search.com") +
      rule("host == 'old.com'", "rewrite gone.com") +
      rule("host == 'a.com'", "rewrite b.com") +
      rule("host == 'b.com'", "rewrite a.com"),
  );
  for (const tcp of [false, true]) {
    expect((await resolver.ask("search.com", "A", { tcp })).data).toEqual(["safe.search.com", "192.0.2.1"]);
  }
  expect((await resolver.ask("search.com", "CNAME")).data).toEqual(["safe.search.com"]);
  expect(await resolver.ask("old.com")).toMatchObject({ rcode: "NXDOMAIN", data: ["gone.com"] });
  expect((await resolver.ask("a.com")).rcode).toBe("SERVFAIL");
});

test("forwarded answers stay with the clients that the rule covers", async () => {
  using office = await mockUpstream(({ name }) => ({ answers: [a(name, "192.0.2.77")] }));
  await using resolver = await resolverWith(
    undefined,
    `server_names = ['u1']\n[static.office]\nurl = '${office.url}'\n${rule("remoteip == '127.0.0.2'", "forward office")}`,
  );
  for (let round = 0; round < 2; round++) {
    expect((await resolver.ask("example.com", "A", { from: "127.0.0.2" })).data).toEqual(["192.0.2.77"]);
    expect((await resolver.ask("example.com")).data).toEqual(["192.0.2.1"]);
  }
  expect(office.requests).toHaveLength(1);
});

test("silence sends nothing, and inspect logs text at a bounded rate", async () => {
  await using resolver = await resolverWith(
    undefined,
    rule("host == 'quiet.com'", "silence") + rule("true", "inspect"),
  );
  expect(await sendUdp(resolver.port, query("quiet.com"), { wait: 100 })).toBeUndefined();
  expect((await resolver.ask("a\nb.com")).data).toEqual([]);
  await resolver.logged(/rule\[2\]: a\\010b.com A from 127.0.0.1 \(default\) over udp/);
  await burst(
    resolver.port,
    times(150, () => query("many.com")),
  );
  await resolver.logged(/the rest are not logged/);
  expect(resolver.logs.filter((line) => line.includes("many.com")).length).toBeLessThan(150);
});

test.each([
  ["hots == 'a.'", "drop", /rule\[1\].condition: character 1: .*did you mean 'host'/],
  ["host startswith 'a'", "drop", /character 6: .*did you mean 'startsWith'/],
  ["not host == 'a.'", "drop", /write not \(…\)/],
  ["host", "drop", /expected true or false, found text/],
  ["host == 'a", "drop", /character 9: .*never closed/],
  ["host == '*.a.com'", "drop", /endsWith '.a.com'/],
  ["host[0:2] == 'a'", "drop", /slices are not supported/],
  ["any(['a'], {host contains #})", "drop", /only function is len/],
  ["host matches '(?=a'", "drop", /character 14/],
  ["host matches 'com$'", "drop", /host ends with a dot/],
  ["host matches 'Ads'", "drop", /capitals never match/],
  ["type == 'AAAAA'", "drop", /did you mean 'AAAA'/],
  ["group == 'defualt'", "drop", /did you mean 'default'/],
  ["remoteip in '10.0.0.0/33'", "drop", /an address or a network/],
  ["(".repeat(5000), "drop", /nested over/],
  ["true or ".repeat(5000), "drop", /over 500 operators/],
  ["true", "dorp", /rule\[1\].action: .*did you mean 'drop'/],
  ["true", "rewrite 192.0.2.256", /not an IP address/],
  ["true", "forward nowhere", /action: .*nowhere/],
])("mistake %# is named", async (condition, action, expected) => {
  expect(await problemsIn(rule(condition, action))).toMatch(expected);
});
