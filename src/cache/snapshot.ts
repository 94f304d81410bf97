/**
 * The cache as a file. Format 1, in little-endian 32-bit words: a magic number, the version, a CRC-32 of the
 * rest, the Unix time of saving in minutes and seconds, a CRC-32 of the default servers' names, and then entries as `entry.ts` lays them out, with their times
 * counted from the saving.
 */
import type { Clock } from "../system/clock.ts";
import { MalformedMessage, wordsFor } from "../wire/bytes.ts";
import { HEADER_BYTES } from "../wire/header.ts";
import { readName, sameName } from "../wire/name.ts";
import { locateRecords } from "../wire/records.ts";
import { Entry, isSound, keyOf, messageIn } from "./entry.ts";
import type { CacheStore } from "./store.ts";

const MAGIC = 0x43565352; // "RSVC"
const VERSION = 1;

const enum Head {
  Magic,
  Version,
  Checksum,
  SavedMinutes,
  SavedSeconds,
  Upstreams,
  Entries,
}

const checksumOf = (words: Int32Array): number => Bun.hash.crc32(words.subarray(Head.SavedMinutes)) | 0;

const fingerprintOf = (servers: string[]): number => Bun.hash.crc32(servers.toSorted().join()) | 0;

export function encodeSnapshot(store: CacheStore, clock: Clock, servers: string[]): Int32Array {
  const now = clock.seconds();
  const unixSeconds = Math.floor(clock.wall() / 1000);
  const entries = [...store.entries()];
  const words = new Int32Array(entries.reduce((sum, entry) => sum + entry.length, Head.Entries));
  let at: number = Head.Entries;
  for (const entry of entries) {
    words.set(shifted(entry, -now), at);
    at += entry.length;
  }
  words.set([MAGIC, VERSION, 0, Math.floor(unixSeconds / 60), unixSeconds % 60, fingerprintOf(servers)]);
  words[Head.Checksum] = checksumOf(words);
  return words;
}

/** Returns the number of entries restored. If the file is not a whole snapshot, throws and restores none. */
export function restoreSnapshot(file: ArrayBuffer, store: CacheStore, clock: Clock, servers: string[]): number {
  const words = new Int32Array(file, 0, Math.floor(file.byteLength / Int32Array.BYTES_PER_ELEMENT));
  if (words.length < Head.Entries || words[Head.Magic] !== MAGIC) throw new Error("it is not a cache snapshot");
  if (words[Head.Version] !== VERSION) throw new Error(`it has format ${words[Head.Version]}, and this is ${VERSION}`);
  if (words[Head.Checksum] !== checksumOf(words)) throw new Error("it is damaged");
  // After a move to a filtering upstream, say, the old one's answers would be wrong.
  if (words[Head.Upstreams] !== fingerprintOf(servers)) throw new Error("its answers are from other servers");
  const entries: Int32Array[] = [];
  for (let at: number = Head.Entries; at < words.length; at += words[at + Entry.Size]) {
    entries.push(words.subarray(at, at + words[at + Entry.Size]));
    if (!holdsAnswer(entries[entries.length - 1])) throw new Error("it is damaged");
  }

  const now = clock.seconds();
  const elapsed = Math.floor(clock.wall() / 1000) - (60 * words[Head.SavedMinutes] + words[Head.SavedSeconds]);
  for (const entry of entries) {
    // With a clock that has gone back, nobody knows their age: they count as just expired.
    store.insert(shifted(entry, elapsed >= 0 ? now - elapsed : now - Math.max(0, entry[Entry.ExpiresAt])), now);
  }
  return entries.length;
}

/** A cache hit trusts the key's name, the message's frame and the offsets of its TTLs. */
function holdsAnswer(entry: Int32Array): boolean {
  if (!isSound(entry)) return false;
  const [key, message] = [keyOf(entry), messageIn(entry)];
  const offsets = entry.subarray(Entry.Key + key.length + wordsFor(message.length));
  try {
    const records = locateRecords(message);
    return (
      sameName(key.name, readName(message, HEADER_BYTES)) &&
      records.at(-1)?.end === message.length &&
      records.length === offsets.length &&
      records.every(({ ttlAt }, index) => ttlAt === offsets[index])
    );
  } catch (error) {
    if (error instanceof MalformedMessage) return false;
    throw error;
  }
}

function shifted(entry: Int32Array, seconds: number): Int32Array {
  entry[Entry.StoredAt] += seconds;
  entry[Entry.ExpiresAt] += seconds;
  return entry;
}
