import { expect, spyOn, test } from "bun:test";
import { Misses } from "../../src/pipeline/miss.ts";
import { Source } from "../../src/query/answer.ts";
import { builtAnswer, emptyAnswer } from "../../src/query/replies.ts";
import { Flag, Rcode } from "../../src/wire/header.ts";
import { times } from "../support/dns.ts";
import { resolverInThread } from "../support/engine.ts";
import { scratchFolder } from "../support/harness.ts";
import { a, encodeReply, mockUpstream, NXDOMAIN, soa } from "../support/mock-upstream.ts";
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
const MORE_ALIASES = `
[lists.aliases]
rules = ['||list.test^$dnsrewrite=target.test']
[clients.everyone]
match = ['127.0.0.1']
safe_search = true
`;
/** By a zone, a rule, a list and safe search. */
const CNAMES = ["www.zone.test", "rule.test", "list.test", "www.bing.com"];
const UNUSABLE = { rcode: "SERVFAIL", error: { code: 0, text: expect.stringContaining("too large to rewrite") } };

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

/** A reply whose answers are `count` records of the name that was asked, each with this type and data. */
function replyOf(request, count, type, data) {
  const head = encodeReply(request, { additionals: [] });
  head.writeUInt16BE(count, 6);
  const record = Buffer.of(0xc0, 12, 0, type, 0, 1, 0, 0, 1, 0, 0, data.length, ...data);
  return Buffer.concat([head, ...Array(count).fill(record)]);
}

test("a target that cannot be decoded fails every kind of alias, and says why", async () => {
  const [MX, LABEL_PAST_THE_END] = [15, [0, 10, 63]];
  const script = (request) => replyOf(request, 1, MX, LABEL_PAST_THE_END);
  await using resolver = await resolverWith(script, CONFIG + MORE_ALIASES, { files: FILES });
  for (const name of [...CNAMES, "cloak.test", "plugin.test"]) expect(await resolver.ask(name)).toMatchObject(UNUSABLE);
});

test("a target that leaves no room for the CNAME fails every alias that has one, and says why", async () => {
  const MOST_ADDRESSES = 4093;
  const script = (request) => replyOf(request, MOST_ADDRESSES, 1, [192, 0, 2, 1]);
  await using resolver = await resolverWith(script, CONFIG + MORE_ALIASES, { files: FILES });
  const ask = (name) => resolver.ask(name, "A", { tcp: true });
  for (const name of ["target.test", "cloak.test"]) expect((await ask(name)).answers).toHaveLength(MOST_ADDRESSES);
  for (const name of [...CNAMES, "plugin.test"]) expect(await ask(name)).toMatchObject(UNUSABLE);
});

/** The pool turns an upstream's TC flag or extended code into SERVFAIL, so `answer` takes the last stage's place. */
async function repliesGiven(answer, names) {
  using folder = scratchFolder(FILES);
  using upstream = await mockUpstream();
  using _ = spyOn(Misses.prototype, "resolve").mockImplementation(answer);
  const config = CONFIG.replace(/'(cloaks|p\.js)'/g, (_match, file) => `'${folder.path(file)}'`);
  using resolver = await resolverInThread(config + MORE_ALIASES, [upstream]);
  return await Promise.all(names.map((name) => resolver.ask(name)));
}

test("a target's extended response code is an error, though the header's bits say NOERROR", async () => {
  const names = [...CNAMES, "cloak.test"];
  const replies = await repliesGiven((query) => emptyAnswer(query, Rcode.BadVers, Source.Upstream), names);
  expect(replies).toMatchObject(names.map(() => ({ opt: { extendedRcode: 1 }, answers: [], authorities: [] })));
});

test.each([true, false])("an alias has its target's TC flag: %p", async (isTruncated) => {
  const flags = Flag.Response | (isTruncated ? Flag.Truncated : 0);
  const replies = await repliesGiven((query) => builtAnswer(query, { flags }, Source.Upstream), CNAMES);
  expect(replies).toMatchObject(CNAMES.map((name) => ({ flag_tc: isTruncated, answers: [{ name, type: "CNAME" }] })));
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
