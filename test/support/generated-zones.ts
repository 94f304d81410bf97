/** Seeded zones, questions about them, and what a forger can do to the replies with the signed records at hand. */
import * as fc from "fast-check";
import packet from "dns-packet";
import { CD, decode, query, RD, sendTcp } from "./dns.ts";
import { encodeReply, mockUpstream, NXDOMAIN } from "./mock-upstream.ts";
import { NSEC3, OPT_OUT, startTree } from "./signed-zones.ts";

export async function dice(seed) {
  const numbers = await fc.sample(fc.nat(), { seed, numRuns: 20_000, unbiased: true });
  let at = 0;
  const below = (bound) => numbers[at++ % numbers.length] % bound;
  return { below, pick: (list) => list[below(list.length)] };
}

const YXDOMAIN = 6;
const SIGNED = {
  "nsec.test": {},
  "nsec3.test": { signArgs: NSEC3, algorithm: "ED25519" },
  "salted.test": { signArgs: ["-3", "c0ffee", "-H", "3"] },
  "optout.test": { signArgs: OPT_OUT },
};
const ORIGINS = [...Object.keys(SIGNED), "unsigned.test"];
/** So few that names share ancestors, and that wildcards and empty names abound. */
const LABELS = ["a", "b", "c"];
const TYPES = ["A", "A", "A", "TXT", "MX", "CNAME", "DS"];
const NAMES_IN_A_ZONE = 9;

function relativeName({ below, pick }, first) {
  return [pick(first), ...Array.from({ length: below(3) }, () => pick(LABELS))].join(".");
}

/** Aliases lead only to later zones, so that none loops. */
function generateZone(roll, origin) {
  const later = ORIGINS.slice(ORIGINS.indexOf(origin) + 1);
  const owners = new Set(
    Array.from({ length: NAMES_IN_A_ZONE }, () => relativeName(roll, [...LABELS, "*"])).filter((name) => name !== "*"),
  );
  const lines = [...owners].map((owner, index) => {
    const kinds = [`A 192.0.2.${index}`, `A 192.0.2.${index}\n${owner} A 198.51.100.1`, `TXT "${owner}"`];
    const aliases = later.map((zone) => `CNAME ${relativeName(roll, LABELS)}.${zone}.`).slice(0, 2);
    return `${owner} ${roll.pick([...kinds, ...kinds, "MX 1 Mail.Example.", ...aliases])}`;
  });
  const fixed = ["*.w A 192.0.2.100", "a.w A 192.0.2.101", "a.b.w TXT below", `d DNAME ${later[0] ?? "gone.test"}.`];
  return [...lines, ...fixed].join("\n");
}

function generateZones(roll) {
  const zones = { test: {}, "unsigned.test": { unsigned: true, records: generateZone(roll, "unsigned.test") } };
  for (const [origin, settings] of Object.entries(SIGNED)) {
    zones[origin] = { ...settings, records: generateZone(roll, origin) };
    zones[`s.w.${origin}`] = { records: "@ A 192.0.2.200\na A 192.0.2.201" };
    zones[`u.e.${origin}`] = { records: "@ A 192.0.2.210\na A 192.0.2.211", unsigned: true };
  }
  return zones;
}

function generateQuestion(roll) {
  const origin = roll.pick(ORIGINS);
  const fixed = ["a.w", "b.w", "c.w", "c.a.w", "c.b.w", "a.d", "s.w", "a.s.w", "c.s.w", "e", "u.e", "a.u.e", ""];
  const relative = roll.below(2) ? relativeName(roll, [...LABELS, "*", "z"]) : roll.pick(fixed);
  return { origin, name: relative ? `${relative}.${origin}` : origin, type: roll.pick(TYPES) };
}

const typeOf = (record) => record.data.typeCovered ?? record.type;
const setOf = (record) => `${record.name.toLowerCase()} ${typeOf(record)}`;
const isSignature = ({ type }) => type === "RRSIG";
const isProof = (record) => typeOf(record).startsWith("NSEC");
const isAlias = (record) => ["CNAME", "DNAME"].includes(typeOf(record));
const parentOf = (name) => name.replace(/^[^.]*\.?/, "") || ".";
const recordsOf = ({ answers, authorities }) => [...answers, ...authorities];
const distinct = (records) => [...new Map(records.map((record) => [JSON.stringify(record), record])).values()];
const renamed = (records, name) => records.map((record) => ({ ...record, name }));
const withData = (record, change) => ({ ...record, data: { ...record.data, ...change } });

