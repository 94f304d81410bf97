/** Turns a checked condition into closures. */
import type { Query } from "../../query/query.ts";
import { formatAddress, type Network } from "../../wire/address.ts";
import { HEADER_BYTES } from "../../wire/header.ts";
import { NameMap } from "../../wire/name-map.ts";
import type { Name } from "../../wire/name.ts";
import { typeToText } from "../../wire/types.ts";
import { NetworkMap, NetworkSet } from "../../clients/networks.ts";
import { Regex } from "../regex.ts";
import type { Condition, PlainOperator, Search, Variable } from "./condition.ts";
import { HostText, Needle } from "./host-text.ts";
import type { Scalar } from "./syntax.ts";

type Value = Scalar | Value[];
/** What a condition can see of a query. */
export type Subject = Pick<Query, "packet" | "labels" | "type" | "class" | "client" | "group" | "protocol">;
export type Evaluate = (query: Subject) => Value;

/** Past this many names or networks, an index beats trying each. */
const MAX_SCANNED = 8;

/** Compiles conditions that share what they work out about a query. Call `reset` before each new one. */
export class Evaluator {
  readonly #host = new HostText();
  #hostRead = false;

  constructor(private readonly groups: string[]) {}

  reset(): void {
    this.#hostRead = false;
  }

  host(query: Subject): HostText {
    if (!this.#hostRead) this.#host.read(query.packet.bytes, HEADER_BYTES);
    this.#hostRead = true;
    return this.#host;
  }

  compile(condition: Condition): Evaluate {
    switch (condition.kind) {
      case "literal": {
        const { value } = condition;
        return () => value;
      }
      case "variable":
        return this.#variable(condition.name);
      case "hostIn":
        return this.#hostIn(condition.names);
      case "hostHas":
        return this.#hostHas(condition.search, new Needle(condition.text));
      case "clientIn":
        return clientIn(condition.networks);
      case "typeIn": {
        const { types } = condition;
        return (query) => types.includes(query.type);
      }
      case "matches":
        return this.#matches(condition.subject, new Regex(condition.pattern));
      case "operation":
        return this.#operation(condition.operator, condition.operands);
    }
  }

  #variable(name: Variable): Evaluate {
    const readers: Record<Variable, Evaluate> = {
      host: (query) => this.host(query).toString(),
      remoteip: (query) => formatAddress(query.client),
      type: (query) => typeToText(query.type),
      group: (query) => this.groups[query.group],
      protocol: (query) => query.protocol,
    };
    return readers[name];
  }

  #hostIn(names: Name[]): Evaluate {
    if (names.length <= MAX_SCANNED) {
      const needles = names.map((name) => new Needle(new HostText().read(name).toString()));
      return (query) => this.host(query).isOneOf(needles);
    }
    const known = new NameMap(names.map((name) => [name, true] as const));
    return (query) => known.get(query.labels) !== undefined;
  }

  #hostHas(search: Search, needle: Needle): Evaluate {
    if (search === "startsWith") return (query) => this.host(query).startsWith(needle);
    if (search === "endsWith") return (query) => this.host(query).endsWith(needle);
    return (query) => this.host(query).contains(needle);
  }

  #matches(subject: Condition, regex: Regex): Evaluate {
    if (isHost(subject)) {
      const required = regex.required.map((set) => set.map((text) => new Needle(text)));
      return (query) => this.host(query).containsOneOfEach(required) && regex.matches(this.host(query).toString());
    }
    const text = this.compile(subject);
    return (query) => regex.matches(String(text(query)));
  }

  #operation(operator: PlainOperator, operands: Condition[]): Evaluate {
    if (operator === "len" && isHost(operands[0])) return (query) => this.host(query).length;
    if (operator === "list" && operands.every((item) => item.kind === "literal")) {
      const values = operands.map(({ value }) => value);
      return () => values;
    }
    return operationOn(
      operator,
      operands.map((operand) => this.compile(operand)),
    );
  }
}

function operationOn(operator: PlainOperator, operands: Evaluate[]): Evaluate {
  const [a, b, c] = operands;
  const operations: Record<PlainOperator, Evaluate> = {
    and: (query) => a(query) && b(query),
    or: (query) => a(query) || b(query),
    not: (query) => !a(query),
    "?": (query) => (a(query) ? b(query) : c(query)),
    "==": (query) => a(query) === b(query),
    "<": (query) => a(query) < b(query),
    ">": (query) => a(query) > b(query),
    "<=": (query) => a(query) <= b(query),
    ">=": (query) => a(query) >= b(query),
    "+": (query) => add(a(query), b(query)),
    "-": (query) => Number(a(query)) - Number(b(query)),
    in: (query) => has(b(query), a(query)),
    contains: (query) => String(a(query)).includes(String(b(query))),
    startsWith: (query) => String(a(query)).startsWith(String(b(query))),
    endsWith: (query) => String(a(query)).endsWith(String(b(query))),
    len: (query) => lengthOf(a(query)),
    list: (query) => operands.map((item) => item(query)),
  };
  return operations[operator];
}

function add(a: Value, b: Value): Value {
  return typeof a === "number" ? a + Number(b) : String(a) + String(b);
}

function has(list: Value, item: Value): boolean {
  return Array.isArray(list) && list.includes(item);
}

function lengthOf(value: Value): number {
  return Array.isArray(value) ? value.length : String(value).length;
}

function isHost(condition: Condition): boolean {
  return condition.kind === "variable" && condition.name === "host";
}

function clientIn(networks: Network[]): Evaluate {
  if (networks.length <= MAX_SCANNED) {
    const set = new NetworkSet(networks);
    return (query) => set.has(query.client);
  }
  const map = new NetworkMap(
    networks.map((network) => ({ network, value: 1 })),
    0,
  );
  return (query) => map.get(query.client) === 1;
}
