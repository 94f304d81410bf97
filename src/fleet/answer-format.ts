/** An answer in Redis, formats 1 and 2: the Unix millisecond of its arrival, a space, and its cache entry in base64. */
import { answerIn, encodeEntry, EntryWord, isSound, keyOf, MAX_ENTRY_WORDS } from "../cache/entry.ts";
import type { TtlPolicy } from "../cache/lifetime.ts";
import { Security } from "../query/answer.ts";
import { MAX_KEY_WORDS, type QueryKey } from "../query/key.ts";
import type { Clock } from "../system/clock.ts";
import { ADDRESS_WORDS } from "../wire/address.ts";
import { Flag } from "../wire/header.ts";
import { decodeMessage } from "../wire/message.ts";
import { type Name, sameName } from "../wire/name.ts";
import { RecordType } from "../wire/types.ts";

const MAX_TEXT_LENGTH = 2 * MAX_ENTRY_WORDS * Int32Array.BYTES_PER_ELEMENT;

export function encodeAnswer(entry: Int32Array, clock: Clock): string {
  const arrived = Math.floor(clock.wall()) - 1000 * (clock.seconds() - entry[EntryWord.StoredAt]);
  // The times mean nothing on another host, and the hash would reveal something of this host's secret seed.
  const portable = entry.slice().fill(0, EntryWord.Hash, EntryWord.Contents);
  return `${arrived} ${new Uint8Array(portable.buffer).toBase64()}`;
}

function parse(text: string): { arrived: number; entry: Int32Array } | undefined {
  const fields = text.length <= MAX_TEXT_LENGTH && /^(\d{1,15}) (\S+)$/.exec(text);
  if (!fields) return undefined;
  try {
    const entry = new Int32Array(Uint8Array.fromBase64(fields[2]).buffer);
    return isSound(entry) ? { arrived: Number(fields[1]), entry } : undefined;
  } catch {
    return undefined;
  }
}

/** The name that was asked for, unless the text is damaged. */
export function nameInAnswer(text: string): Name | undefined {
  const stored = parse(text);
  return stored && keyOf(stored.entry).name;
}

/** Builds the entry anew from its key and answer, under this instance's TTL limits. Gives none if it is unsound. */
export function decodeAnswer(text: string, ttls: TtlPolicy, clock: Clock): Int32Array | undefined {
  const stored = parse(text);
  if (stored === undefined) return undefined;
  const { arrived, entry } = stored;
  try {
    const [key, answer] = [keyOf(entry), answerIn(entry)];
    // An entry without its signatures does not say how far they let its TTLs be raised.
    if (answer.security !== Security.Unchecked) answer.maxTtl = 0;
    const seconds = isAnswerTo(key, answer.message) ? ttls.admit(answer) : 0;
    const age = Math.max(0, Math.floor((clock.wall() - arrived) / 1000));
    return age < seconds ? encodeEntry(key, answer, seconds, clock.seconds() - age) : undefined;
  } catch {
    return undefined;
  }
}

function isAnswerTo(key: QueryKey, message: Uint8Array): boolean {
  const { flags, question, answers, authorities, additionals } = decodeMessage(message);
  const { question: asked, subnet } = key;
  return (
    key.length <= MAX_KEY_WORDS &&
    (subnet === undefined || (subnet.address.length === ADDRESS_WORDS && subnet.bits <= 32 * ADDRESS_WORDS)) &&
    (flags & (Flag.Response | Flag.OpcodeMask)) === Flag.Response &&
    sameName(question.name, asked.name) &&
    question.type === asked.type &&
    question.class === asked.class &&
    [...answers, ...authorities, ...additionals].every(({ type }) => type !== RecordType.OPT)
  );
}
