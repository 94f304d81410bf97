import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import { digestOf } from "../../src/dnssec/algorithms.ts";
import { Budget } from "../../src/dnssec/budget.ts";
import { SignatureDates } from "../../src/dnssec/dates.ts";
import { Proof, proveNoData } from "../../src/dnssec/denial.ts";
import { nsec3Hash } from "../../src/dnssec/nsec3.ts";
import { verifyProofs } from "../../src/dnssec/proofs.ts";
import { groupRecords } from "../../src/dnssec/rrset.ts";
import { isSignedBy } from "../../src/dnssec/signatures.ts";
import { Clock } from "../../src/system/clock.ts";
import { readDelegationSigner, readKey, readNsec3 } from "../../src/wire/dnssec.ts";
import { nameFromText } from "../../src/wire/name.ts";
import { RecordType } from "../../src/wire/types.ts";
import { resolverWith } from "../support/resolver.ts";
import { keysReplyOf, NSEC3, recordOf, replyOf, DNSSEC_TABLE, SIGNATURES, ZONES } from "./rfc-examples.ts";

const keyOf = (line) => readKey(recordOf(line).data);

test.each(SIGNATURES)(
  "the signature of RFC $source holds, and with any byte changed it does not",
  ({ key, signed }) => {
    const records = signed.map(recordOf);
    const holds = () =>
      groupRecords(records).some((rrset) => rrset.signatures.some((each) => isSignedBy(keyOf(key), each, rrset)));
    expect(groupRecords(records)[0].signatures[0].keyTag).toBe(keyOf(key).tag);
    expect(holds()).toBe(true);
    for (const { data } of records) {
      for (let at = 0; at < data.length; at++) {
        data[at] ^= 1;
        expect(holds()).toBe(false);
        data[at] ^= 1;
      }
    }
  },
);

test.each(SIGNATURES.filter(({ ds }) => ds))("the DS record of RFC $source is that of its key", ({ key, ds }) => {
  const { name, data } = recordOf(ds);
  const { digestType, digest } = readDelegationSigner(data);
  expect(digestOf(name, keyOf(key), digestType).toHex()).toBe(digest.toHex());
});

test.each(Object.keys(NSEC3))("%s has the hash that RFC 5155 gives", (name) => {
  const { name: owner, data } = recordOf(NSEC3[name][0]);
  const record = readNsec3(owner, data);
  expect(nsec3Hash(nameFromText(name), record)).toEqual(record.hash);
});

describe.each(ZONES)("the zone of RFC $rfc", (zone) => {
  const clock = new Clock();
  let resolver, reply;
  beforeAll(async () => {
    clock.setWall(zone.date);
    const script = ({ bytes, questionType }) =>
      Buffer.concat([bytes.subarray(0, 2), (questionType === "DNSKEY" ? keysReplyOf(zone) : reply).subarray(2)]);
    resolver = await resolverWith(script, `cache = false\n${DNSSEC_TABLE}`, {
      clock,
      files: { anchors: zone.keys[0] },
    });
  });
  afterAll(() => resolver?.[Symbol.asyncDispose]());

  function answerTo(response) {
    reply = replyOf(zone, response);
    clock.advance(61);
    return resolver.ask(...response.question.split(" "), { dnssecOk: true });
  }

  test.each(zone.responses)("$section, $question, is accepted, but not with a proof left out", async (response) => {
    const { rcode, flag_ad, error } = await answerTo(response);
    expect([rcode, flag_ad, error]).toEqual([response.rcode ? "NXDOMAIN" : "NOERROR", !response.optOut, undefined]);
    for (const proof of response.proofs ?? []) {
      const answer = await answerTo({ ...response, proofs: response.proofs.filter((each) => each !== proof) });
      expect([answer.rcode, answer.error.text]).toEqual(["SERVFAIL", expect.stringContaining("prove")]);
    }
  });

  test("the child's own denial of its DS record proves nothing", () => {
    const name = nameFromText("example");
    const checks = { budget: new Budget(), dates: new SignatureDates(SignatureDates.allocate(), clock, undefined) };
    const { existence } = verifyProofs(
      groupRecords(zone.childSide.map(recordOf)),
      { name, keys: [keyOf(zone.keys[1])] },
      checks,
    );
    expect(proveNoData(existence, name, RecordType.TXT)).toBe(Proof.Complete);
    expect(proveNoData(existence, name, RecordType.DS)).toBe(Proof.Missing);
  });
});
