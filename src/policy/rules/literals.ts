/** A literal that is compared with a variable is read as what the variable holds: a name, a network, a type… */
import { domainFrom } from "../../config/lines.ts";
import { messageOf } from "../../system/errors.ts";
import { type Network, parseNetwork } from "../../wire/address.ts";
import type { Name } from "../../wire/name.ts";
import { RecordType, typeFromText } from "../../wire/types.ts";
import { type Condition, operation, type Search, type Variable } from "./condition.ts";
import { ConditionError, hint, located, type Syntax } from "./syntax.ts";

export type Literal = Extract<Syntax, { kind: "literal" }>;

export interface Scope {
  groups: string[];
  warn: (cause: string) => void;
}

const PROTOCOLS = ["udp", "tcp", "tls", "https", "quic"];
const TYPE_NAMES = Object.keys(RecordType).filter((key) => /^\D/.test(key));
const OCTETS = Array.from({ length: 256 }, (_, octet) => String(octet));

export function membership(variable: Variable, literals: Literal[], scope: Scope): Condition {
  if (variable === "host") return { kind: "hostIn", names: literals.map(nameOf) };
  if (variable === "remoteip") return { kind: "clientIn", networks: literals.map(networkOf) };
  if (variable === "type") return { kind: "typeIn", types: literals.map(typeOf) };
  const operands = literals.map(({ value, at }): Condition => {
    const [word, known] =
      variable === "group" ? [String(value), scope.groups] : [String(value).toLowerCase(), PROTOCOLS];
    if (!known.includes(word)) throw new ConditionError(at, `there is no ${variable} '${word}'; ${hint(word, known)}`);
    return { kind: "literal", value: word };
  });
  const subject: Condition = { kind: "variable", name: variable };
  if (operands.length === 1) return operation("==", subject, operands[0]);
  return operation("in", subject, { kind: "operation", operator: "list", operands });
}

/** The quick form of a search for a literal, if it has one. */
export function search(variable: string, kind: Search, { value, at }: Literal, scope: Scope): Condition | undefined {
  const text = String(value).toLowerCase();
  if (variable === "remoteip") {
    if (text.includes("/")) throw new ConditionError(at, `to test for a network, write remoteip in '${text}'`);
    return kind === "startsWith" ? dottedPrefix(text) : undefined;
  }
  if (variable !== "host") return undefined;
  if (/[^!-~]/.test(text)) throw new ConditionError(at, "host is ASCII with no spaces; write the xn-- form of a name");
  if (text.includes("*")) scope.warn(located(at, `'*' is no wildcard in ${kind}; leave it out, or use matches`));
  return { kind: "hostHas", search: kind, text: kind === "endsWith" && !text.endsWith(".") ? `${text}.` : text };
}

export function checkHostPattern({ value, at }: Literal, scope: Scope): void {
  if (!/\(\?/.test(String(value)) && /[A-Z]/.test(String(value).replaceAll(/\\.|\[.*?\]/g, ""))) {
    scope.warn(located(at, "host is in lower case, so this pattern's capitals never match"));
  }
  if (/(?<!\\)[a-z\d]\)*\$$/i.test(String(value))) {
    scope.warn(located(at, "host ends with a dot, which this pattern leaves out; put \\. before the $"));
  }
}

/** The IPv4 networks whose addresses start with a text such as `192.168.` or `10.1`. */
function dottedPrefix(text: string): Condition | undefined {
  if (!/^(\d+\.){1,3}\d*$/.test(text)) return undefined;
  const whole = text.split(".");
  const partial = whole.pop() ?? "";
  const prefixes =
    partial === "" ? [whole] : OCTETS.filter((octet) => octet.startsWith(partial)).map((octet) => [...whole, octet]);
  const networks = prefixes.flatMap(
    (octets) => parseNetwork(`${[...octets, 0, 0, 0].slice(0, 4).join(".")}/${8 * octets.length}`) ?? [],
  );
  return { kind: "clientIn", networks };
}

function nameOf({ value, at }: Literal): Name {
  if (typeof value !== "string") throw new ConditionError(at, "expected a name in quotes");
  if (/^\*?\../.test(value)) {
    throw new ConditionError(at, `to match subdomains, write host endsWith '${value.replace(/^\*/, "")}'`);
  }
  try {
    return domainFrom(value.toLowerCase());
  } catch (error) {
    throw new ConditionError(at, messageOf(error));
  }
}

function networkOf({ value, at }: Literal): Network {
  const network = parseNetwork(String(value).trim());
  if (network !== undefined) return network;
  throw new ConditionError(at, `expected an address or a network, such as '192.0.2.0/24', not '${value}'`);
}

function typeOf({ value, at }: Literal): number {
  const type = typeFromText(typeof value === "number" ? `TYPE${value}` : String(value));
  if (type !== undefined) return type;
  throw new ConditionError(at, `there is no type '${value}'; ${hint(String(value), TYPE_NAMES)}`);
}
