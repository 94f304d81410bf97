import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import { a, rrsig } from "../support/mock-upstream.ts";
import { resolverWith } from "../support/resolver.ts";

const [INSIDER, OUTSIDER, TRUSTED_INSIDER, TRUSTED_OUTSIDER] = ["127.0.0.1", "127.0.0.2", "127.0.0.3", "127.0.0.4"];
const SECRET = "192.168.1.2";
const OPEN = "192.0.2.9";

const cname = (name, data) => ({ name, type: "CNAME", ttl: 300, data });
const hosts = [a("Secret.far.test", SECRET), rrsig("secret.far.test"), a("open.far.test", OPEN)];

function upstream({ name, questionType: type }) {
  const secret = [cname(name, "SECRET.far.test"), a("SECRET.far.test", SECRET)];
  if (type === "MX") return { answers: [{ name, type, data: { exchange: "secret.far.test" } }], additionals: hosts };
  if (type === "UNKNOWN_64") {
    const data = Buffer.from("\0\x01\x06secret\x03far\x04test\0");
    return { answers: [{ name, type, ttl: 300, data }], additionals: hosts };
  }
  if (name === "open.far.test") return { answers: [cname(name, "cdn.far.test"), a("cdn.far.test", OPEN)] };
  if (name === "secret.moved.test")
    return { answers: [{ name: "moved.test", type: "DNAME", ttl: 300, data: "far.test" }, ...secret] };
  return { answers: secret };
}

const configWith = (action) => `
allowed_clients = ['${INSIDER}', '${TRUSTED_INSIDER}']
cloaking_rules = 'cloaks'
hosts_files = ['hosts']
[[zone]]
origin = 'pub.test'
public = true
records = '''
@ NS secret
@ NS open
secret A ${SECRET}
open A ${OPEN}
www CNAME secret
twice CNAME www
*.wild CNAME secret
old DNAME pub.test.
mail MX 1 secret
mail MX 2 open
*.mail MX 1 secret
*.mail MX 2 open
post CNAME mail
_sip._tcp SRV 0 0 1 secret
_sip._tcp SRV 0 0 1 open
sub NS secret.sub
sub NS open.sub
secret.sub A ${SECRET}
open.sub A ${OPEN}
far CNAME www.far.test.
'''
[[zone]]
origin = 'flat.test'
public = true
flatten = true
records = '''
secret A ${SECRET}
www CNAME secret
other CNAME www.pub.test.
far CNAME www.far.test.
'''
[[rule]]
condition = "host == 'allowed.far.test'"
action = 'allow'
[[rule]]
condition = "host == 'rewritten.test'"
action = "rewrite 'www.far.test'"
[[rule]]
condition = """host in ['secret.pub.test', 'secret.sub.pub.test', 'secret.flat.test', 'secret.far.test', 'secret.lan']
  and remoteip not in ['${TRUSTED_INSIDER}', '${TRUSTED_OUTSIDER}']"""
action = '${action}'`;

const files = {
  cloaks: "cloak.test www.far.test\nzoned.test www.pub.test\nhosted.test secret.lan",
  hosts: `${SECRET} secret.lan`,
};
const addresses = (records) => records.filter(({ type }) => type === "A").map(({ data }) => data);

const PUBLIC_ALIASES = ["www.pub", "twice.pub", "x.y.wild.pub", "secret.old.pub", "www.flat", "other.flat"];
const OTHER_ALIASES = ["www.far", "secret.moved", "far.pub", "far.flat", "rewritten", "cloak", "zoned", "hosted"];
const PUBLIC_HOSTS = [
  ["mail.pub.test", "MX"],
  ["x.mail.pub.test", "MX"],
  ["post.pub.test", "MX"],
  ["_sip._tcp.pub.test", "SRV"],
  ["pub.test", "NS"],
  ["x.sub.pub.test", "A"],
];
const OTHER_HOSTS = [
  ["mail.far.test", "MX"],
  ["_dns.far.test", "UNKNOWN_64"],
];

