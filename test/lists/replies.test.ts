/** Rules that bring their own reply, or are for some clients, as those clients see them. */
import { expect, test } from "bun:test";
import { ask } from "../support/dns.ts";
import { lacks } from "../support/harness.ts";
import { a, mockUpstream } from "../support/mock-upstream.ts";
import { resolverWith, startResolver } from "../support/resolver.ts";
import { startUnbound } from "../support/signed-zones.ts";

const ADDRESSES = { "bad-ip": "198.51.100.1", "good-ip": "198.51.100.130", "worse-ip": "198.51.100.131" };

/** `to-NAME` and `to6-NAME` are aliases for `NAME`. */
function script({ name, questionType }) {
  const target = name.replace(/^to6?-/, "");
  const alias = target === name ? [] : [{ name, type: "CNAME", ttl: 300, data: target }];
  const [label] = target.split(".");
  const six = { name: target, type: "AAAA", ttl: 300, data: label === "bad-ip" ? "2001:db8:bad::1" : "2001:db8::1" };
  return { answers: [...alias, questionType === "AAAA" ? six : a(target, ADDRESSES[label])] };
}

const outcome = ({ rcode, answers }) =>
  [
    rcode,
    ...answers
      .filter(({ type }) => type !== "CNAME")
      .map(({ data }) => String(data))
      .toSorted(),
  ].join(" ");
const withRules = (rules, more = "") =>
  resolverWith(script, `blocked_query_response = 'null'\n[lists.own]\nrules = ${JSON.stringify(rules)}\n${more}`);
const [PASSED, BLOCKED] = ["NOERROR 192.0.2.1", "NOERROR 0.0.0.0"];

const ZONE = `$TTL 300
$ORIGIN rpz.example.
@ IN SOA localhost. root.localhost. (
    1 ; serial
    1h 15m 1w 300 )
  IN NS localhost.
nx.example.com CNAME .
empty.example.com 60 IN CNAME *.
*.wild.example.com CNAME .
ok.wild.example.com CNAME rpz-passthru.
one.wild.example.com CNAME *.
*.open.wild.example.com CNAME rpz-passthru.
shut.open.wild.example.com.rpz.example. CNAME .
bad-ip.wild.example.com CNAME rpz-passthru.
data.example.com A 203.0.113.1
                 A 203.0.113.2
garden.example.com CNAME walled.example.net.
24.0.100.51.198.rpz-ip CNAME .
25.128.100.51.198.rpz-ip CNAME rpz-passthru.
32.131.100.51.198.rpz-ip CNAME *.
48.zz.bad.db8.2001.rpz-ip CNAME .
`;

test.skipIf(lacks("unbound"))("an RPZ zone gives what it gives in Unbound", async () => {
  using upstream = await mockUpstream(script);
  const clauses = `rpz:\n name: rpz.example\n zonefile: zone\nforward-zone:\n name: .\n forward-addr: 127.0.0.1@${upstream.port}`;
  await using unbound = await startUnbound('module-config: "respip iterator"', clauses, { zone: ZONE });
  await using resolver = await startResolver("[lists.rpz]\nfiles = ['zone']", [upstream], { files: { zone: ZONE } });
  const labels = `nx x.nx empty wild x.wild y.x.wild ok.wild x.ok.wild one.wild x.one.wild open.wild x.open.wild
    shut.open.wild bad-ip.wild data x.data garden bad-ip good-ip worse-ip to-nx to-empty to-data to-bad-ip other`;
  const [ours, theirs] = [{}, {}];
  for (const label of labels.split(/\s+/)) {
    for (const type of ["A", "AAAA"]) {
      // Unbound does not judge the target of an alias that it has cached, so each type has an alias of its own.
      const name = `${type === "A" ? label : label.replace("to-", "to6-")}.example.com`;
      theirs[`${label} ${type}`] = Array(3).fill(outcome(await ask(unbound.port, name, type)));
      ours[`${label} ${type}`] = [];
      for (let round = 0; round < 3; round++) ours[`${label} ${type}`].push(outcome(await resolver.ask(name, type)));
    }
  }
  expect(ours).toEqual(theirs);
  expect(theirs["nx A"][0]).toBe("NXDOMAIN");
});

