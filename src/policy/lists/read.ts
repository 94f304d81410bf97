/** The lines of a list. Files are read a piece at a time, since one can be far larger than what it compiles to. */
import { messageOf } from "../../system/errors.ts";
import { chunksOf } from "../../system/files.ts";
import { refuseOtherFiles } from "./formats/guess.ts";
import { unpacked } from "./gzip.ts";
import { MAX_LINE_LENGTH } from "./syntax.ts";
import { INLINE, type ListSpec } from "./types.ts";

const LINE_END = /\r\n|\r|\n/;
const BYTES_PER_COLLECTION = 256 * 1024;

let uncollectedBytes = 0;

/** Visits every line, and returns why any file could not be read. */
export function readList(spec: ListSpec, visit: (text: string, file: string, line: number) => void): string[] {
  const errors: string[] = [];
  for (const file of spec.files) {
    let line = 0;
    try {
      readLines(file, (text) => visit(text, file, ++line));
    } catch (error) {
      errors.push(`${file}: ${messageOf(error)}`);
    }
  }
  spec.rules.flatMap((rule) => rule.split(LINE_END)).forEach((text, index) => visit(text, INLINE, index + 1));
  return errors;
}

function readLines(file: string, visit: (text: string) => void): void {
  const decoder = new TextDecoder();
  let rest = "";
  let first = true;
  let afterReturn = false;
  for (const chunk of unpacked(chunksOf(file))) {
    const text = decoder.decode(chunk, { stream: true });
    if (first) refuseOtherFiles(chunk);
    first = false;
    const lines = (rest + (afterReturn ? text.replace(/^\n/, "") : text)).split(LINE_END);
    afterReturn = text.endsWith("\r");
    rest = (lines.pop() ?? "").slice(0, MAX_LINE_LENGTH + 1);
    for (const line of lines) visit(line);
    noteRead(chunk.length);
  }
  visit(rest + decoder.decode());
}

/** Left alone, the runtime lets tens of megabytes of parsed lines pile up. A minor collection does not free them. */
function noteRead(bytes: number): void {
  uncollectedBytes += bytes;
  if (uncollectedBytes < BYTES_PER_COLLECTION) return;
  uncollectedBytes = 0;
  Bun.gc(true);
}
