/** The `resolver.toml` being written. Text from the source reaches it only through `quote`. */

type Value = string | number | boolean | Value[] | { [key: string]: Value };
export type TomlValues = Record<string, Value | undefined>;

const LINE_WIDTH = 100;

export class TomlDraft {
  readonly #topLevel = new Map<string, string[]>();
  readonly #tables: string[] = [];
  readonly #names = new Set<string>();

  /** Top-level keys, gathered under a comment. */
  set(heading: string, values: TomlValues): void {
    this.#topLevel.set(heading, [...new Set([...(this.#topLevel.get(heading) ?? []), ...linesOf(values)])]);
  }

  table(path: string[], values: TomlValues): void {
    this.#tables.push([`[${path.map(keyOf).join(".")}]`, ...linesOf(values)].join("\n"));
  }

  append(name: "rule" | "zone", comment: string, values: TomlValues): void {
    this.#tables.push([`# ${comment}`, `[[${name}]]`, ...linesOf(values)].join("\n"));
  }

  /** A name for a table that no other has, and that needs no quotes. */
  name(kind: string, hint: string): string {
    const stem = `${kind}-${hint.toLowerCase()}`.replace(/[^a-z\d]+/g, "-").replace(/-$/, "");
    let name = stem;
    for (let count = 2; this.#names.has(name); count++) name = `${stem}-${count}`;
    this.#names.add(name);
    return name;
  }

  toToml(title: string): string {
    const groups = [...this.#topLevel].filter(([, lines]) => lines.length > 0);
    const topLevel = groups.map(([heading, lines]) => [`# ${heading}`, ...lines].join("\n"));
    return `${[`# ${title}`, ...topLevel, ...this.#tables].join("\n\n")}\n`;
  }
}

export function unlessEmpty<T>(items: T[]): T[] | undefined {
  return items.length > 0 ? items : undefined;
}

function linesOf(values: TomlValues): string[] {
  return Object.entries(values).flatMap(([key, value]) =>
    value === undefined ? [] : `${keyOf(key)} = ${write(value)}`,
  );
}

function keyOf(key: string): string {
  return /^[\w-]+$/.test(key) ? key : JSON.stringify(key).replaceAll("\x7f", "\\u007f");
}

function write(value: Value): string {
  if (typeof value === "string") return quote(value);
  if (typeof value !== "object") return String(value);
  if (!Array.isArray(value)) return `{ ${linesOf(value).join(", ")} }`;
  const items = value.map(write);
  const line = `[${items.join(", ")}]`;
  return line.length <= LINE_WIDTH ? line : `[\n${items.map((item) => `  ${item},\n`).join("")}]`;
}

function quote(text: string): string {
  if (!/['\p{Cc}]/u.test(text)) return `'${text}'`;
  if (text.endsWith("\n") && !/'''|[^\P{Cc}\n\t]/u.test(text)) return `'''\n${text}'''`;
  return JSON.stringify(text).replace(/\p{Cc}/gu, (control) => `\\u00${control.charCodeAt(0).toString(16)}`);
}
