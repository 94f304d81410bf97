/**
 * The layout of a cache entry: a header, the key, the message, its extended error if it has one, and the offsets of
 * the message's TTLs. Snapshots and Redis hold these words, so a change here is a new format of both.
 */
import { Answer, Source } from "../query/answer.ts";
import { MAX_KEY_WORDS, QueryKey } from "../query/key.ts";
import { copyWords } from "../query/packet.ts";
import type { Query } from "../query/query.ts";
import { readU32, wordsFor, writeU32 } from "../wire/bytes.ts";
import { MAX_MESSAGE_BYTES } from "../wire/header.ts";
import { Field } from "../wire/records.ts";
import { MAX_ERROR_WORDS, readError, skipError, writeError } from "./entry-error.ts";

export const enum EntryWord {
  Size,
  Hash,
  StoredAt,
  ExpiresAt,
  /** From the low bits up: the message's bytes, the key's words, the `Security`, and whether there is an error. */
  Contents,
  Key,
}

const KEY_WORDS_SHIFT = 16;
const SECURITY_SHIFT = 24;
const HAS_ERROR = 1 << 26;

const messageBytesIn = (contents: number): number => contents & MAX_MESSAGE_BYTES;
const keyWordsIn = (contents: number): number => (contents >> KEY_WORDS_SHIFT) & 0xff;
const securityIn = (contents: number): number => (contents >> SECURITY_SHIFT) & 3;

/** RFC 8767 §4. */
const STALE_TTL = 30;
const MAX_RECORDS = Math.floor(MAX_MESSAGE_BYTES / (1 + Field.Data));
export const MAX_ENTRY_WORDS =
  EntryWord.Key + MAX_KEY_WORDS + wordsFor(MAX_MESSAGE_BYTES) + MAX_ERROR_WORDS + MAX_RECORDS;

const draft = new Int32Array(MAX_ENTRY_WORDS);

/**
 * Encodes an entry at the start of a buffer that the next call overwrites. Only the TTLs in `answer.records` will age,
 * and `TtlPolicy.admit` fills that in.
 */
export function draftEntry(key: QueryKey, answer: Answer, seconds: number, now: number): Int32Array {
  const { length, error, records, security } = answer;
  const messageAt = EntryWord.Key + key.length;
  draft[EntryWord.StoredAt] = now;
  draft[EntryWord.ExpiresAt] = now + seconds;
  draft[EntryWord.Contents] =
    length | (key.length << KEY_WORDS_SHIFT) | (security << SECURITY_SHIFT) | (error === undefined ? 0 : HAS_ERROR);
  copyWords(key.words, 0, draft, EntryWord.Key, key.length);
  answer.copyTo(draft, messageAt);
  let at = messageAt + wordsFor(length);
  if (error !== undefined) at = writeError(draft, at, error);
  if (records !== undefined) for (let index = 0; index < records.length; index++) draft[at++] = records[index].ttlAt;
  draft[EntryWord.Size] = at;
  return draft;
}

/** As `draftEntry`, but the caller may keep the result. */
export function encodeEntry(key: QueryKey, answer: Answer, seconds: number, now: number): Int32Array {
  const entry = draftEntry(key, answer, seconds, now);
  return entry.slice(0, entry[EntryWord.Size]);
}

export function keyOf(entry: Int32Array): QueryKey {
  return QueryKey.at(entry, EntryWord.Key, keyWordsIn(entry[EntryWord.Contents]));
}

export function moveToSet(entry: Int32Array, upstreamSet: number): void {
  const key = keyOf(entry);
  key.upstreamSet = upstreamSet;
  copyWords(key.words, 0, entry, EntryWord.Key, key.length);
}

/** A copy of the answer as it was stored. */
export function answerIn(entry: Int32Array): Answer {
  const contents = entry[EntryWord.Contents];
  const answer = new Answer(messageBytesIn(contents));
  unpack(entry, EntryWord.Key + keyWordsIn(contents), contents, answer);
  return answer;
}

export function ttlOffsetsIn(entry: Int32Array): Int32Array {
  return entry.subarray(offsetsAtIn(entry));
}

function offsetsAtIn(entry: Int32Array): number {
  const contents = entry[EntryWord.Contents];
  const messageEnd = EntryWord.Key + keyWordsIn(contents) + wordsFor(messageBytesIn(contents));
  return contents & HAS_ERROR ? skipError(entry, messageEnd) : messageEnd;
}

/** Whether words from a snapshot or from Redis have the layout of an entry. */
export function isSound(entry: Int32Array): boolean {
  if (entry.length <= EntryWord.Key || entry.length > MAX_ENTRY_WORDS || entry[EntryWord.Size] !== entry.length)
    return false;
  const length = messageBytesIn(entry[EntryWord.Contents]);
  return offsetsAtIn(entry) <= entry.length && ttlOffsetsIn(entry).every((offset) => offset > 0 && offset < length);
}

export function hasKey(words: Int32Array, at: number, key: QueryKey): boolean {
  return key.matches(words, at + EntryWord.Key, keyWordsIn(words[at + EntryWord.Contents]));
}

/**
 * The answer in the entry at `at`, which has the query's key, with its TTLs aged. A writer may be overwriting
 * these words: the caller checks for that afterwards, and no loop here trusts them for its bound.
 */
export function readEntry(words: Int32Array, at: number, query: Query): Answer {
  const contents = words[at + EntryWord.Contents];
  const answer = query.replyBuffer(messageBytesIn(contents));
  const offsetsAt = unpack(words, at + EntryWord.Key + query.key.length, contents, answer);

  const age = Math.max(0, query.now - words[at + EntryWord.StoredAt]);
  const expired = query.now >= words[at + EntryWord.ExpiresAt];
  const end = at + Math.min(words[at + EntryWord.Size], MAX_ENTRY_WORDS);
  for (let offset = offsetsAt; offset < end; offset++) {
    writeU32(answer.bytes, words[offset], expired ? STALE_TTL : readU32(answer.bytes, words[offset]) - age);
  }
  return answer;
}

/** Fills in the answer, and returns where the offsets of its TTLs begin. */
function unpack(words: Int32Array, messageAt: number, contents: number, answer: Answer): number {
  const length = messageBytesIn(contents);
  const messageEnd = messageAt + wordsFor(length);
  answer.from(Source.Cache);
  answer.length = length;
  answer.security = securityIn(contents);
  copyWords(words, messageAt, answer.words, 0, wordsFor(length));
  if ((contents & HAS_ERROR) === 0) return messageEnd;
  answer.error = readError(words, messageEnd);
  return skipError(words, messageEnd);
}