test("$client holds for names, aliases and addresses, whoever filled the cache", async () => {
  const rules = [
    "||a.example.com^$client=127.0.0.2",
    "||198.51.100.1^$client=127.0.0.2/32",
    "||b.example.com^$client=127.0.0.0/24|~127.0.0.1",
    "||c.example.com^$client='The Kids'",
    "||d.example.com^",
    "@@||d.example.com^$client=~127.0.0.2",
  ];
  await using resolver = await withRules(rules, "[clients.'the kids']\nmatch = ['127.0.0.3']");
  const blockedFor = { a: [2], "to-a": [2], "bad-ip": [2], b: [2, 3], "to-b": [2, 3], c: [3], d: [2], "to-d": [2] };
  for (const [label, hosts] of Object.entries(blockedFor)) {
    for (const host of [1, 1, 1, 2, 3, 3, 2, 1]) {
      const got = outcome(await resolver.ask(`${label}.example.com`, "A", { from: `127.0.0.${host}` }));
      expect([label, host, got === BLOCKED]).toEqual([label, host, hosts.includes(host)]);
    }
  }
});

test("$dnsrewrite", async () => {
  const rules = `||nx.example.com^$dnsrewrite=NXDOMAIN
    ||refused.example.com^$dnsrewrite=REFUSED;;
    ||two.example.com^$dnsrewrite=203.0.113.1
    |two.example.com^$dnsrewrite=NOERROR;A;203.0.113.2
    ||two.example.com^$dnsrewrite=NOERROR;TXT;Hello\\, you
    @@||one.two.example.com^$dnsrewrite=203.0.113.1
    @@||none.two.example.com^$dnsrewrite
    @@||two.example.com^
    ||search.example.com^$dnsrewrite=good-ip.search.example.com
    ||ad.example.com^
    ||ad.example.com^$dnsrewrite=203.0.113.3
    ||via.example.com^$dnsrewrite=blocked.example.com
    ||blocked.example.com^
    |ping.example.com^$dnsrewrite=pong.example.com
    |pong.example.com^$dnsrewrite=ping.example.com
    ||mine.example.com^$dnsrewrite=203.0.113.4,client=127.0.0.2
    ||off.example.com^$dnsrewrite=REFUSED,client=127.0.0.1
    ||off.example.com^$badfilter,client=127.0.0.1,dnsrewrite=REFUSED`;
  const more = `[lists.fine]\naction = 'allow'\nrules = ['fine.nx.example.com']
    [clients.free]\nmatch = ['127.0.0.3']\nlists = []
    [clients.kiosk]\nmatch = ['127.0.0.4']\nlists = ['own']\nallow_only = true`;
  await using resolver = await withRules([rules], more);
  for (const [label, expected, type = "A", host = 1] of [
    ["nx", PASSED, "A", 3],
    ["nx", "NXDOMAIN"],
    ["fine.nx", PASSED],
    ["refused", "REFUSED"],
    ["two", "NOERROR 203.0.113.1 203.0.113.2"],
    ["two", "NOERROR", "AAAA"],
    ["two", "NOERROR Hello, you", "TXT"],
    ["one.two", "NOERROR"],
    ["none.two", PASSED],
    ["search", "NOERROR 198.51.100.130"],
    ["ad", "NOERROR 203.0.113.3"],
    ["ad", BLOCKED, "A", 4],
    ["to-ad", BLOCKED],
    ["via", BLOCKED],
    ["ping", "SERVFAIL"],
    ["mine", PASSED],
    ["mine", "NOERROR 203.0.113.4", "A", 2],
    ["off", PASSED],
  ]) {
    for (let round = 0; round < 3; round++) {
      const reply = await resolver.ask(`${label}.example.com`, type, { from: `127.0.0.${host}` });
      expect([label, outcome(reply)]).toEqual([label, expected]);
    }
  }
});
