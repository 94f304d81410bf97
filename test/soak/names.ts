/** The names that the soak asks for. The right answer to each follows from the name alone. */
import { decode, times } from "../support/dns.ts";
import { a, NXDOMAIN, soa } from "../support/mock-upstream.ts";

const POPULAR = 200;
const BLOCKED = 20_000;
const LOCAL = 500;
/** Short, so that popular names also expire and are fetched again. */
const TTL = 20;

export const below = (limit) => Math.floor(Math.random() * limit);

/** Answers differ in size, from one address to eight, so that the cache's entries do. */
function addressesOf(name) {
  const hash = Bun.hash.crc32(name);
  return times(1 + (hash % 8), (n) => `${20 + n}.${hash >>> 24}.${(hash >>> 16) & 255}.${(hash >>> 8) & 255}`);
}

const zoneLines = (name) => addressesOf(name).map((address) => `${name}. 60 A ${address}`);
export const zoneFile = () => times(LOCAL, (n) => zoneLines(`h${n}.home.example`).join("\n")).join("\n");

/** Each `edition` differs, so that a reload has work to do. */
export const listFile = (edition) =>
  [...times(BLOCKED, (n) => `ad${n}.example`), `edition${edition}.example`].join("\n");

/** It knows nothing of the zone, and answers blocked names, so a query that leaks gets a wrong answer. */
export function upstreamScript({ name }) {
  if (/^gone|\.home\.example$/.test(name)) return { rcode: NXDOMAIN, authorities: [soa("example", TTL)] };
  return { answers: addressesOf(name).map((address) => a(name, address, TTL)) };
}

let serial = 0;
const found = (name) => ({ name, rcode: "NOERROR", data: addressesOf(name) });
const popular = () => found(`p${below(POPULAR)}.example`);
const fresh = () => found(`n${serial++}.example`);
const KINDS = [
  ...times(4, () => popular),
  ...times(3, () => fresh),
  () => found(`h${below(LOCAL)}.home.example`),
  () => ({ name: `gone${below(POPULAR)}.example`, rcode: "NXDOMAIN", data: [] }),
  () => ({ name: `www.ad${below(BLOCKED)}.example`, rcode: "REFUSED", data: [] }),
];

export const nextQuestion = () => KINDS[below(KINDS.length)]();

/** What is wrong with the reply to `message`, if anything. */
export function faultIn(bytes, message, { name, rcode, data }) {
  const reply = decode(bytes);
  const got = [reply.id, reply.questions[0]?.name, reply.rcode, ...reply.data.toSorted()].join(" ");
  const wanted = [message.readUint16BE(0), name, rcode, ...data].join(" ");
  return got === wanted ? undefined : `got "${got}" for "${wanted}" ${reply.error?.text ?? ""}`;
}
