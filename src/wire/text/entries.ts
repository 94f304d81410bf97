/** Splits master-file text into entries and their words (RFC 1035 §5.1). */

/** One line, or several that parentheses join. */
export interface MasterEntry {
  line: number;
  /** How many blanks come before the first word. */
  indent: number;
  /** As written, with their quotes and escapes. */
  words: string[];
  /** Why the entry cannot be read. */
  fault?: string;
}

/** A comment, a word in quotes, a bare word, or any other one character that is not a blank. */
const PIECES = /;[^]*|("(?:[^"\\]|\\[^])*"|(?:[^ \t"();\\]|\\[^])+)|[^ \t]/g;
/** A line without these is only words and blanks, as most are. */
const SPECIAL = /["();\\]/;
const PLAIN_WORDS = /[^ \t]+/g;

export function* entriesIn(text: string): Generator<MasterEntry> {
  let entry: MasterEntry = { line: 0, indent: 0, words: [] };
  let depth = 0;
  let number = 0;
  for (const line of linesIn(text)) {
    number++;
    if (depth === 0) entry = { line: number, indent: line.search(/[^ \t]/), words: [] };
    if (depth === 0 && !SPECIAL.test(line)) {
      entry.words = line.match(PLAIN_WORDS) ?? [];
      if (entry.words.length > 0) yield entry;
      continue;
    }
    for (const [piece, word] of line.matchAll(PIECES)) {
      if (word !== undefined) entry.words.push(word);
      else if (piece === "(") depth++;
      else if (piece === ")" && depth > 0) depth--;
      else if (piece === ")") entry.fault ??= "a ')' closes nothing; remove it, or put the text in quotes";
      else if (piece === "\\") entry.fault ??= "a line ends in '\\'; to continue a record, use ( parentheses )";
      else if (piece === '"') entry.fault ??= 'a quote is not closed; add a " on the same line';
    }
    if (depth === 0 && (entry.words.length > 0 || entry.fault !== undefined)) yield entry;
  }
  if (depth > 0) yield { ...entry, fault: entry.fault ?? "a '(' is never closed; add a ')'" };
}

/** One at a time, since a zone may have millions. */
function* linesIn(text: string): Generator<string> {
  const plain = text.replace(/\r\n?/g, "\n");
  let start = 0;
  for (let end = plain.indexOf("\n"); end >= 0; start = end + 1, end = plain.indexOf("\n", start)) {
    yield plain.slice(start, end);
  }
  yield plain.slice(start);
}