/** The name at which a reply's aliases end. */
function endOf({ questions: [{ name, type }], answers }) {
  return (type !== "CNAME" && answers.findLast((record) => record.type === "CNAME")?.data.toLowerCase()) || name;
}

/**
 * A tampering gets the true reply, and gives a function to apply to every reply. It must be the same lie whatever the
 * question, since Unbound asks again for the target of an alias.
 */
function editing(choose, edit) {
  return async (scene) => {
    const victim = scene.pick(recordsOf(scene.truth).filter(choose));
    if (victim === undefined) return undefined;
    const change = await edit(scene, victim);
    const apply = (records) => records.flatMap((each) => (setOf(each) === setOf(victim) ? (change(each) ?? []) : each));
    return (reply) => ({ ...reply, answers: apply(reply.answers), authorities: apply(reply.authorities) });
  };
}

/** Keeps the aliases, and replaces what they lead to. */
function replacing(forge) {
  return async (scene) => {
    const [name, { type }] = [endOf(scene.truth), scene.truth.questions[0]];
    const { rcode = 0, answers = [], authorities = [] } = await forge({ ...scene, name, type });
    return (reply) => {
      if (reply.questions[0].type !== type || endOf(reply) !== name) return reply;
      const aliases = type === "CNAME" ? [] : reply.answers.filter(isAlias);
      const proofs = aliases.length > 0 ? reply.authorities.filter(isProof) : [];
      const all = distinct([...authorities, ...proofs]);
      return { ...reply, rcode, answers: [...aliases, ...answers], authorities: all };
    };
  };
}

const denying = (evidence) =>
  replacing(async (scene) => ({ rcode: scene.pick([0, NXDOMAIN]), authorities: await evidence(scene) }));
const denialOf = async ({ ask }, name) => (await ask(name, "SSHFP")).authorities;
const soaOf = async (scene) => (await denialOf(scene, scene.name)).filter((record) => typeOf(record) === "SOA");

const expanding = (evidence) =>
  replacing(async (scene) => {
    const { answers, authorities } = await scene.ask(`z.w.${scene.origin}`, "A");
    return { answers: renamed(answers, scene.name), authorities: await evidence(scene, authorities) };
  });

const resigning = (edit) =>
  editing(isSignature, async (scene, victim) => {
    const data = await edit(scene, victim);
    return (record) => (isSignature(record) ? withData(record, data) : record);
  });

const FORGED = { A: "203.0.113.66", TXT: ["forged"], CNAME: "a.w.unsigned.test", DNAME: "unsigned.test" };
const forged = (record) => ({ ...record, data: FORGED[record.type] });
const without = (isDropped) => () => (reply) => ({
  ...reply,
  answers: reply.answers.filter((record) => !isDropped(record)),
  authorities: reply.authorities.filter((record) => !isDropped(record)),
});

