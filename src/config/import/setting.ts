/** Another program's configuration. It remembers what was read, so that the rest can be reported. */

export interface Note {
  kind: "left out" | "changed" | "to do";
  key: string;
  text: string;
}

export function isTable(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !(value instanceof Date);
}

export class Setting {
  #read = false;
  #children: Setting[] | undefined;

  constructor(
    private readonly value: unknown,
    readonly notes: Note[] = [],
    readonly key: string = "",
    readonly name: string = "",
  ) {}

  get given(): boolean {
    return this.value !== undefined && this.value !== null && this.value !== "";
  }

  get isTable(): boolean {
    return isTable(this.value);
  }

  /** The setting at a dotted path, in any letter case. Failing that, the first of its older paths that is given. */
  get(path: string, ...older: string[]): Setting {
    const found = path.split(".").reduce<Setting>((parent, name) => parent.#child(name), this);
    return found.given ? found : (older.map((old) => this.get(old)).find(({ given }) => given) ?? found);
  }

  entries(): Setting[] {
    if (!this.given) return [];
    if (!isTable(this.value)) throw this.error("expected keys with values");
    return (this.#children ??= Object.entries(this.value).map(([name, value]) => this.#below(name, value)));
  }

  /** A lone value counts as a list of one. */
  items(): Setting[] {
    if (!Array.isArray(this.value)) return this.given ? [this] : [];
    return (this.#children ??= this.value.map((item, at) => new Setting(item, this.notes, `${this.key}[${at + 1}]`)));
  }

  text(fallback: string = ""): string {
    this.#read = true;
    const { value } = this;
    if (!this.given) return fallback;
    if (typeof value === "string") return value;
    if (typeof value === "number" || typeof value === "boolean") return String(value);
    throw this.error("expected a single value");
  }

  word(fallback: string = ""): string {
    return this.text(fallback).trim().toLowerCase();
  }

  texts(): string[] {
    return this.items().map((item) => item.text());
  }

  /** Items that may also be joined by commas. */
  commaList(): string[] {
    return this.texts().flatMap(splitCommas);
  }

  flag(fallback: boolean = false): boolean {
    const word = this.word(String(fallback));
    if (!/^(true|yes|on|false|no|off)$/.test(word)) throw this.error("expected true or false");
    return /^(true|yes|on)$/.test(word);
  }

  integer(fallback: number = 0): number {
    const word = this.word(String(fallback));
    if (!/^-?\d{1,15}$/.test(word)) throw this.error("expected a whole number");
    return Number(word);
  }

  /** Looks the value up in `meanings`, and fails if it is not there. */
  choice<T>(meanings: Record<string, T>, fallback: string): T {
    const word = this.word(fallback);
    if (!Object.hasOwn(meanings, word)) throw this.error(`expected one of ${Object.keys(meanings).join(", ")}`);
    return meanings[word];
  }

  clamp(value: number, least: number, most: number): number {
    const clamped = Math.min(Math.max(value, least), most);
    if (clamped !== value) this.changed(`${value} is out of range, and became ${clamped}`);
    return clamped;
  }

  changed(text: string): void {
    this.notes.push({ kind: "changed", key: this.key, text });
  }

  toDo(text: string): void {
    this.notes.push({ kind: "to do", key: this.key, text });
  }

  /** Reports it as left out, with everything below it. */
  leaveOut(text: string): void {
    this.skip();
    if (this.given) this.notes.push({ kind: "left out", key: this.key, text });
  }

  /** Leaves it out without a note, because it had no effect in the other program. */
  skip(): void {
    this.#read = true;
  }

  error(cause: string): Error {
    return new Error(this.key === "" ? cause : `${this.key}: ${cause}`);
  }

  /** Names keys and never values, which may be secrets. */
  reportUnread(why: string = "has no equivalent"): void {
    if (this.#read) return;
    if (this.isTable) for (const entry of this.entries()) entry.reportUnread(why);
    else if (Array.isArray(this.value)) for (const item of this.items()) item.reportUnread(why);
    else this.leaveOut(why);
  }

  #child(name: string): Setting {
    const found = this.entries().find((entry) => entry.name.toLowerCase() === name.toLowerCase());
    return found ?? this.#below(name, undefined);
  }

  #below(name: string, value: unknown): Setting {
    return new Setting(value, this.notes, this.key === "" ? name : `${this.key}.${name}`, name);
  }
}

export function splitCommas(text: string): string[] {
  return text.split(",").flatMap((item) => item.trim() || []);
}
