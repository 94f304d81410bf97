/** Checks the names and types in a condition, so that none can fail on a query. */
import { messageOf } from "../../system/errors.ts";
import { Regex } from "../regex.ts";
import { type Condition, operation, VARIABLES } from "./condition.ts";
import { type Literal, membership, type Scope, search, checkHostPattern } from "./literals.ts";
import { ConditionError, hint, type Operation, parseCondition, type Syntax } from "./syntax.ts";

/** As messages name them. */
type Type = "text" | "a number" | "true or false" | "a list";
type Typed = [Condition, Type];

const TRUTH = "true or false";
const MAX_REGEX_SIZE = 2000;

export function checkCondition(text: string, scope: Scope): Condition {
  return expect(parseCondition(text), TRUTH, scope);
}

function expect(tree: Syntax, expected: Type, scope: Scope, advice: string = ""): Condition {
  const [condition, type] = check(tree, scope);
  if (type !== expected) throw new ConditionError(tree.at, `expected ${expected}, found ${type}${advice}`);
  return condition;
}

function check(tree: Syntax, scope: Scope): Typed {
  if (tree.kind === "operation") return checkOperation(tree, scope);
  if (tree.kind === "literal") {
    const { value } = tree;
    const type = typeof value === "string" ? "text" : typeof value === "number" ? "a number" : TRUTH;
    return [{ kind: "literal", value }, type];
  }
  const name = VARIABLES.find((variable) => variable === tree.name);
  if (name !== undefined) return [{ kind: "variable", name }, "text"];
  throw new ConditionError(
    tree.at,
    `'${tree.name}' is not a variable, nor text in quotes; ${hint(tree.name, VARIABLES)}`,
  );
}

function checkOperation(tree: Operation, scope: Scope): Typed {
  const { operator, operands } = tree;
  const [left, right] = operands;
  const all = (type: Type): Condition[] => operands.map((operand) => expect(operand, type, scope));
  switch (operator) {
    case "and":
    case "or":
      return [operation(operator, ...all(TRUTH)), TRUTH];
    case "not":
      return [operation("not", expect(left, TRUTH, scope, "; to negate a comparison, write not (…)")), TRUTH];
    case "!=":
    case "not in":
      return [operation("not", check({ ...tree, operator: operator === "!=" ? "==" : "in" }, scope)[0]), TRUTH];
    case "==":
      return [checkEquality(left, right, scope), TRUTH];
    case "in":
      return [checkMembership(left, right, scope), TRUTH];
    case "matches":
      return [checkPattern(left, right, scope), TRUTH];
    case "contains":
    case "startsWith":
    case "endsWith": {
      const general = operation(operator, ...all("text"));
      const literal = left.kind === "name" && right.kind === "literal";
      return [(literal && search(left.name, operator, right, scope)) || general, TRUTH];
    }
    case "-":
      return [operation("-", ...all("a number")), "a number"];
    case "len": {
      const [subject, type] = check(left, scope);
      if (type === "text" || type === "a list") return [operation("len", subject), "a number"];
      throw new ConditionError(left.at, `len takes text or a list, not ${type}`);
    }
    case "list":
      return [{ kind: "operation", operator, operands: operands.map((item) => scalar(item, scope)[0]) }, "a list"];
    case "?": {
      const test = expect(left, TRUTH, scope);
      const [then, type] = scalar(right, scope);
      return [operation("?", test, then, expect(operands[2], type, scope)), type];
    }
    default: {
      const [first, type] = scalar(left, scope);
      if (type === TRUTH) throw new ConditionError(tree.at, `'${operator}' takes text or numbers`);
      return [operation(operator, first, expect(right, type, scope)), operator === "+" ? type : TRUTH];
    }
  }
}

function scalar(tree: Syntax, scope: Scope): Typed {
  const typed = check(tree, scope);
  if (typed[1] === "a list") throw new ConditionError(tree.at, "a list can only follow 'in' or 'not in'");
  return typed;
}

function checkEquality(left: Syntax, right: Syntax, scope: Scope): Condition {
  if (left.kind === "literal" && right.kind === "name") return checkEquality(right, left, scope);
  const [first, type] = scalar(left, scope);
  if (first.kind === "variable" && right.kind === "literal") return membership(first.name, [right], scope);
  return operation("==", first, expect(right, type, scope));
}

function checkMembership(left: Syntax, right: Syntax, scope: Scope): Condition {
  const [subject, type] = scalar(left, scope);
  const variable = subject.kind === "variable" ? subject.name : undefined;
  if (variable === "remoteip" && right.kind === "literal") return membership(variable, [right], scope);
  if (right.kind !== "operation" || right.operator !== "list") {
    throw new ConditionError(right.at, "expected a list in [brackets]; to search text, use contains or endsWith");
  }
  const literals = right.operands.filter((item): item is Literal => item.kind === "literal");
  const others = right.operands.filter((item) => variable === undefined || item.kind !== "literal");
  const operands = others.map((item) => expect(item, type, scope));
  const general = operation("in", subject, { kind: "operation", operator: "list", operands });
  if (variable === undefined) return general;
  const known = membership(variable, literals, scope);
  return others.length === 0 ? known : operation("or", known, general);
}

function checkPattern(left: Syntax, right: Syntax, scope: Scope): Condition {
  const subject = expect(left, "text", scope);
  if (right.kind !== "literal" || typeof right.value !== "string") {
    throw new ConditionError(right.at, "expected a regular expression in quotes");
  }
  try {
    if (new Regex(right.value).size > MAX_REGEX_SIZE) throw new Error("the pattern is too large; split it");
  } catch (error) {
    throw new ConditionError(right.at, messageOf(error));
  }
  if (left.kind === "name" && left.name === "host") checkHostPattern(right, scope);
  return { kind: "matches", subject, pattern: right.value };
}