export const TAMPERINGS = {
  nothing: () => (reply) => reply,
  "other rcode": replacing(({ truth }) => ({
    rcode: truth.rcode ^ NXDOMAIN,
    answers: truth.answers.filter((record) => truth.questions[0].type === "CNAME" || !isAlias(record)),
    authorities: truth.authorities,
  })),

  "denial without proof": denying(soaOf),
  "denial by the name's own proof": denying((scene) => denialOf(scene, scene.name)),
  "denial by a sibling's proof": denying((scene) => denialOf(scene, `z.${parentOf(scene.name)}`)),
  "denial by a descendant's proof": denying((scene) => denialOf(scene, `z.${scene.name}`)),
  "denial by another name's proof": denying((scene) => denialOf(scene, generateQuestion(scene).name)),
  "denial by an ancestor's proof of no DS": denying(
    async ({ ask, name, pick }) => (await ask(pick([name, parentOf(name)]), "DS")).authorities,
  ),
  "denial by all proofs nearby": denying(async (scene) => {
    const names = [scene.name, `z.${scene.name}`, `z.${parentOf(scene.name)}`, `z.${scene.origin}`];
    return (await Promise.all(names.map((name) => denialOf(scene, name)))).flat();
  }),
  "denial by the parent zone": denying(async (scene) => {
    const names = [`z.w.${scene.origin}`, `s0.w.${scene.origin}`, `z.${scene.origin}`];
    const proofs = await Promise.all(names.map((name) => denialOf(scene, name)));
    return scene.name.includes("s.w.") ? proofs.flat() : denialOf(scene, `${scene.origin.split(".")[0]}0.test`);
  }),
  "denial by a wildcard's NSEC record, renamed": denying(async (scene) => {
    const { answers } = await scene.ask(`*.w.${scene.origin}`, "NSEC");
    return [...(await soaOf(scene)), ...renamed(answers, scene.name)];
  }),

  "no signatures": without(isSignature),
  "no proofs": without(isProof),
  "one signature stripped": editing(isSignature, () => (record) => (isSignature(record) ? undefined : record)),
  "one proof stripped": editing(isProof, () => () => undefined),
  "one proof's types changed": editing(
    isProof,
    () => (record) => (isSignature(record) ? record : withData(record, { rrtypes: ["NS"] })),
  ),
  "data changed": editing(
    ({ type }) => type in FORGED,
    () => (record) => (isSignature(record) ? record : forged(record)),
  ),
  "data added": editing(
    ({ type }) => type === "A" || type === "TXT",
    () => (record) => (isSignature(record) ? [forged({ ...record, type: typeOf(record) }), record] : record),
  ),
  "unsigned data": replacing(({ name, type }) => ({
    answers: [forged({ name, ttl: 300, type: type === "A" ? type : "CNAME" })],
  })),

  "wrong signer": resigning(({ pick }, { name, data: { signersName } }) => ({
    signersName: pick([parentOf(signersName), name, "unsigned.test", `u.e.${signersName}`, "."]),
  })),
  "another zone's signature": resigning(
    async ({ ask, pick }) => (await ask(pick(["test", ...Object.keys(SIGNED)]), "NS")).answers.find(isSignature).data,
  ),
  "unknown algorithm": resigning(({ pick }) => ({ algorithm: pick([5, 16, 200]) })),
  "other label count": resigning(({ pick }, { data }) => ({ labels: Math.max(0, data.labels + pick([-1, 1])) })),

  "wildcard without proof": expanding(() => []),
  "wildcard with another name's proof": expanding((_, authorities) => authorities),
  "wildcard with the name's own proof": expanding(async (scene) => (await denialOf(scene, scene.name)).filter(isProof)),
};

/** Changes one record of the reply, if it has any. */
const changingOne = (change) => (reply, roll, strays) => {
  const victim = roll.pick(recordsOf(reply));
  const apply = (records) => records.flatMap((each) => (each === victim ? change(each, roll, strays) : each));
  return { ...reply, answers: apply(reply.answers), authorities: apply(reply.authorities) };
};

/** In the owner, the type, the class, the TTL or the data. A record that no longer parses is left as it was. */
function withBitFlipped(record, { below }) {
  const bytes = packet.answer.encode(record);
  bytes[below(bytes.length)] ^= 1 << below(8);
  try {
    return packet.answer.decode(packet.answer.encode(packet.answer.decode(bytes)));
  } catch {
    return record;
  }
}

const MUTATIONS = [
  changingOne(withBitFlipped),
  changingOne(withBitFlipped),
  changingOne(() => []),
  changingOne((record) => [record, record]),
  changingOne((_, { pick }, strays) => pick(strays) ?? []),
  (reply, { pick }) => ({ ...reply, rcode: pick([0, NXDOMAIN, YXDOMAIN]) }),
  (reply) => ({ ...reply, answers: reply.answers.toReversed(), authorities: reply.authorities.toReversed() }),
  (reply, { below }) => ({ ...reply, answers: reply.answers.slice(0, 2 * below(3)) }),
  (reply, _, strays) => ({ ...reply, answers: [...strays, ...reply.answers] }),
  (reply, _, strays) => ({ ...reply, answers: renamed(strays, reply.questions[0].name) }),
  (reply, _, strays) => ({ ...reply, authorities: [...strays, ...reply.authorities] }),
  (reply, { pick }, strays) => ({ ...reply, rcode: pick([0, NXDOMAIN]), answers: [], authorities: strays }),
];

