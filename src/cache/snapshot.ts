/**
 * The cache as a file. Format 2, in little-endian 32-bit words: a magic number, the version, a CRC-32 of the rest,
 * the Unix time of saving in minutes and seconds, a zero, and then entries as `entry.ts` lays them out, with their
 * times counted from the saving. Format 1 is still read.
 */
import type { Clock } from "../system/clock.ts";
import type { Routing } from "../upstreams/routes.ts";
import { MalformedMessage } from "../wire/bytes.ts";
import { HEADER_BYTES } from "../wire/header.ts";
import { readName, sameName } from "../wire/name.ts";
import { locateRecords, skipQuestion } from "../wire/records.ts";
import { answerIn, EntryWord, isSound, keyOf, moveToSet, ttlOffsetsIn } from "./entry.ts";
import { oldFingerprint, setsByOldNumber } from "./format-1.ts";
import type { CacheStore } from "./store.ts";

const MAGIC = 0x43565352; // "RSVC"
const VERSION = 2;

const enum Head {
  Magic,
  Version,
  Checksum,
  SavedMinutes,
  SavedSeconds,
  /** In format 1 only. */
  Fingerprint,
  Entries,
}

const checksumOf = (words: Int32Array): number => Bun.hash.crc32(words.subarray(Head.SavedMinutes)) | 0;

export interface Restored {
  restored: number;
  /** Answers from upstream sets that are no longer configured, or that were not validated as they now would be. */
  leftOut: number;
}

export function encodeSnapshot(store: CacheStore, clock: Clock, { sets }: Routing): Int32Array {
  const now = clock.seconds();
  const unixSeconds = Math.floor(clock.wall() / 1000);
  const entries = [...store.entries().filter((entry) => sets.has(keyOf(entry).upstreamSet))];
  const words = new Int32Array(entries.reduce((sum, entry) => sum + entry.length, Head.Entries));
  let at: number = Head.Entries;
  for (const entry of entries) {
    words.set(shifted(entry, -now), at);
    at += entry.length;
  }
  words.set([MAGIC, VERSION, 0, Math.floor(unixSeconds / 60), unixSeconds % 60]);
  words[Head.Checksum] = checksumOf(words);
  return words;
}

/** If the file is not a whole snapshot, throws and restores none. */
export function restoreSnapshot(file: ArrayBuffer, store: CacheStore, clock: Clock, routing: Routing): Restored {
  const words = new Int32Array(file, 0, Math.floor(file.byteLength / Int32Array.BYTES_PER_ELEMENT));
  if (words.length < Head.Entries || words[Head.Magic] !== MAGIC) throw new Error("it is not a cache snapshot");
  const version = words[Head.Version];
  if (version !== 1 && version !== VERSION) throw new Error(`it has format ${version}, and this is ${VERSION}`);
  if (words[Head.Checksum] !== checksumOf(words)) throw new Error("it is damaged");
  if (version === 1 && words[Head.Fingerprint] !== oldFingerprint(routing))
    throw new Error("its answers are from other servers");
  const entries: Int32Array[] = [];
  for (let at: number = Head.Entries; at < words.length; at += words[at + EntryWord.Size]) {
    entries.push(words.subarray(at, at + words[at + EntryWord.Size]));
    if (!holdsAnswer(entries[entries.length - 1])) throw new Error("it is damaged");
  }

  if (version === 1) {
    const sets = setsByOldNumber(routing);
    // No set has the number zero.
    for (const entry of entries) moveToSet(entry, sets.get(keyOf(entry).upstreamSet) ?? 0);
  }
  const current = entries.filter((entry) => routing.sets.has(keyOf(entry).upstreamSet));
  const now = clock.seconds();
  const elapsed = Math.floor(clock.wall() / 1000) - (60 * words[Head.SavedMinutes] + words[Head.SavedSeconds]);
  for (const entry of current) {
    // If the clock has gone back, their age is unknown, so they count as just expired.
    store.insert(shifted(entry, elapsed >= 0 ? now - elapsed : now - Math.max(0, entry[EntryWord.ExpiresAt])), now);
  }
  return { restored: current.length, leftOut: entries.length - current.length };
}

/** A cache hit trusts the key's name, the message's frame and the offsets of its TTLs. */
function holdsAnswer(entry: Int32Array): boolean {
  if (!isSound(entry)) return false;
  const [key, { message }, offsets] = [keyOf(entry), answerIn(entry), ttlOffsetsIn(entry)];
  try {
    const records = locateRecords(message);
    return (
      sameName(key.name, readName(message, HEADER_BYTES)) &&
      (records.at(-1)?.end ?? skipQuestion(message, message.length)) === message.length &&
      records.length === offsets.length &&
      records.every(({ ttlAt }, index) => ttlAt === offsets[index])
    );
  } catch (error) {
    if (error instanceof MalformedMessage) return false;
    throw error;
  }
}

function shifted(entry: Int32Array, seconds: number): Int32Array {
  entry[EntryWord.StoredAt] += seconds;
  entry[EntryWord.ExpiresAt] += seconds;
  return entry;
}
