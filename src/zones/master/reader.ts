/** Reads one zone's master-file text: its directives, and what each record inherits (RFC 1035 §5.1, RFC 2308 §4). */
import { statSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { type Problems, readText } from "../../config/problems.ts";
import { messageOf } from "../../system/errors.ts";
import { readU32 } from "../../wire/bytes.ts";
import type { Name } from "../../wire/name.ts";
import { dataFromWords } from "../../wire/presentation.ts";
import { MAX_TTL, SOA_MINIMUM_BYTES } from "../../wire/records.ts";
import { entriesIn, type MasterEntry } from "../../wire/text/entries.ts";
import { bytesFrom, expected, isQuoted, nameFrom, secondsFrom, shown } from "../../wire/text/words.ts";
import { RecordClass, RecordType, typeFromText } from "../../wire/types.ts";
import { DEFAULT_TTL, type ZoneBuilder } from "./builder.ts";
import { AGE_TIMESTAMP, isOriginTwice, refuseProviderAlias } from "./exported.ts";
import { rangeFrom, substitute } from "./generate.ts";
import { type SourceLine, lineToText } from "./source-lines.ts";

const MAX_RECORDS = 2_000_000;
const MAX_TEXT_MEBIBYTES = 128;
const MAX_FILES = 1000;
const MAX_INCLUDE_DEPTH = 16;
const MAX_ERRORS = 100;
const INDENT_HINT = "; an indented line has the owner of the line above, so do not indent one that names its own";

/** What holds within one text, and ends with it. */
interface Scope {
  /** What messages call the text. */
  label: string;
  /** The file that holds the text, then those that included it. */
  files: string[];
  origin: Name;
  owner?: Name;
  ttl?: number;
}

/** Ends the reading of a zone, where other errors end only an entry. */
class LimitReached extends Error {}

export class MasterReader {
  #lastTtl: number | undefined;
  #records = 0;
  #bytes = 0;
  #files = 0;
  #errors = 0;
  #stopped = false;

  constructor(
    private readonly zone: ZoneBuilder,
    private readonly problems: Problems,
  ) {}

  /** Text from the configuration, where it may be indented as a whole. */
  readInline(text: string, key: string): void {
    const file = this.problems.configFile;
    const entries = [...entriesIn(text)];
    const margin = entries.reduce(
      (least, entry) => (isDirective(entry) ? least : Math.min(least, entry.indent)),
      Infinity,
    );
    this.#read(entries, margin, { ...this.#firstScope(), label: `${file}: ${key}`, files: [resolve(file)] });
  }

  /** Throws if the file cannot be read at all. */
  readFile(path: string, outer: Omit<Scope, "label"> = this.#firstScope()): void {
    if (outer.files.includes(path)) throw new Error(`${path} includes itself; remove this $INCLUDE`);
    if (outer.files.length > MAX_INCLUDE_DEPTH) throw new Error(`$INCLUDE nests over ${MAX_INCLUDE_DEPTH} deep`);
    if (++this.#files > MAX_FILES) throw new LimitReached(`the zone reads over ${MAX_FILES} files; join some`);
    const stats = statSync(this.problems.dependsOn(path));
    if (!stats.isFile()) throw new Error(`${path} is not a regular file`);
    this.#countText(stats.size);
    const text = readText(path, MAX_TEXT_MEBIBYTES * 2 ** 20);
    if (text.includes("\0")) throw new Error(`${path} is not UTF-8 text; save it as UTF-8, in BIND's text format`);
    this.#read(entriesIn(text), 0, { ...outer, label: path, files: [path, ...outer.files] });
  }

  #countText(bytes: number): void {
    this.#bytes += bytes;
    if (this.#bytes > MAX_TEXT_MEBIBYTES * 2 ** 20) {
      throw new LimitReached(`the zone has over ${MAX_TEXT_MEBIBYTES} MiB of text; split it`);
    }
  }

  #firstScope(): Omit<Scope, "label"> {
    this.#lastTtl = undefined;
    return { files: [], origin: this.zone.origin, ttl: this.zone.ttl };
  }

  #read(entries: Iterable<MasterEntry>, margin: number, scope: Scope): void {
    for (const entry of entries) {
      if (this.#stopped) return;
      const at = { label: scope.label, line: entry.line };
      try {
        if (entry.fault !== undefined) throw new Error(entry.fault);
        if (isDirective(entry)) this.#directive(entry.words, scope, at);
        else if (entry.indent > margin) this.#record(entry.words, scope, at, () => INDENT_HINT);
        else this.#ownedRecord(entry.words, scope, at);
      } catch (error) {
        this.#stopped = error instanceof LimitReached || ++this.#errors === MAX_ERRORS;
        this.problems.errors.push(
          `${lineToText(at)}: ${messageOf(error)}${this.#stopped ? " (the rest of the zone was not read)" : ""}`,
        );
      }
    }
  }

  #directive([directive, ...words]: string[], scope: Scope, at: SourceLine): void {
    const takes = (usage: string, least: number, most: number): void => {
      if (words.length < least || words.length > most) throw new Error(`write ${directive} ${usage}`);
    };
    switch (directive.toUpperCase()) {
      case "$ORIGIN":
        takes("NAME", 1, 1);
        scope.origin = nameFrom(words[0], scope.origin);
        return;
      case "$TTL":
        takes("TIME", 1, 1);
        scope.ttl = secondsFrom(words[0], MAX_TTL);
        return;
      case "$INCLUDE": {
        takes("FILE [ORIGIN]", 1, 2);
        const path = resolve(dirname(scope.files[0]), bytesFrom(words[0]).toString());
        return this.readFile(path, { ...scope, origin: nameFrom(words[1] ?? "@", scope.origin) });
      }
      case "$GENERATE":
        takes("START-STOP[/STEP] OWNER [TTL] [IN] TYPE DATA", 4, Infinity);
        return this.#generate(words, { ...scope }, at);
      default:
        throw expected("$ORIGIN, $TTL, $INCLUDE or $GENERATE", directive);
    }
  }

  #generate([range, ...template]: string[], scope: Scope, at: SourceLine): void {
    // BIND takes data of several fields as one word in quotes.
    const [data] = template.slice(-1);
    if (isQuoted(data) && typeFromText(template[template.length - 2]) !== undefined) {
      const [inner] = entriesIn(data.slice(1, -1).replaceAll('\\"', '"'));
      if (inner?.fault !== undefined) throw new Error(inner.fault);
      template.splice(-1, 1, ...(inner?.words ?? []));
    }
    for (const number of rangeFrom(range)) {
      const words = template.map((word) => substitute(word, number));
      this.#countText(words.join(" ").length);
      this.#ownedRecord(words, scope, at);
    }
  }

  #ownedRecord(all: string[], scope: Scope, at: SourceLine): void {
    const [owner, words] = [all[0], all.slice(1)];
    if (/^(#|\/\/)/.test(owner)) throw new Error(`a comment starts with ';', not with ${shown(owner)}`);
    scope.owner = nameFrom(owner, scope.origin);
    this.#record(words, scope, at, () =>
      typeFromText(owner) !== undefined || owner === "IN"
        ? `; ${shown(owner)} was read as the owner, so indent the line or name one`
        : "",
    );
  }

  /** `hint` gives the likely cause, should the type be missing. */
  #record(words: string[], scope: Scope, at: SourceLine, hint: () => string): void {
    if (++this.#records > MAX_RECORDS) throw new LimitReached(`the zone has over ${MAX_RECORDS} records; split it`);
    if (scope.owner === undefined) throw new Error("the first record has no owner; start its line with a name or @");
    const { ttl, type, dataWords } = readHead(words, hint);
    const data = dataFromWords(type, dataWords, scope.origin);
    if (type === RecordType.SOA && isOriginTwice(scope.owner, this.zone.origin)) {
      scope.owner = this.zone.origin;
      this.problems.warnings.push(`${lineToText(at)}: the SOA's owner is taken for the origin; add its final dot`);
    }
    // With no other TTL to go by, BIND takes the SOA's last field for the default.
    if (type === RecordType.SOA && (ttl ?? this.#lastTtl) === undefined) {
      scope.ttl ??= Math.min(readU32(data, data.length - SOA_MINIMUM_BYTES), MAX_TTL);
    }
    this.#lastTtl = ttl ?? this.#lastTtl;
    const inherited = scope.ttl ?? this.#lastTtl ?? DEFAULT_TTL;
    this.zone.add({ name: scope.owner, type, class: RecordClass.IN, ttl: ttl ?? inherited, data }, at);
  }
}

function isDirective({ words }: MasterEntry): boolean {
  return words[0]?.startsWith("$");
}

/** The TTL and the class are optional, and come in either order before the type. */
function readHead(words: string[], hint: () => string): { ttl: number | undefined; type: number; dataWords: string[] } {
  let ttl: number | undefined;
  for (let index = 0; index < words.length; index++) {
    const word = words[index];
    const type = typeFromText(word);
    if (type !== undefined) return { ttl, type, dataWords: words.slice(index + 1) };
    if (/^(IN|CLASS1)$/i.test(word) || AGE_TIMESTAMP.test(word)) continue;
    if (/^(CH|HS|CS|CLASS\d+)$/i.test(word)) throw expected("the class IN, which is the only one served", word);
    if (ttl === undefined && /^\d[^.:]*$/.test(word)) ttl = secondsFrom(word, MAX_TTL);
    else {
      refuseProviderAlias(words.slice(index));
      throw new Error(`expected a record type, such as A or TYPE65, not ${shown(word)}${hint()}`);
    }
  }
  throw new Error(`the record has no type; write OWNER [TTL] [IN] TYPE DATA${hint()}`);
}
