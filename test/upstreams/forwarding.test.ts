import { expect, test } from "bun:test";
import { sendUdp } from "../support/dns.ts";
import { eventually, freePort } from "../support/harness.ts";
import { a, mockUpstream, mockUpstreams, NXDOMAIN } from "../support/mock-upstream.ts";
import { problemsIn, resolverWith, startResolver } from "../support/resolver.ts";

const at = (mock) => `127.0.0.1:${mock.port}`;
const forwarding = (rules, toml = "", files = {}) =>
  resolverWith(undefined, `forwarding_rules = 'rules.txt'\n${toml}`, { files: { "rules.txt": rules, ...files } });

test("a domain and its subdomains go to their own server, in a file as people save it", async () => {
  using lan = await mockUpstream(({ name }) => ({ answers: [a(name, "192.168.1.5")] }));
  const rules = `\ufeff# home\r\n\r\n  *.LAN.\t${at(lan)} # router\r\n168.192.in-addr.arpa ${at(lan)}\r\nbücher.example ${at(lan)}`;
  await using resolver = await forwarding(rules);
  for (const name of ["lan", "NAS.lan", "nas.lan", "5.1.168.192.in-addr.arpa", "xn--bcher-kva.example"]) {
    expect((await resolver.ask(name)).data).toEqual(["192.168.1.5"]);
  }
  expect((await resolver.ask("plan")).data).toEqual(["192.0.2.1"]);
  expect([lan.requests.length, resolver.upstream.requests.length]).toEqual([4, 1]);
});

test("the first matching line wins, and a line that cannot is named", async () => {
  using mocks = await mockUpstreams(3);
  await using resolver = await forwarding(`a.lan ${at(mocks[0])}\nlan ${at(mocks[1])}\nb.lan ${at(mocks[2])}`);
  await resolver.ask("a.lan");
  await resolver.ask("b.lan");
  expect(mocks.map((mock) => mock.requests.length)).toEqual([1, 1, 0]);
  await resolver.logged(/rules.txt: line 3: never applies/);
});

test("a rule can name a server that is not a default", async () => {
  using office = await mockUpstream();
  await using resolver = await forwarding(
    "corp Office",
    `server_names = ['u1']\n[static.office]\nurl = 'tcp://${at(office)}'`,
  );
  await resolver.ask("mail.corp");
  await resolver.ask("example.com");
  expect(office.requests).toMatchObject([{ name: "mail.corp", tcp: true }]);
});

test.each([
  ["silence", () => undefined],
  ["NXDOMAIN", () => ({ rcode: NXDOMAIN })],
])("%s moves on to the next step", async (_, script) => {
  using first = await mockUpstream(script);
  using bootstrap = await mockUpstream();
  await using resolver = await forwarding(
    `lan ${at(first)},$BOOTSTRAP`,
    `timeout = 1000\nbootstrap_resolvers = ['${at(bootstrap)}']`,
  );
  expect((await resolver.ask("nas.lan")).data).toEqual(["192.0.2.1"]);
  expect([first.requests.length > 0, bootstrap.requests.length]).toEqual([true, 1]);
});

test("a name whose servers fail or are unknown never leaks, and $RESOLVCONF follows its file", async () => {
  using lan = await mockUpstream();
  await using resolver = await forwarding(`dead 127.0.0.1:${await freePort()}\nlan $RESOLVCONF:resolv.conf`);
  for (const name of ["x.dead", "x.lan"]) expect((await resolver.ask(name)).rcode).toBe("SERVFAIL");
  resolver.folder.write("resolv.conf", `search lan\nnameserver ${at(lan)}\n`);
  resolver.clock.advance(5);
  expect((await resolver.ask("x.lan")).data).toEqual(["192.0.2.1"]);
  expect(resolver.upstream.requests).toBeEmpty();
});

test("every bad line is reported with its number and cause", async () => {
  const rules = "lan\na*b 127.0.0.1\nx $DHCP\nx $BOOT\nx $PROXY:127.0.0.1\nx u2\nx 127.0.0.1:5399";
  const toml = "forwarding_rules = 'rules.txt'\nlisten_addresses = ['0.0.0.0:5399']";
  expect(await problemsIn(toml, { "rules.txt": rules })).toMatch(
    /1: expected a domain.*\n.*2: .*'\*'.*\n.*3: \$DHCP is not.*\n.*4: unknown keyword.*\n.*5: .*proxy.*\n.*6: .*u1.*\n.*forwarding loop/,
  );
});

test("an upstream that forwards back to us is named", async () => {
  const port = await freePort();
  await using resolver = await startResolver("timeout = 200", [{ url: `udp://127.0.0.1:${port}` }]);
  using router = await mockUpstream(undefined, { port });
  router.answersProbes = false;
  router.script = ({ bytes }) => sendUdp(resolver.port, bytes, { wait: 100 });
  let n = 0;
  await eventually(async () => {
    expect((await resolver.ask(`${++n}.test`)).rcode).toBe("SERVFAIL");
    expect(resolver.logs.join()).toContain("forwarding loop: upstream u1");
  });
});

test("a group's servers may not go around the proxy", async () => {
  const toml = (servers) =>
    `proxy = 'socks5://127.0.0.1:9'\n[clients.k]\nmatch = ['127.0.0.2']\nservers = ['${servers}']`;
  expect(await problemsIn(toml("127.0.0.1:5300"))).toContain("would go around the proxy");
  expect(await problemsIn(toml("$PROXY:127.0.0.1:5300"))).not.toContain("would go around the proxy");
});

test("query_meta never reaches a forwarding server, even in a prefetch", async () => {
  using lan = await mockUpstream();
  await using resolver = await forwarding(`lan ${at(lan)}`, "query_meta = ['secret']\ncache_prefetch = true");
  for (let n = 0; n < 3; n++) await resolver.ask("nas.lan");
  resolver.clock.advance(290);
  await eventually(() => expect(lan.requests.map(({ additionals }) => additionals.length)).toEqual([1, 1]));
});

test("a dead server from a resolv.conf is marked down", async () => {
  using lan = await mockUpstream();
  const files = { "resolv.conf": `nameserver 127.0.0.1:${await freePort()}\nnameserver ${at(lan)}` };
  await using resolver = await forwarding("lan $RESOLVCONF:resolv.conf", "lb_strategy = 'ordered'", files);
  for (let n = 0; n < 4; n++) expect((await resolver.ask(`${n}.lan`)).rcode).toBe("NOERROR");
  await resolver.logged(/udp:.* is down/);
});