/** The question itself, or a link of the chain above it. */
function generateTarget(roll, kind, question) {
  if (kind.startsWith("wildcard")) return { ...question, type: "A" };
  if (roll.below(5) > 0) return question;
  const zone = roll.pick([question.origin, `s.w.${question.origin}`, `u.e.${question.origin}`]);
  return { origin: question.origin, name: zone, type: roll.pick(["DS", "DS", "DNSKEY"]), isLink: true };
}

/** NSD may send a record more than the proof of NODATA takes. A lie that says NXDOMAIN need not have that one. */
function holdsProofOf(truth, lie) {
  const given = new Set(lie.authorities.map(setOf));
  const kept = truth.authorities.filter(isProof).map((record) => given.has(setOf(record)));
  return !kept.includes(false) || (truth.rcode === 0 && lie.rcode === NXDOMAIN && kept.includes(true));
}

/** A generated tree behind a `relay`, which passes each reply through its `tamper`. */
export async function startGeneratedTree(roll) {
  await using stack = new AsyncDisposableStack();
  const tree = stack.use(await startTree(generateZones(roll)));
  const known = new Map();
  const fetch = async (name, type) => {
    const bytes = await sendTcp(tree.recursor.port, query(name, type, { flags: RD | CD, dnssecOk: true }));
    const { flags, questions, answers, authorities } = decode(bytes);
    return { rcode: flags & 15, questions, answers, authorities: authorities.filter((each) => typeOf(each) !== "NS") };
  };
  const ask = (name, type) => known.getOrInsertComputed(`${name} ${type}`, () => fetch(name, type));
  const relay = stack.use(
    await mockUpstream(async (request) => {
      const { rcode, answers, authorities } = relay.tamper(await ask(request.name.toLowerCase(), request.questionType));
      return encodeReply(request, { rcode, flags: request.flags & packet.CHECKING_DISABLED, answers, authorities });
    }),
  );
  relay.tamper = (reply) => reply;
  const owned = stack.move();
  return {
    ...tree,
    relay,
    ask,
    /** A question, its true reply, and the lie of that kind. */
    async generateCase(kind) {
      for (;;) {
        let question = generateQuestion(roll);
        if (kind.includes("wildcard") && roll.below(4) > 0)
          question.name = `${roll.pick(["a", "b", "c", "c.a", "c.b", "s", "a.s", "c.c"])}.w.${question.origin}`;
        const target = generateTarget(roll, kind, question);
        question = target.isLink ? { ...question, name: `a.${target.name}`, type: "A" } : target;
        const scene = { ...roll, ask, origin: target.origin, truth: await ask(target.name, target.type) };
        const tamper = await TAMPERINGS[kind](scene);
        if (tamper === undefined) continue;
        const keepsProof = holdsProofOf(scene.truth, tamper(scene.truth));
        return { ...question, target, tamper, keepsProof, truth: await ask(question.name, question.type) };
      }
    },
    /** The same, with up to three changes that follow no plan. */
    async generateMutation() {
      const [question, other] = [generateQuestion(roll), generateQuestion(roll)];
      const truth = await ask(question.name, question.type);
      const strays = recordsOf(await ask(other.name.replace(other.origin, question.origin), other.type));
      let lie = truth;
      for (let left = roll.below(3); left >= 0; left--) lie = roll.pick(MUTATIONS)(lie, roll, strays);
      return { ...question, truth, tamper: (reply) => (reply === truth ? lie : reply) };
    },
    [Symbol.asyncDispose]: () => owned.disposeAsync(),
  };
}

/** A reply's answers as a set, less signatures, TTLs and letter case. */
export function dataOf({ answers }) {
  const lines = answers
    .filter((record) => !isSignature(record))
    .map(({ name, type, data }) => JSON.stringify([name, type, data]).toLowerCase());
  return [...new Set(lines)].toSorted();
}
