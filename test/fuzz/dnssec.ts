/** DNSSEC's records, and the judgement of replies. The seeds are the RFCs' examples. */
import assert from "node:assert/strict";
import { verifies } from "../../src/dnssec/algorithms.ts";
import { readAnchors } from "../../src/dnssec/anchor-file.ts";
import { Flag, flagsOf, Rcode } from "../../src/wire/header.ts";
import {
  hasType,
  readDelegationSigner,
  readKey,
  readNsec,
  readNsec3,
  readSignature,
  typesIn,
} from "../../src/wire/dnssec.ts";
import { foldName } from "../../src/wire/ancestry.ts";
import { foldNamesInData } from "../../src/wire/data-names.ts";
import { decodeMessage, encodeMessage } from "../../src/wire/message.ts";
import { RecordType } from "../../src/wire/types.ts";
import { keysReplyOf, NSEC3, recordOf, replyOf, DNSSEC_TABLE, SIGNATURES, ZONES } from "../dnssec/rfc-examples.ts";
import { query } from "../support/dns.ts";
import { checkComplaint } from "./fuzz.ts";
import { buildRig } from "./rig.ts";

const HASHED_OWNER = recordOf(NSEC3.example[0]).name;

function withSoundTypes(proof) {
  if (proof === undefined) return undefined;
  const listed = typesIn(proof.types);
  for (const type of [RecordType.NS, RecordType.SOA, RecordType.DS, RecordType.CAA])
    assert(!hasType(proof.types, type) || listed.includes(type), "a type was read from outside its window");
  return proof;
}

const READERS = {
  [RecordType.RRSIG]: readSignature,
  [RecordType.DS]: readDelegationSigner,
  [RecordType.NSEC]: (data) => withSoundTypes(readNsec(HASHED_OWNER, data)),
  [RecordType.NSEC3]: (data) => withSoundTypes(readNsec3(HASHED_OWNER, data)),
  [RecordType.DNSKEY]: (data) => {
    const key = readKey(data);
    assert(!key || !verifies(key, data, Buffer.alloc(64, 7)), "a made-up signature verified");
    return key;
  },
};

/** An input is the type, in one byte, and the data. */
export function dnssecRecords() {
  const lines = [
    ...SIGNATURES.flatMap(({ key, ds = [], signed }) => [key, ds, signed[1]].flat()),
    ...ZONES.flatMap(({ childSide }) => childSide),
  ];
  return {
    seeds: lines.map(recordOf).map(({ type, data }) => Buffer.concat([Buffer.of(type), data])),
    run(input) {
      const fields = READERS[input[0]]?.(input.subarray(1));
      assert(
        !Object.values(fields ?? {}).some((field) => field === undefined || Number.isNaN(field)),
        "it read past the end",
      );
      return fields;
    },
  };
}

export function anchors() {
  return {
    seeds: SIGNATURES.map(
      ({ key, ds = "" }) => `; a note\n${key.replace(" DNSKEY ", " 3600 IN DNSKEY ( ")}\n)\n${ds}\n`,
    ),
    run(text) {
      const { anchors, errors } = readAnchors(text, true);
      errors.forEach(checkComplaint);
      assert(
        errors.length > 0 || anchors.every(({ signers }) => signers.length > 0),
        "an anchor became a negative one",
      );
      return errors.length === 0;
    },
  };
}

/** All that a signature vouches for. */
function contentOf(records) {
  const signed = records.filter(({ type }) => type !== RecordType.RRSIG);
  return new Set(signed.map((each) => `${foldName(each.name).toHex()} ${each.type} ${foldNamesInData(each).toHex()}`));
}

/** An input takes the place of the true reply to its question: a client's, or the one for the zone's keys. */
async function judgementIn(zone) {
  const keys = keysReplyOf(zone);
  // The rig's DNS64 would follow a denial of AAAA with another question.
  const responses = zone.responses.map((each) => ({ ...each, question: each.question.replace("AAAA", "TXT") }));
  const cases = responses.map((response) => ({ ...response, reply: replyOf(zone, response) }));
  const questionOf = (message) => Buffer.from(message.subarray(12, message.indexOf(0, 12) + 5));
  const isFor = (reply, message) => questionOf(reply).equals(questionOf(message));
  const truths = [keys, ...cases.map(({ reply }) => reply)];
  const signedContent = contentOf(truths.flatMap((reply) => decodeMessage(reply).authorities));
  let current;
  const upstream = (wire) => {
    const reply =
      [current, ...truths].find((each) => isFor(each, wire)) ??
      encodeMessage({ flags: 0x8180, question: decodeMessage(wire).question });
    return Buffer.concat([wire.subarray(0, 2), reply.subarray(2)]);
  };
  const rig = await buildRig(upstream, "cache = false", {
    tables: DNSSEC_TABLE,
    files: { anchors: zone.keys[0] },
    time: zone.date / 1000,
  });
  return {
    seeds: truths,
    async run(input) {
      current = input;
      const { question, reply, optOut } = cases.find((each) => isFor(each.reply, input)) ?? cases[0];
      // Past the time for which keys are kept.
      rig.clock.advance(3601);
      const answer = decodeMessage(await rig.ask(query(...question.split(" "), { dnssecOk: true }), "tcp"));
      const rcode = answer.flags & Flag.RcodeMask;
      if (rcode === Rcode.ServFail) return false;
      // Anyone can claim that there is an unsigned delegation in an opt-out gap.
      if (optOut && !(answer.flags & Flag.AuthenticData)) return true;
      assert(answer.flags & Flag.AuthenticData, "a secure answer became insecure");
      assert.equal(rcode, flagsOf(reply) & Flag.RcodeMask);
      assert.deepEqual(contentOf(answer.answers), contentOf(decodeMessage(reply).answers));
      assert(
        contentOf(answer.authorities).isSubsetOf(signedContent),
        "a record that the zone never signed was passed on",
      );
      assert(
        [...answer.answers, ...answer.authorities].every(({ ttl }) => ttl <= 3600),
        "a TTL grew",
      );
      return true;
    },
  };
}

export const nsecReplies = () => judgementIn(ZONES[0]);
export const nsec3Replies = () => judgementIn(ZONES[1]);
