/** This resolver and a validating Unbound get the same lies. docs/internals/testing.md explains each allowed difference. */
import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import net from "node:net";
import { ask } from "../support/dns.ts";
import { dataOf, dice, startGeneratedTree, TAMPERINGS } from "../support/generated-zones.ts";
import { freePort } from "../support/harness.ts";
import { NXDOMAIN, SERVFAIL } from "../support/mock-upstream.ts";
import { lacksSigningPeers, startUnbound } from "../support/signed-zones.ts";

const SEED = Number(process.env.SEED ?? 1);
const ROUNDS = Number(process.env.ROUNDS ?? 15);
const PAST_EVERY_TTL = 301;

/** What unbound-control does, without a process for each command. */
function control(port, command) {
  return new Promise((resolve, reject) => {
    const socket = net.connect(port, "127.0.0.1", () => socket.write(`UBCT1 ${command}\n`));
    socket.on("error", reject).on("close", resolve).resume();
  });
}

async function startValidatingUnbound({ anchor, relay }) {
  const port = await freePort();
  const unbound = await startUnbound(
    `trust-anchor: "${anchor}"\n aggressive-nsec: no\n trust-anchor-signaling: no\n val-max-restart: 0`,
    `forward-zone:\n name: "."\n forward-addr: 127.0.0.1@${relay.port}
    remote-control:\n control-enable: yes\n control-use-cert: no\n control-interface: 127.0.0.1\n control-port: ${port}`,
  );
  return {
    ...unbound,
    forget: () => Promise.all(["flush_zone .", "flush_infra all"].map((each) => control(port, each))),
  };
}

const view = (reply) => ({ rcode: reply.flags & 15, ad: reply.flag_ad, data: dataOf(reply) });

const fails = ({ rcode }) => rcode === SERVFAIL;
const same = Bun.deepEquals;
const has = ({ data }, type) => data.some((line) => line.includes(`"${type}"`));

/** In the order of docs/internals/testing.md. `honest` is what Unbound makes of the true replies. */
const KNOWN = {
  "a true proof with the wrong code, or with strays": ({ kind, keepsProof, ours, theirs, honest }) =>
    /^(other rcode|denial)/.test(kind) && keepsProof && fails(theirs) && same(ours, honest),
  "the wrong code, which Unbound passes on": ({ kind, ours, theirs, honest }) =>
    /^(other rcode|denial)/.test(kind) &&
    same(theirs, { ...honest, rcode: honest.rcode ^ NXDOMAIN }) &&
    (same(ours, honest) || (fails(ours) && has(honest, "cname"))),
  "a forged CNAME beside a DNAME": ({ kind, ours, theirs, honest }) =>
    kind === "data changed" && has(honest, "dname") && same(ours, honest) && !theirs.ad,
  "a CNAME asked for below a DNAME": ({ type, ours, theirs, honest, truth }) =>
    type === "CNAME" && has(ours, "dname") && same(ours.data, dataOf(truth)) && fails(theirs) && fails(honest),
  "a name that starts with an asterisk, from a higher wildcard": ({ name, ours, theirs, honest, truth }) =>
    name.startsWith("*.") &&
    truth.answers.some(({ data }) => data.labels < name.split(".").length - 1) &&
    same(ours.data, dataOf(truth)) &&
    fails(theirs) &&
    fails(honest),
  "an unsigned zone below an empty name that NSD does not prove": ({ name, ours, theirs, honest, truth }) =>
    name.endsWith("u.e.optout.test") && !ours.ad && same(ours.data, dataOf(truth)) && fails(theirs) && fails(honest),
  "a lie about an insecure name": ({ kind, ours, theirs, honest }) =>
    kind !== "nothing" && !honest.ad && !ours.ad && !theirs.ad && fails(ours) !== fails(theirs),
};

describe.skipIf(lacksSigningPeers())("on generated zones", () => {
  const servers = new AsyncDisposableStack();
  let tree, resolver, unbound;
  beforeAll(async () => {
    tree = servers.use(await startGeneratedTree(await dice(SEED)));
    resolver = servers.use(await tree.validator("cache_serve_stale = 0", [tree.relay]));
    unbound = servers.use(await startValidatingUnbound(tree));
  });
  afterAll(() => servers.disposeAsync());

  /** Both start with nothing in their caches. */
  async function askBoth({ name, type }, tamper) {
    tree.relay.tamper = tamper;
    resolver.clock.advance(PAST_EVERY_TTL);
    await unbound.forget();
    const replies = [resolver, unbound].map(({ port }) => ask(port, name, type, { dnssecOk: true, tcp: true }));
    return (await Promise.all(replies)).map(view);
  }

  test.each(Object.keys(TAMPERINGS))("%s: every difference from Unbound is a documented one", async (kind) => {
    const unexplained = [];
    const rounds = kind === "nothing" ? 8 * ROUNDS : ROUNDS;
    let [alike, refused] = [0, 0];
    for (let round = 0; round < rounds; round++) {
      const { name, type, target, tamper, truth, keepsProof } = await tree.generateCase(kind);
      const [ours, theirs] = await askBoth({ name, type }, tamper);
      if (fails(ours)) refused++;
      if (same(ours, theirs)) alike++;
      else {
        const [, honest] = await askBoth({ name, type }, (reply) => reply);
        const outcome = { kind, name, type, target, keepsProof, ours, theirs, honest, truth };
        if (!Object.values(KNOWN).some((explains) => explains(outcome)))
          unexplained.push({ name, type, target, ours, theirs, honest });
      }
    }
    expect(unexplained.map((outcome) => JSON.stringify(outcome))).toEqual([]);
    expect(alike).toBeGreaterThan(rounds / 2);
    if (kind === "nothing") expect(refused).toBeLessThan(rounds / 10);
    else expect(refused).toBeGreaterThan(0);
  });

  test("no change to a signed reply is served as secure with other data", async () => {
    const counts = { secure: 0, refused: 0 };
    for (let round = 0; round < 20 * ROUNDS; round++) {
      const { name, type, truth, tamper } = await tree.generateMutation();
      tree.relay.tamper = tamper;
      resolver.clock.advance(PAST_EVERY_TTL);
      const served = view(await resolver.ask(name, type, { dnssecOk: true, tcp: true }));
      if (fails(served)) counts.refused++;
      if (!served.ad) continue;
      counts.secure++;
      expect({ name, type, ...served }).toEqual({ name, type, ad: true, rcode: truth.rcode, data: dataOf(truth) });
    }
    expect(Math.min(counts.secure, counts.refused)).toBeGreaterThan(2 * ROUNDS);
  });
});
