/** A checked condition, as plain data. */
import type { Network } from "../../wire/address.ts";
import type { Name } from "../../wire/name.ts";
import type { Operator, Scalar } from "./syntax.ts";

export const VARIABLES = ["host", "remoteip", "type", "group", "protocol"] as const;

export type Variable = (typeof VARIABLES)[number];
export type Search = "contains" | "startsWith" | "endsWith";
/** The operators that are left once negations and patterns have forms of their own. */
export type PlainOperator = Exclude<Operator, "!=" | "not in" | "matches">;

export type Condition =
  | { kind: "literal"; value: Scalar }
  | { kind: "variable"; name: Variable }
  | { kind: "operation"; operator: PlainOperator; operands: Condition[] }
  | { kind: "matches"; subject: Condition; pattern: string }
  // A variable against literals. These run without making a string.
  | { kind: "hostIn"; names: Name[] }
  | { kind: "hostHas"; search: Search; text: string }
  | { kind: "clientIn"; networks: Network[] }
  | { kind: "typeIn"; types: number[] };

export function operation(operator: PlainOperator, ...operands: Condition[]): Condition {
  return { kind: "operation", operator, operands };
}