describe.each([
  ["refuse", "REFUSED"],
  ["nxdomain", "NXDOMAIN"],
  ["drop", "NOERROR"],
  ["inspect", "NOERROR"],
  ["silence", undefined],
])("a name under a rule to %s", (action, rcode) => {
  let resolver;
  beforeAll(async () => (resolver = await resolverWith(upstream, configWith(action), { files })));
  afterAll(() => resolver[Symbol.asyncDispose]());

  test.each([
    ...PUBLIC_ALIASES.map((name) => [name, OUTSIDER, TRUSTED_OUTSIDER]),
    ...[...PUBLIC_ALIASES, ...OTHER_ALIASES].map((name) => [name, INSIDER, TRUSTED_INSIDER]),
  ])("is not reached through %s.test from %s", async (stem, from, trusted) => {
    // Before and after another client has had the answer, which may then be cached or encoded.
    for (let round = 0; round < 2; round++) {
      const asked = resolver.ask(`${stem}.test`, "A", { from, wait: rcode ? 8000 : 30 });
      if (rcode === undefined) await expect(asked).rejects.toThrow("no reply");
      else expect(addresses((await asked).answers)).toEqual([]);
      // A cloaked name exists, whatever becomes of its target.
      if (rcode !== undefined && !files.cloaks.includes(`${stem}.test `)) expect((await asked).rcode).toBe(rcode);
      expect(addresses((await resolver.ask(`${stem}.test`, "A", { from: trusted })).answers)).toEqual([SECRET]);
    }
  });

  test.each([
    ...PUBLIC_HOSTS.map((question) => [...question, OUTSIDER, TRUSTED_OUTSIDER]),
    ...[...PUBLIC_HOSTS, ...OTHER_HOSTS].map((question) => [...question, INSIDER, TRUSTED_INSIDER]),
  ])("is not added to %s %s for %s", async (name, type, from, trusted) => {
    for (let round = 0; round < 2; round++) {
      const reply = await resolver.ask(name, type, { from, flags: 0 });
      const whole = await resolver.ask(name, type, { from: trusted, flags: 0 });
      expect(reply.additionals).toMatchObject([{ data: OPEN }, { type: "OPT" }]);
      expect(addresses(whole.additionals)).toEqual([SECRET, OPEN]);
      expect([reply.flags, reply.answers.length]).toEqual([whole.flags, whole.answers.length]);
    }
  });

  test("leaves other aliases alone, and an allowed name's", async () => {
    expect(addresses((await resolver.ask("open.far.test")).answers)).toEqual([OPEN]);
    expect(addresses((await resolver.ask("allowed.far.test")).answers)).toEqual([SECRET]);
    expect(addresses((await resolver.ask("allowed.far.test", "MX")).additionals)).toEqual([OPEN]);
  });
});

test("an additional record is judged by its own type, and is left out where a rule rewrites it", async () => {
  await using resolver = await resolverWith(
    undefined,
    `[[zone]]
    origin = 'pub.test'
    records = """@ MX 1 one\n@ MX 2 two\none A ${SECRET}\ntwo A ${OPEN}\ntwo AAAA 2001:db8::1"""
    [[rule]]
    condition = "type == 'AAAA'"
    action = 'drop'
    [[rule]]
    condition = "host == 'one.pub.test'"
    action = "rewrite '192.0.2.1'"`,
  );
  expect((await resolver.ask("pub.test", "MX")).additionals).toMatchObject([{ data: OPEN }, { type: "OPT" }]);
});

test("rules hold for the DS record that a public zone has for a private one", async () => {
  await using resolver = await resolverWith(
    undefined,
    `allowed_clients = ['::1']
    zone = [
      { origin = 'pub.test', public = true, records = "sub NS ns\\nsub DS 1 13 2 ${"ab".repeat(32)}" },
      { origin = 'sub.pub.test', records = '@ A ${SECRET}' },
    ]
    rule = [{ condition = "host == 'sub.pub.test'", action = 'refuse' }]`,
  );
  expect((await resolver.ask("sub.pub.test", "DS")).rcode).toBe("REFUSED");
});
