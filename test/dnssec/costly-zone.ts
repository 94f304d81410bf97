/** A zone that no real signer would make, served by a mock. Its key is the resolver's only anchor. */
import { generateKeyPairSync, sign } from "node:crypto";
import packet from "dns-packet";
import { groupRecords, signedBytes } from "../../src/dnssec/rrset.ts";
import { readKey } from "../../src/wire/dnssec.ts";
import { decodeMessage } from "../../src/wire/message.ts";
import { resolverWith } from "../support/resolver.ts";

export const ZONE = "costly";
/** P-384 is the slowest to verify. */
const ALGORITHM = 14;
const { publicKey, privateKey } = generateKeyPairSync("ec", { namedCurve: "P-384" });
const point = publicKey.export({ format: "der", type: "spki" }).subarray(-96);
const keyTag = readKey(Buffer.concat([Buffer.of(1, 1, 3, ALGORITHM), point])).tag;

const keyRecord = (key) => ({ name: ZONE, type: "DNSKEY", ttl: 300, data: { flags: 257, algorithm: ALGORITHM, key } });
export const KEY = keyRecord(point);

/** A tag is a sum of 16-bit words, so turning them round keeps it. */
export const collidingKey = (n) => keyRecord(Buffer.concat([point.subarray(2 * n + 2), point.subarray(0, 2 * n + 2)]));
export const otherKey = (n) => ({ ...KEY, data: { flags: 256, algorithm: 15, key: Buffer.alloc(32, n) } });

const signatureOver = (bytes) => sign("sha384", bytes, { key: privateKey, dsaEncoding: "ieee-p1363" });
const WRONG_SIGNATURE = signatureOver(Buffer.of());

function rrsig({ name, type }, signature, labels = name.split(".").length) {
  const now = Math.floor(Date.now() / 1000);
  const dates = { inception: now - 3600, expiration: now + 86_400 };
  const data = { typeCovered: type, algorithm: ALGORITHM, labels, originalTTL: 300, ...dates, keyTag };
  return { name, type: "RRSIG", ttl: 300, data: { ...data, signersName: ZONE, signature } };
}

/** Signatures that take a whole verification to refute. */
export const failing = (record, count) => Array(count).fill(rrsig(record, WRONG_SIGNATURE));

/** A record set, some failing signatures, and then the true one. With `wildcard`, the set was made from that name. */
export function signed(records, { failures = 0, wildcard = undefined } = {}) {
  const signature = rrsig(records[0], Buffer.of(), wildcard && wildcard.split(".").length - 1);
  const questions = [{ name: wildcard ?? records[0].name, type: "A" }];
  const { question, answers } = decodeMessage(packet.encode({ questions, answers: [...records, signature] }));
  const [rrset] = groupRecords(answers);
  signature.data.signature = signatureOver(signedBytes(rrset, question.name, rrset.signatures[0]));
  return [...records, ...failing(records[0], failures), signature];
}

export const DNSSEC_TABLE = "[dnssec]\nvalidate = true\ntrust_anchor_file = 'anchors'";
export const ANCHORS = { anchors: `${ZONE}. DNSKEY 257 3 ${ALGORITHM} ${point.toString("base64")}` };

/** `script` answers all but the question for the zone's `keys`. */
export function resolverFor(script, { keys = [KEY], toml = "" } = {}) {
  const answers = signed(keys);
  return resolverWith(
    (request) => (request.questionType === "DNSKEY" ? { answers } : script(request)),
    `${toml}\n${DNSSEC_TABLE}`,
    { files: ANCHORS },
  );
}
