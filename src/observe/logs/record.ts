/** A record in a ring: fixed fields, the name as it was on the wire, then texts that each start with their length. */
import type { Security } from "../../query/answer.ts";
import { copyWords } from "../../query/packet.ts";
import type { Query } from "../../query/query.ts";
import { type Address, ADDRESS_WORDS } from "../../wire/address.ts";
import { wordsFor } from "../../wire/bytes.ts";
import { HEADER_BYTES, QUESTION_TAIL_BYTES } from "../../wire/header.ts";
import { nameToText } from "../../wire/name.ts";
import type { Ring } from "./ring.ts";

const WORD_BYTES = Int32Array.BYTES_PER_ELEMENT;
/** The longest name fits with every byte escaped, and three such texts fit in a record. */
const MAX_TEXT_BYTES = 1024;

/** The logs that a record is for, as bits. */
export const enum For {
  Queries = 1,
  Nx = 2,
  List = 4,
}

/** The names are dnscrypt-proxy's, and are written as they stand. */
export enum Outcome {
  PASS,
  FORWARD,
  NXDOMAIN,
  SERVFAIL,
  RESPONSE_ERROR,
  REJECT,
  SYNTH,
  DROP,
}

export const enum Word {
  For,
  Seconds,
  Type,
  Outcome,
  Cached,
  Security,
  DurationMs,
  NameWords,
  Client,
  Name = Client + ADDRESS_WORDS,
}

export interface Entry {
  logs: number;
  seconds: number;
  client: Address;
  name: string;
  type: number;
  outcome: Outcome;
  cached: boolean;
  security: Security;
  durationMs: number;
  /** For a list: its name, the rule, and the alias or address that matched. Otherwise the upstream's name. */
  texts: string[];
  end: number;
}

/** Writes what all records have, and returns where the texts go. */
export function writeQuery({ words }: Ring, at: number, logs: number, query: Query, unixMs: number): number {
  const nameWords = wordsFor(query.questionEnd - QUESTION_TAIL_BYTES - HEADER_BYTES);
  words[at + Word.For] = logs;
  words[at + Word.Seconds] = unixMs / 1000;
  words[at + Word.Type] = query.type;
  words[at + Word.NameWords] = nameWords;
  copyWords(query.client, 0, words, at + Word.Client, ADDRESS_WORDS);
  copyWords(query.packet.words, HEADER_BYTES / WORD_BYTES, words, at + Word.Name, nameWords);
  return at + Word.Name + nameWords;
}

export function writeText({ words, bytes }: Ring, at: number, text: string | undefined): number {
  words[at] = text === undefined ? 0 : bytes.write(text, (at + 1) * WORD_BYTES, MAX_TEXT_BYTES);
  return at + 1 + wordsFor(words[at]);
}

export function readEntry({ words, bytes }: Ring, at: number): Entry {
  const logs = words[at + Word.For];
  const texts: string[] = [];
  let end = at + Word.Name + words[at + Word.NameWords];
  for (let left = logs & For.List ? 3 : 1; left > 0; left--) {
    const start = (end + 1) * WORD_BYTES;
    texts.push(bytes.toString("utf8", start, start + words[end]));
    end += 1 + wordsFor(words[end]);
  }
  return {
    logs,
    seconds: words[at + Word.Seconds] >>> 0,
    client: words.slice(at + Word.Client, at + Word.Name),
    name: nameToText(bytes, (at + Word.Name) * WORD_BYTES),
    type: words[at + Word.Type],
    outcome: words[at + Word.Outcome],
    cached: words[at + Word.Cached] !== 0,
    security: words[at + Word.Security],
    durationMs: words[at + Word.DurationMs],
    texts,
    end,
  };
}
