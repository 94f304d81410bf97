/** The layout of a cache entry: a header, the key, the message, and the offsets of the message's TTLs. */
import { type Answer, Source } from "../query/answer.ts";
import { MAX_KEY_WORDS, QueryKey } from "../query/key.ts";
import { copyWords } from "../query/packet.ts";
import type { Query } from "../query/query.ts";
import { readU32, wordsFor, writeU32 } from "../wire/bytes.ts";
import { MAX_MESSAGE_BYTES } from "../wire/header.ts";
import { Field } from "../wire/records.ts";

export const enum Entry {
  Size,
  Hash,
  StoredAt,
  ExpiresAt,
  /** The message's bytes in the low half, the key's words in the high half. */
  Lengths,
  Key,
}

/** RFC 8767 §4. */
const STALE_TTL = 30;
const MAX_RECORDS = Math.floor(MAX_MESSAGE_BYTES / (1 + Field.Data));
export const MAX_ENTRY_WORDS = Entry.Key + MAX_KEY_WORDS + wordsFor(MAX_MESSAGE_BYTES) + MAX_RECORDS;

/** An answer that may be cached. */
export interface Cacheable {
  answer: Answer;
  seconds: number;
  ttlOffsets: number[];
}

export function encodeEntry(key: QueryKey, { answer, seconds, ttlOffsets }: Cacheable, now: number): Int32Array {
  const messageAt = Entry.Key + key.length;
  const offsetsAt = messageAt + wordsFor(answer.length);
  const entry = new Int32Array(offsetsAt + ttlOffsets.length);
  entry[Entry.Size] = entry.length;
  entry[Entry.StoredAt] = now;
  entry[Entry.ExpiresAt] = now + seconds;
  entry[Entry.Lengths] = (key.length << 16) | answer.length;
  copyWords(key.words, 0, entry, Entry.Key, key.length);
  copyWords(answer.words, 0, entry, messageAt, offsetsAt - messageAt);
  entry.set(ttlOffsets, offsetsAt);
  return entry;
}

export function keyOf(entry: Int32Array): QueryKey {
  return QueryKey.at(entry, Entry.Key, entry[Entry.Lengths] >>> 16);
}

/** Shares the entry's memory. */
export function messageIn(entry: Int32Array): Uint8Array {
  const { buffer, byteOffset } = entry.subarray(Entry.Key + (entry[Entry.Lengths] >>> 16));
  return new Uint8Array(buffer, byteOffset, entry[Entry.Lengths] & MAX_MESSAGE_BYTES);
}

/** Whether words from outside have an entry's shape. */
export function isSound(entry: Int32Array): boolean {
  if (entry.length <= Entry.Key || entry.length > MAX_ENTRY_WORDS || entry[Entry.Size] !== entry.length) return false;
  const length = entry[Entry.Lengths] & MAX_MESSAGE_BYTES;
  const offsetsAt = Entry.Key + (entry[Entry.Lengths] >>> 16) + wordsFor(length);
  return offsetsAt <= entry.length && entry.subarray(offsetsAt).every((offset) => offset > 0 && offset < length);
}

export function hasKey(words: Int32Array, at: number, key: QueryKey): boolean {
  return key.matches(words, at + Entry.Key, words[at + Entry.Lengths] >>> 16);
}

/**
 * The answer in the entry at `at`, which has the query's key, with its TTLs aged. A writer may be overwriting
 * these words: the caller checks for that afterwards, and no loop here trusts them for its bound.
 */
export function readEntry(words: Int32Array, at: number, query: Query): Answer {
  const length = words[at + Entry.Lengths] & MAX_MESSAGE_BYTES;
  const messageAt = at + Entry.Key + query.key.length;
  const answer = query.replyBuffer(length).from(Source.Cache);
  answer.length = length;
  copyWords(words, messageAt, answer.words, 0, wordsFor(length));

  const age = Math.max(0, query.now - words[at + Entry.StoredAt]);
  const expired = query.now >= words[at + Entry.ExpiresAt];
  const end = at + Math.min(words[at + Entry.Size], MAX_ENTRY_WORDS);
  for (let offset = messageAt + wordsFor(length); offset < end; offset++) {
    writeU32(answer.bytes, words[offset], expired ? STALE_TTL : readU32(answer.bytes, words[offset]) - age);
  }
  return answer;
}
