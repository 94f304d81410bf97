import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import { existsSync, readFileSync } from "node:fs";
import { Clock } from "../../src/system/clock.ts";
import { CD, RD, sendTcp } from "../support/dns.ts";
import { BINARY, eventually, run, scratchFolder } from "../support/harness.ts";
import { mockUpstream } from "../support/mock-upstream.ts";
import { startResolver } from "../support/resolver.ts";
import { lacksSigningPeers, startNsd } from "../support/signed-zones.ts";
import { startSuccession } from "../support/takeover.ts";

const DAY = 86_400;
const RECURSION_AVAILABLE = 0x80;
const ZONE = `$TTL 172800
. SOA ns.invalid. admin.invalid. 1 3600 600 86400 300
. NS ns.invalid.
*.example.com. A 192.0.2.1
`;
/** The root zone at each step: the keys that it publishes, and those of them that sign its key set. */
const STEPS = {
  before: ["old", "old"],
  announced: ["old next", "old"],
  switched: ["old next", "next"],
  revoked: ["revoked next", "revoked next"],
  revokedByAnother: ["revoked next", "next"],
  replaced: ["revoked next spare", "revoked spare"],
  vouchedByOld: ["old next spare", "old"],
};

describe.skipIf(lacksSigningPeers())("a root whose keys change", () => {
  const keys = {};
  const servers = {};
  let folder;
  const tool = async (...command) => {
    const { status, stdout, stderr } = await run(command, { cwd: folder.root });
    if (status !== 0) throw new Error(stderr);
    return stdout.trim();
  };
  const record = (key) => readFileSync(folder.path(`${keys[key]}.key`), "utf8");
  const tag = (key) => keys[key].slice(-5);

  beforeAll(async () => {
    folder = scratchFolder();
    const keygen = ["dnssec-keygen", "-q", "-a", "ECDSAP256SHA256"];
    for (const key of ["old", "next", "spare"]) keys[key] = await tool(...keygen, "-f", "KSK", ".");
    keys.zone = await tool(...keygen, ".");
    keys.revoked = (await tool("dnssec-revoke", keys.old)).replace("./", "");
    for (const [step, [published, signing]] of Object.entries(STEPS)) {
      const file = folder.write(step, ZONE + `${published} zone`.split(" ").map(record).join(""));
      const options = ["-q", "-P", "-x", "-n", "1", "-e", `+${400 * DAY}`, "-O", "full", "-f", "-", "-o", "."];
      const text = await tool("dnssec-signzone", ...options, file, ...`${signing} zone`.split(" ").map((k) => keys[k]));
      servers[step] = await startNsd({ ".": { origin: ".", text: `${text}\n` } });
    }
  });
  afterAll(async () => {
    await Promise.all(Object.values(servers).map((server) => server.stop()));
    folder?.[Symbol.dispose]();
  });

  async function rootAt(step) {
    const root = await mockUpstream(async ({ bytes }) => {
      const reply = await sendTcp(servers[root.step].port, bytes);
      reply[3] |= RECURSION_AVAILABLE;
      return reply;
    });
    return Object.assign(root, { step });
  }

  const dnssec = "[dnssec]\nvalidate = true\ntrust_anchor_file = 'anchors'";
  const trusts = async (resolver, key) =>
    (await resolver.ask(`root-key-sentinel-is-ta-${tag(key)}.example.com`)).rcode === "NOERROR";
  const stored = (state) => JSON.parse(readFileSync(state.path("trust-anchors.json"), "utf8")).zones["."];

  async function start(state, upstreams, { anchors = record("old"), clock = new Clock(), toml = "" } = {}) {
    const top = `state_dir = '${state.root}'\n${toml}\n${dnssec}`;
    const resolver = await startResolver(top, upstreams, { files: { anchors }, clock });
    return {
      ...resolver,
      /** Returns once the refresh that this brings on has been saved. */
      async pass(days) {
        const version = () => Bun.file(state.path("trust-anchors.json")).lastModified;
        const before = version();
        clock.advance(days * DAY);
        await eventually(() => expect(version()).not.toBe(before));
      },
    };
  }

  test("a running server follows a rollover, and keeps nothing from under the revoked key", async () => {
    using state = scratchFolder();
    using root = await rootAt("announced");
    const toml = `cache_max_ttl = 172800
      [clients.local]\nmatch = ['127.0.0.0/8']\nservers = ['u1']`;
    {
      await using resolver = await start(state, [root], { toml });
      await resolver.logged(new RegExp(`key ${+tag("next")} is new, and will be trusted after 30 days`));
      resolver.folder.write("resolver.toml", "not a configuration");
      await resolver.pass(29);
      expect([await trusts(resolver, "old"), await trusts(resolver, "next")]).toEqual([true, false]);
      await resolver.pass(1.1);
      await eventually(async () => expect(await trusts(resolver, "next")).toBe(true));

      // The refresh is due a day after the last, while this is still cached.
      resolver.clock.advance(DAY / 2);
      expect((await resolver.ask("www.example.com", "A", { dnssecOk: true })).flag_ad).toBe(true);
      root.step = "revoked";
      await resolver.pass(0.6);
      await eventually(async () => expect(await trusts(resolver, "old")).toBe(false));
      const asked = () => root.requests.filter(({ name }) => name === "www.example.com").length;
      const before = asked();
      expect((await resolver.ask("www.example.com", "A", { dnssecOk: true })).flag_ad).toBe(true);
      expect(asked()).toBe(before + 1);
    }
    root.step = "before";
    await using restarted = await start(state, [root], { toml });
    expect((await restarted.service.reload()).errors).toEqual([]);
    expect(await restarted.ask("other.example.com")).toMatchObject({ rcode: "SERVFAIL", error: { code: 9 } });
  });

  test("a revocation ends cached answers and links at once", async () => {
    using state = scratchFolder();
    using root = await rootAt("before");
    await using resolver = await start(state, [root], { anchors: record("old") + record("spare") });
    await eventually(() => stored(state));
    resolver.clock.advance(DAY / 2);
    expect((await resolver.ask("www.example.com")).rcode).toBe("NOERROR");
    root.step = "revoked";
    await resolver.pass(0.6);
    await eventually(async () => expect((await resolver.ask("www.example.com")).rcode).toBe("SERVFAIL"));
    expect((await resolver.ask("new.example.com")).rcode).toBe("SERVFAIL");
  });

  test("the date does not shorten a hold-down, and a restart does not lose it", async () => {
    using state = scratchFolder();
    using root = await rootAt("announced");
    {
      await using resolver = await start(state, [root]);
      await resolver.logged(/is new/);
      resolver.clock.setWall(Date.now() + 100 * DAY * 1000);
      await resolver.pass(20);
      resolver.clock.advance(DAY / 2);
    }
    expect(stored(state).pending[0].secondsLeft / DAY).toBeCloseTo(9.5, 2);
    const clock = new Clock();
    clock.setWall(Date.now() + 200 * DAY * 1000);
    await using resolver = await start(state, [root], { clock });
    await resolver.pass(2);
    expect(await trusts(resolver, "next")).toBe(false);
    await resolver.pass(10);
    root.step = "switched";
    await eventually(async () => expect(await trusts(resolver, "next")).toBe(true));
  });

  test("a key that leaves the set starts over", async () => {
    using state = scratchFolder();
    using root = await rootAt("announced");
    await using resolver = await start(state, [root]);
    await resolver.logged(/is new/);
    root.step = "before";
    await resolver.pass(20);
    root.step = "announced";
    await resolver.pass(20);
    expect(stored(state)).toMatchObject({ trusted: [], pending: [{ secondsLeft: expect.closeTo(30 * DAY, -1) }] });
  });

  test("a key starts over when the key that vouched for it is revoked", async () => {
    using state = scratchFolder();
    using root = await rootAt("vouchedByOld");
    await using resolver = await start(state, [root], { anchors: record("old") + record("spare") });
    await resolver.logged(/is new/);
    root.step = "replaced";
    await resolver.pass(31);
    expect(stored(state)).toMatchObject({ trusted: [], pending: [{ vouchers: [{ tag: +tag("spare") }] }] });
  });

  test("only a key itself can revoke it, and a missing key stays trusted", async () => {
    using state = scratchFolder();
    using root = await rootAt("revokedByAnother");
    await using resolver = await start(state, [root], { anchors: record("old") + record("next") });
    expect((await eventually(() => stored(state))).revoked).toEqual([]);
    expect(await trusts(resolver, "old")).toBe(true);
  });

  test.each([
    ["that no trusted key has signed", "switched", 0],
    ["whose signatures have expired", "revoked", 500],
  ])("a key set %s changes nothing", async (_, step, days) => {
    using state = scratchFolder();
    using root = await rootAt(step);
    const clock = new Clock();
    clock.advance(days * DAY);
    await using resolver = await start(state, [root], { clock });
    await resolver.logged(/could not refresh the keys of trust anchor '\.': no trusted key/);
    expect(existsSync(state.path("trust-anchors.json"))).toBe(false);
  });

  test("another server is asked for a key set that is authentic", async () => {
    using state = scratchFolder();
    using first = await rootAt("switched");
    using second = await rootAt("announced");
    await using resolver = await start(state, [first, second], { toml: "lb_strategy = 'ordered'" });
    await resolver.logged(/is new/);
    expect(stored(state).pending).toHaveLength(1);
  });

  test("an anchor with a SHA-1 digest lasts beside a learned key, which goes when the anchor is replaced", async () => {
    using state = scratchFolder();
    using root = await rootAt("announced");
    const anchors = await tool("dnssec-dsfromkey", "-a", "SHA-1", `${keys.old}.key`);
    await using resolver = await start(state, [root], { anchors });
    await resolver.logged(/is new/);
    await resolver.pass(31);
    await eventually(async () => expect(await trusts(resolver, "next")).toBe(true));
    root.step = "switched";
    resolver.folder.write("anchors", record("spare"));
    await resolver.service.reload();
    expect((await resolver.ask("www.example.com")).rcode).toBe("SERVFAIL");
  });

  test("an anchor whose last key is revoked is gone, with an error", async () => {
    using state = scratchFolder();
    using root = await rootAt("revoked");
    await using resolver = await start(state, [root]);
    await resolver.logged(/every trusted key of '\.' is revoked/);
    await eventually(async () =>
      expect(await resolver.ask("www.example.com", "A", { dnssecOk: true })).toMatchObject({
        rcode: "NOERROR",
        flag_ad: false,
      }),
    );
  });

  test.each([
    ['{"version":1,"zo', /is damaged/, "trust-anchors.json.damaged"],
    ['{"version":2}', /a later release wrote it/, "trust-anchors.json"],
  ])("a file that holds %s is kept", async (text, message, keptAs) => {
    using state = scratchFolder({ "trust-anchors.json": text });
    using root = await rootAt("announced");
    await using resolver = await start(state, [root]);
    await resolver.logged(message);
    await resolver.logged(/is new/);
    expect(readFileSync(state.path(keptAs), "utf8")).toBe(text);
  });

  test("the binary reads version 1 of the file, and a revocation outlasts a takeover", async () => {
    const dnskey = (key) => {
      const [, flags, text] = /DNSKEY (\d+) 3 13 (.*)/.exec(record(key));
      return Buffer.concat([Buffer.of(flags >> 8, flags & 255, 3, 13), Buffer.from(text, "base64")]).toBase64();
    };
    const ds = await tool("dnssec-dsfromkey", "-a", "SHA-256", `${keys.old}.key`);
    const point = {
      stated: [{ keyTag: +tag("old"), algorithm: 13, digestType: 2, digest: ds.split(" ").at(-1) }],
      pending: [],
      trusted: [{ tag: +tag("next"), dnskey: dnskey("next") }],
      revoked: [],
    };
    using state = scratchFolder({ "trust-anchors.json": JSON.stringify({ version: 1, zones: { ".": point } }) });
    using root = await rootAt("revoked");
    await using server = await startSuccession(
      `state_dir = '${state.root}'\nworkers = 2\nserver_names = ['root']`,
      `[static.root]\nurl = '${root.url}'\n[dnssec]\nvalidate = true\ntrust_anchors = ['${ds}']`,
    );
    await server.logged(/is revoked/);
    root.step = "switched";
    await server.takeOver();
    expect([await trusts(server, "old"), await trusts(server, "next")]).toEqual([false, true]);
    const command = (...words) =>
      tool(BINARY, ...words, "www.example.com", "--config", server.folder.path("resolver.toml"));
    expect(await command("query", "--chain")).toMatch(/status +secure/);
    expect(await command("explain")).toContain(`(key ${+tag("next")})`);
  });

  test("the sentinel answers as RFC 8509 has it", async () => {
    using root = await rootAt("before");
    const toml = `${dnssec}\ninsecure = ['unchecked.example.com']`;
    await using resolver = await startResolver(toml, [root], { files: { anchors: record("old") } });
    const cases: [string, string, string, object?][] = [
      [`is-ta-${tag("old")}`, "A", "NOERROR"],
      [`not-ta-${tag("old")}`, "A", "SERVFAIL"],
      [`NOT-TA-${tag("old")}`, "AAAA", "SERVFAIL"],
      [`is-ta-${tag("next")}`, "A", "SERVFAIL"],
      [`not-ta-${tag("next")}`, "A", "NOERROR"],
      [`is-ta-${tag("next")}`, "TXT", "NOERROR"],
      [`is-ta-${tag("next")}`, "A", "NOERROR", { flags: RD | CD }],
      [`is-ta-${tag("next")}.unchecked`, "A", "NOERROR"],
      ["is-ta-42", "A", "NOERROR"],
    ];
    for (const [label, type, rcode, options] of [...cases, ...cases]) {
      const reply = await resolver.ask(`root-key-sentinel-${label}.example.com`, type, options);
      expect([label, type, reply.rcode]).toEqual([label, type, rcode]);
    }
  });
});
