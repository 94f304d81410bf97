/** An extended error in a cache entry: a word with its code and the length of its text, and then the text. */
import { wordsFor } from "../wire/bytes.ts";
import type { ExtendedError } from "../wire/edns.ts";

/** A longer text is cut. This is also the mask for the length. */
const MAX_TEXT_BYTES = 0xff;
const CODE_SHIFT = 16;
export const MAX_ERROR_WORDS = 1 + wordsFor(MAX_TEXT_BYTES);
const [SPACE, QUESTION_MARK, TILDE] = Buffer.from(" ?~");

/** The errors that this thread has read lately, by hash, so that a hit need not make its own. */
const recent = Array.from<ExtendedError | undefined>({ length: 256 });

const printable = (char: number): number => (char >= SPACE && char <= TILDE ? char : QUESTION_MARK);

/** Words from a snapshot or from Redis may hold anything, so characters are made printable on reading too. */
const charAt = (words: Int32Array, at: number, index: number): number =>
  printable((words[at + 1 + (index >> 2)] >> (8 * (index & 3))) & 0xff);

/** The index of the word after the error at `at`. */
export function skipError(words: Int32Array, at: number): number {
  return at + 1 + wordsFor(words[at] & MAX_TEXT_BYTES);
}

/** Returns the index of the word after the error. */
export function writeError(words: Int32Array, at: number, { code, text }: ExtendedError): number {
  const length = Math.min(text.length, MAX_TEXT_BYTES);
  words[at] = (code << CODE_SHIFT) | length;
  const end = skipError(words, at);
  words.fill(0, at + 1, end);
  for (let index = 0; index < length; index++) {
    words[at + 1 + (index >> 2)] |= printable(text.charCodeAt(index)) << (8 * (index & 3));
  }
  return end;
}

export function readError(words: Int32Array, at: number): ExtendedError {
  const end = skipError(words, at);
  let hash = 0;
  for (let word = at; word < end; word++) hash = Math.imul(hash ^ words[word], 0x9e3779b1);
  const known = recent[hash >>> 24];
  return known !== undefined && isAt(words, at, known) ? known : (recent[hash >>> 24] = decode(words, at));
}

function isAt(words: Int32Array, at: number, { code, text }: ExtendedError): boolean {
  if (words[at] !== ((code << CODE_SHIFT) | text.length)) return false;
  for (let index = 0; index < text.length; index++)
    if (text.charCodeAt(index) !== charAt(words, at, index)) return false;
  return true;
}

function decode(words: Int32Array, at: number): ExtendedError {
  const chars = Array.from({ length: words[at] & MAX_TEXT_BYTES }, (_, index) => charAt(words, at, index));
  return { code: words[at] >>> CODE_SHIFT, text: String.fromCharCode(...chars) };
}
