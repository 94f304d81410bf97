import { describe, expect, test } from "bun:test";
import * as fc from "fast-check";
import { ask } from "../support/dns.ts";
import { lacksSigningPeers, NSEC3, startTree } from "../support/signed-zones.ts";

/** Few labels, so that questions meet wildcards, empty names, aliases and cuts. */
const nameOf = (labels, maxLength) =>
  fc.array(fc.constantFrom(...labels), { minLength: 1, maxLength }).map((all) => all.join("."));
const DATA = ["A 192.0.2.1", "TXT text", "MX 1 mail.invalid.", "CNAME www.target.test.", "DNAME target.test.", "cut"];
const owner = fc.tuple(fc.constantFrom("", "", "*."), nameOf(["a", "b", "c", "m"], 3)).map((parts) => parts.join(""));
const contents = fc.uniqueArray(fc.tuple(owner, fc.constantFrom(...DATA)), {
  minLength: 8,
  maxLength: 16,
  selector: ([name]) => name,
});
const question = fc.tuple(
  nameOf(["a", "b", "c", "m", "A", "0", "aa", "z", "*"], 4),
  fc.constantFrom("A", "TXT", "MX", "CNAME", "DS", "NS"),
);

function zonesFrom(entries, origin, signArgs) {
  const hides = ([name, data]) => /DNAME|cut/.test(data) && !name.startsWith("*");
  const kept = entries
    .filter((entry) => hides(entry) || !/DNAME|cut/.test(entry[1]))
    .filter(([name]) => !entries.some((above) => hides(above) && name.endsWith(`.${above[0]}`)));
  const records = kept.flatMap(([name, data]) => (data === "cut" ? [] : `${name} ${data}`)).join("\n");
  const children = kept
    .filter(([, data]) => data === "cut")
    .map(([name], index) => [`${name}.${origin}`, { records: "a A 192.0.2.2", unsigned: index % 2 === 0, signArgs }]);
  return [[origin, { records, signArgs }], ...children];
}

const summary = ({ rcode, answers, authorities }) => ({
  rcode,
  answers,
  authorities: authorities
    .map(({ name, type, data }) => `${name} ${type} ${JSON.stringify(data)}`.toLowerCase())
    .toSorted(),
});

describe.skipIf(lacksSigningPeers())("in generated zones", () => {
  test.each([
    ["NSEC", [], 1],
    ["NSEC3", NSEC3, 2],
  ])("an answer from %s ranges is the one that the zone's server gives", async (_, signArgs, seed) => {
    const generated = await fc.sample(contents, { seed, numRuns: 3 });
    const zones = generated.flatMap((entries, index) => zonesFrom(entries, `z${index}.test`, signArgs));
    await using tree = await startTree({
      test: {},
      "target.test": { records: "www A 192.0.2.3" },
      ...Object.fromEntries(zones),
    });
    using relay = await tree.relay();
    await using resolver = await tree.validator("", [relay], { dnssec: "aggressive_nsec = true" });
    const questions = await fc.sample(question, { seed, numRuns: 1000 });
    const seen = new Set();
    const made = { NXDOMAIN: 0, NOERROR: 0 };
    for (const [index, [label, type]] of questions.entries()) {
      const name = `${label}.z${index % generated.length}.test`;
      const id = `${name} ${type}`.toLowerCase();
      if (seen.has(id)) continue;
      seen.add(id);
      relay.requests.length = 0;
      const reply = await resolver.ask(name, type, { dnssecOk: true, tcp: true });
      if (relay.requests.length > 0) continue;
      const real = await ask(tree.nsd.port, name, type, { dnssecOk: true, tcp: true });
      const [ours, expected] = [summary(reply), summary(real)];
      // Asked for a wildcard's own name, NSD adds its parent's NSEC3 record, which the proof does not need.
      if (name.startsWith("*.") && real.rcode === "NOERROR")
        expected.authorities = expected.authorities.filter((record) => ours.authorities.includes(record));
      expect([id, reply.flag_ad, ours]).toEqual([id, true, expected]);
      made[reply.rcode]++;
    }
    expect(made.NXDOMAIN).toBeGreaterThan(200);
    expect(made.NOERROR).toBeGreaterThan(20);
  });
});
