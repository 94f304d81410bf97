/** Conditions, from text to a tree. The grammar is a part of Expr's, which KittenDNS uses. */
import { nearest } from "../../config/nearest.ts";

export type Scalar = string | number | boolean;

/** `at` is an offset into the condition. */
export type Syntax =
  { kind: "literal"; value: Scalar; at: number } | { kind: "name"; name: string; at: number } | Operation;

export interface Operation {
  kind: "operation";
  operator: Operator;
  operands: Syntax[];
  at: number;
}

const COMPARISONS = ["==", "!=", "<", ">", "<=", ">=", "in", "not in"] as const;
const SEARCHES = ["matches", "contains", "startsWith", "endsWith"] as const;
/** Loosest first. `not` and the sign bind tighter than all of them. */
const LEVELS = [["or"], ["and"], [...COMPARISONS, ...SEARCHES], ["+", "-"]] as const;

export type Operator = (typeof LEVELS)[number][number] | "not" | "len" | "list" | "?";

const MAX_CHARACTERS = 1_000_000;
/** These two bound the depth of the tree, and so of every walk over it. */
const MAX_OPERATORS = 500;
const MAX_NESTING = 50;

const TOKEN = /'(?:\\[^]|[^'\\])*'|"(?:\\[^]|[^"\\])*"|\d+(?:\.\d+)?|not\s+in\b|\w+|[=!<>]=|&&|\|\||\.\.|\S/g;
const SPELLINGS = new Map(Object.entries({ "&&": "and", "||": "or", "!": "not" }));
const LEFT_OUT: [RegExp, string][] = [
  [/^['"]$/, "this quote is never closed"],
  [/^=$/, "compare with '=='"],
  [/^[*/%]$/, "arithmetic other than + and - is not supported"],
  [/^\.\.$/, "ranges are not supported; compare with >= and <="],
  [/^\.$/, "a name or an address needs quotes around it"],
  [/^\[$/, "indexes and slices are not supported; use startsWith, endsWith or matches"],
  [/^[{#]$/, "maps and predicates are not supported; use a [list]"],
];

export class ConditionError extends Error {
  constructor(at: number, cause: string) {
    super(located(at, cause));
  }
}

export function located(at: number, cause: string): string {
  return `character ${at + 1}: ${cause}`;
}

export function hint(word: string, known: readonly string[]): string {
  const near = nearest(word, known);
  return near === undefined ? `expected one of ${known.join(", ")}` : `did you mean '${near}'?`;
}

export function parseCondition(text: string): Syntax {
  if (text.length > MAX_CHARACTERS) throw new ConditionError(MAX_CHARACTERS, "the condition is too long; use a list");
  return new Parser(text).whole();
}

class Parser {
  readonly #tokens: RegExpStringIterator<RegExpExecArray>;
  /** Empty at the end. */
  #token = "";
  #at = 0;
  #operators = 0;
  #nesting = 0;

  constructor(private readonly text: string) {
    this.#tokens = text.matchAll(TOKEN);
    this.#advance();
  }

  whole(): Syntax {
    const tree = this.#expression();
    this.#expect("", "an operator");
    return tree;
  }

  #expression(): Syntax {
    const test = this.#binary(0);
    const at = this.#at;
    if (!this.#take("?")) return test;
    const then = this.#nested(() => this.#expression());
    this.#expect(":");
    return this.#operation("?", [test, then, this.#nested(() => this.#expression())], at);
  }

  #binary(level: number): Syntax {
    if (level === LEVELS.length) return this.#nested(() => this.#operand());
    for (let left = this.#binary(level + 1); ;) {
      const at = this.#at;
      const operator = LEVELS[level].find((candidate) => this.#take(candidate));
      if (operator === undefined) return left;
      left = this.#operation(operator, [left, this.#binary(level + 1)], at);
    }
  }

  #operand(): Syntax {
    const [token, at] = [this.#token, this.#at];
    if (this.#take("not")) return this.#operation("not", [this.#binary(LEVELS.length)], at);
    if (this.#take("-"))
      return this.#operation("-", [{ kind: "literal", value: 0, at }, this.#binary(LEVELS.length)], at);
    if (this.#take("[")) return this.#operation("list", this.#items(), at);
    if (this.#take("(")) return this.#enclosed();
    if (!/^(\w|['"][^])/.test(token)) throw this.#unexpected("a value");
    this.#advance();
    const value = valueOf(token);
    if (value !== undefined) return { kind: "literal", value, at };
    if (!this.#take("(")) return { kind: "name", name: token, at };
    if (token !== "len") throw new ConditionError(at, `'${token}(…)' is not supported; the only function is len`);
    return this.#operation("len", [this.#enclosed()], at);
  }

  #enclosed(): Syntax {
    const inner = this.#expression();
    this.#expect(")");
    return inner;
  }

  #items(): Syntax[] {
    const items: Syntax[] = [];
    while (!this.#take("]")) {
      items.push(this.#expression());
      if (this.#token !== "]") this.#expect(",", "',' or ']'");
    }
    return items;
  }

  #operation(operator: Operator, operands: Syntax[], at: number): Syntax {
    if (++this.#operators > MAX_OPERATORS) throw new ConditionError(at, `over ${MAX_OPERATORS} operators; use 'in'`);
    return { kind: "operation", operator, operands, at };
  }

  #nested(parse: () => Syntax): Syntax {
    if (++this.#nesting > MAX_NESTING) throw new ConditionError(this.#at, `nested over ${MAX_NESTING} deep`);
    const tree = parse();
    this.#nesting--;
    return tree;
  }

  #advance(): void {
    const match = this.#tokens.next().value;
    const token = match?.[0].replace(/^not\s+/, "not ") ?? "";
    this.#token = SPELLINGS.get(token) ?? token;
    this.#at = match?.index ?? this.text.length;
  }

  #take(token: string): boolean {
    if (this.#token !== token) return false;
    this.#advance();
    return true;
  }

  #expect(token: string, expected: string = `'${token}'`): void {
    if (!this.#take(token)) throw this.#unexpected(expected);
  }

  #unexpected(expected: string): ConditionError {
    const token = this.#token;
    const found = `expected ${expected}, found ${token === "" ? "the end" : JSON.stringify(token)}`;
    const advice = /^[a-z]/i.test(token)
      ? hint(token, ["and", "or", "in", "not in", ...SEARCHES])
      : LEFT_OUT.find(([pattern]) => pattern.test(token))?.[1];
    return new ConditionError(this.#at, advice === undefined ? found : `${found}; ${advice}`);
  }
}

/** A backslash escapes a quote or a backslash. Before anything else it stays, for the sake of regular expressions. */
function valueOf(token: string): Scalar | undefined {
  if (/^['"]/.test(token)) return token.slice(1, -1).replaceAll(/\\(['"\\])/g, "$1");
  if (/^\d/.test(token)) return Number(token);
  return token === "true" || token === "false" ? token === "true" : undefined;
}
