/** Response policy zones (draft-vixie-dnsop-dns-rpz), a line at a time, since one can have millions. */
import { type Network, parseNetwork } from "../../../wire/address.ts";
import { DROP, NODATA, NXDOMAIN, recordReply, typeOf } from "../replies.ts";
import { nameCoverage, networkCoverage, type Coverage, ruleOf } from "../targets.ts";
import type { Effect, RuleReply, ListRule } from "../types.ts";

/** The owner, which may be left out, then a TTL and a class in either order, the type and the data. */
const RECORD = /^(\S*)\s+(?:(?:\d[\dsmhdw]*|IN)\s+){0,2}(CNAME|A|AAAA|TXT|MX|SOA|NS)\s+(\S.*)$/i;
const BEFORE_COMMENT = /^(?:[^;"]|"[^"]*")*/;
const ACTIONS = new Map([
  [".", NXDOMAIN],
  ["*.", NODATA],
  ["rpz-drop.", DROP],
]);

/** Reads one file. Its names have no final dot, and the zone's name is empty until the file gives it. */
export class PolicyZone {
  #apex = "";
  #origin = "";
  #owner = "";
  /** Whether a record's parentheses are open, so that the next line is more of it. */
  continues = false;

  constructor(private readonly plain: Effect) {}

  /** `undefined` if the line is no part of a zone file. */
  parse(written: string): ListRule[] | undefined {
    const line = (BEFORE_COMMENT.exec(written)?.[0] ?? "").trimEnd();
    if (this.continues) {
      this.continues = !line.includes(")") && !RECORD.test(line);
      if (!RECORD.test(line)) return [];
    }
    const directive = /^\$(TTL|ORIGIN|INCLUDE|GENERATE)\s+(\S+)/i.exec(line);
    if (directive !== null) return this.#direct(directive[1].toUpperCase(), directive[2]);
    const record = RECORD.exec(line) ?? RECORD.exec(line.trimStart());
    if (record === null) return undefined;
    const [, owner, writtenType, data] = record;
    const type = writtenType.toUpperCase();
    if (owner !== "") this.#owner = this.#inFull(owner);
    this.continues = /^[^"]*\([^)]*$/.test(data);
    if (type === "SOA") [this.#apex, this.#origin] = [this.#owner, this.#origin || this.#owner];
    if (type === "SOA" || type === "NS" || this.#owner === this.#apex) return [];
    return [this.#rule(this.#trigger(), type, data)];
  }

  #direct(directive: string, value: string): ListRule[] {
    if (directive === "ORIGIN") {
      this.#origin = this.#inFull(value);
      if (value.endsWith(".")) this.#apex ||= this.#origin;
    } else if (directive !== "TTL") throw new Error(`$${directive} is not followed in a list`);
    return [];
  }

  #inFull(written: string): string {
    const name = written.toLowerCase();
    if (name === "@") return this.#origin;
    if (name.endsWith(".")) return name.slice(0, -1);
    return this.#origin === "" ? name : `${name}.${this.#origin}`;
  }

  #trigger(): string {
    if (this.#apex === "") return this.#owner;
    if (!this.#owner.endsWith(`.${this.#apex}`)) throw new Error(`it is outside the zone ${this.#apex}`);
    return this.#owner.slice(0, -this.#apex.length - 1);
  }

  #rule(trigger: string, type: string, data: string): ListRule {
    const target = type === "CNAME" ? data.toLowerCase() : undefined;
    // An alias to the trigger itself is the older way to write passthru.
    const allows = this.plain.action === "allow" || target === "rpz-passthru." || target === `${trigger}.`;
    const action = allows ? { action: "allow" as const } : { reply: replyOf(type, target ?? data) };
    return ruleOf(coverageOf(trigger), { ...this.plain, closest: true, ...action });
  }
}

function replyOf(type: string, data: string): RuleReply {
  const action = type === "CNAME" ? ACTIONS.get(data) : undefined;
  if (action !== undefined) return action;
  if (type === "CNAME" && /^rpz-[^.]*\.?$|^\*/.test(data)) throw new Error(`the RPZ action ${data} is not supported`);
  return recordReply(typeOf(type), data);
}

function coverageOf(trigger: string): Coverage {
  const kind = /\.(rpz-[a-z-]+)$/.exec(trigger)?.[1];
  if (kind === "rpz-ip") return networkCoverage(networkOf(trigger));
  if (kind !== undefined) throw new Error(`the RPZ trigger ${kind} is not supported`);
  return trigger.startsWith("*.") ? nameCoverage(trigger.slice(2), "below") : nameCoverage(trigger, "name");
}

/** The prefix length, then the address backwards, with `zz` for IPv6's `::`. */
function networkOf(trigger: string): Network {
  const [bits, ...backwards] = trigger.split(".").slice(0, -1);
  const groups = backwards.toReversed();
  const ipv4 = groups.length === 4 && !groups.includes("zz");
  const network = parseNetwork(`${ipv4 ? groups.join(".") : groups.join(":").replace(/:?zz:?/, "::")}/${bits}`);
  if (network === undefined) throw new Error("it is an rpz-ip trigger with a broken address");
  return network;
}
