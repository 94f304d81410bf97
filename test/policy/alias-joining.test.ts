import { expect, test } from "bun:test";
import { times } from "../support/dns.ts";
import { a, NXDOMAIN, soa } from "../support/mock-upstream.ts";
import { resolverWith } from "../support/resolver.ts";

const SERVFAIL = 2;
const CONFIG = `
cloaking_rules = 'cloaks'
[[zone]]
origin = 'zone.test'
records = 'www CNAME target.test.'
[[rule]]
condition = "host == 'rule.test'"
action = "rewrite 'target.test'"
[[plugin]]
path = 'p.js'
`;
const FILES = {
  cloaks: "cloak.test target.test",
  "p.js": `export const pre = ({ name }) => name === "plugin.test" ? { action: "redirect", name: "target.test" } : null;`,
};
const NAMES = ["www.zone.test", "rule.test", "cloak.test", "plugin.test"];

/** For each kind of alias, the response code and the answer's types. */
async function outcomes(script) {
  await using resolver = await resolverWith(script, CONFIG, { files: FILES });
  const replies = await Promise.all(NAMES.map((name) => resolver.ask(name)));
  return replies.map(({ rcode, answers }) => [rcode, ...answers.map((record) => record.type)].join(" "));
}

test("every kind of alias leads to its target's addresses, which a cloak gives alone", async () => {
  const joined = "NOERROR CNAME A";
  expect(await outcomes(({ name }) => ({ answers: [a(name)] }))).toEqual([joined, joined, "NOERROR A", joined]);
});

test("a missing target gives NXDOMAIN, but a cloaked name still exists", async () => {
  const missing = () => ({ flags: NXDOMAIN, rcode: NXDOMAIN, authorities: [soa("test")] });
  expect(await outcomes(missing)).toEqual(["NXDOMAIN CNAME", "NXDOMAIN CNAME", "NOERROR", "NXDOMAIN CNAME"]);
});

test("a target's failure is the client's, and only a plugin's alias goes with it", async () => {
  const failing = () => ({ flags: SERVFAIL, rcode: SERVFAIL });
  expect(await outcomes(failing)).toEqual(["SERVFAIL", "SERVFAIL", "SERVFAIL", "SERVFAIL CNAME"]);
});

test("a name that is an alias upstream too gets only the local CNAME", async () => {
  const cname = (name, data) => ({ name, type: "CNAME", ttl: 60, data });
  await using resolver = await resolverWith(
    ({ name }) => ({ answers: [cname(name, "rule.test"), cname("rule.test", "end.test"), a("end.test")] }),
    CONFIG,
    { files: FILES },
  );
  const { answers } = await resolver.ask("rule.test");
  expect(answers.filter(({ name }) => name === "rule.test")).toMatchObject([{ data: "target.test" }]);
});

test("any of a cloak's addresses can come first", async () => {
  const addresses = times(10, (n) => `10.0.0.${n}`);
  const cloaks = addresses.map((address) => `many.test ${address}`).join("\n");
  await using resolver = await resolverWith(undefined, "cloaking_rules = 'cloaks'", { files: { cloaks } });
  const first = new Set();
  for (let asked = 0; asked < 500 && first.size < addresses.length; asked++) {
    const given = (await resolver.ask("many.test")).answers.map(({ data }) => data);
    expect(given.toSorted()).toEqual(addresses);
    first.add(given[0]);
  }
  expect(first.size).toBe(addresses.length);
});
