/** One line of a list, in any of the syntaxes, as rules. */
import { isIP } from "node:net";
import { MAX_LABEL_BYTES } from "../../wire/name.ts";
import { RecordType } from "../../wire/types.ts";
import { plainDomain } from "../patterns.ts";
import { adblockReach, nameTarget, patternReach, regexReach } from "./targets.ts";
import type { Effect, ListSpec, Rule } from "./types.ts";

export const MAX_LINE_LENGTH = 8192;

const COMMENT = /^(?:$|[#!]|\[adblock)/i;
const COSMETIC = /#@?[?$%]*#|\$@?\$/;
/** In lower case, and no address, since it ends in a letter. */
const SHORT_NAME = /^[a-z0-9_-][a-z0-9_.-]*[a-z]$/;
/** The addresses by which hosts files and dnsmasq say "nowhere". */
const SINK = /^(?:0|0\.0\.0\.0|127\.\d+\.\d+\.\d+|[0:]*:[0:]*:0*1?)$/;
const PREAMBLE = /^(?:localhost[46]?(?:\.localdomain[46]?)?|local|broadcasthost|ip6-[a-z]+|0\.0\.0\.0)\.?$/i;

export class LineParser {
  readonly #exact: Effect;
  readonly #subdomains: Effect;

  constructor(
    readonly spec: ListSpec,
    readonly schedules: string[],
  ) {
    const { name: list, action } = spec;
    const conditions = { schedule: undefined, types: [], exceptTypes: [], exceptDomains: [] };
    this.#exact = { list, action, important: false, cancels: false, subdomains: false, ...conditions };
    this.#subdomains = { ...this.#exact, subdomains: true };
  }

  /** A comment gives no rules. Throws, with the reason, if the line cannot be honoured. */
  parse(written: string): Rule[] {
    const line = written.trim();
    if (COMMENT.test(line)) return [];
    if (written.length > MAX_LINE_LENGTH) throw new Error(`it is over ${MAX_LINE_LENGTH} characters`);
    const common = this.#common(line);
    if (common !== undefined) return [common];

    const text = line.replace(/\s#.*/, "").trimEnd();
    const scheduled = text.includes("@") ? /^([^@]+|@@[^@]+)@\s*([^@/$#]+)$/.exec(text) : null;
    if (scheduled === null) return this.#rules(text);
    const [, rule, schedule] = scheduled;
    if (!this.schedules.includes(schedule)) throw new Error(`there is no schedule ${JSON.stringify(schedule)}`);
    return this.#rules(rule.trimEnd()).map(({ target, effect }) => ({ target, effect: { ...effect, schedule } }));
  }

  /** A short cut for the forms that fill large lists: `name`, `||name^` and `0.0.0.0 name`. */
  #common(line: string): Rule | undefined {
    const adblock = line.startsWith("||") && line.endsWith("^");
    const hosts = line.startsWith("0.0.0.0 ") || line.startsWith("127.0.0.1 ");
    const text = adblock ? line.slice(2, -1) : hosts ? line.slice(line.indexOf(" ") + 1) : line;
    if (text.length > MAX_LABEL_BYTES || !SHORT_NAME.test(text) || text.includes("..")) return undefined;
    if (hosts && PREAMBLE.test(text)) return undefined;
    return { target: { kind: "name", text }, effect: this.#plain(adblock || !(hosts || this.spec.exact)) };
  }

  #plain(subdomains: boolean): Effect {
    return subdomains ? this.#subdomains : this.#exact;
  }

  #rules(text: string): Rule[] {
    const fields = text.split(/\s+/);
    if (fields.length > 1 && (SINK.test(fields[0]) || isIP(fields[0]) !== 0)) return this.#hosts(text);
    if (/^(?:address|server|local)=/.test(text)) return this.#dnsmasq(text);
    if (COSMETIC.test(text)) throw new Error("it is a cosmetic rule, which only a browser can apply");
    if (fields.length > 1) throw new Error("it has several words, but is not a hosts line");
    if (/^(?:[|/]|@@|:\/\/)|[|^]$|\$/.test(text)) return [this.#adblock(text)];
    const { target, subdomains } = patternReach(text, this.spec.exact);
    return [{ target, effect: this.#plain(subdomains) }];
  }

  #hosts(text: string): Rule[] {
    const [address, ...all] = text.split("#")[0].split(/\s+/);
    const names = all.filter((name) => !PREAMBLE.test(name));
    if (names.length === 0) throw new Error("it is a hosts file's entry for the machine itself");
    if (!SINK.test(address)) throw new Error(`it points to ${address}: use a hosts file or a cloaking rule for that`);
    return names.map((name) => ({ target: nameTarget(name), effect: this.#exact }));
  }

  #dnsmasq(text: string): Rule[] {
    const [, option, domains, to] = /^(\w+)=\/(.+)\/([^/]*)$/.exec(text) ?? [];
    if (domains === undefined) throw new Error("it is a dnsmasq line that names no domain");
    if (to !== "" && !(option === "address" && (to === "#" || SINK.test(to)))) {
      throw new Error("it redirects or forwards: use a cloaking or forwarding rule for that");
    }
    return domains
      .split("/")
      .map((name) => ({ target: nameTarget(name.replace(/^\./, "")), effect: this.#subdomains }));
  }

  #adblock(text: string): Rule {
    const allows = text.startsWith("@@");
    const rule = allows ? text.slice(2) : text;
    const regex = /^\/(.+)\/(?:\$([^/]+))?$/.exec(rule);
    const [, pattern = "", modifiers] = regex ?? /^([^$]*)(?:\$(.*))?$/.exec(rule) ?? [];
    const effect = { ...this.#exact, action: allows ? "allow" : this.spec.action };
    for (const modifier of modifiers?.toLowerCase().split(",") ?? []) modify(effect, modifier);
    const narrowed = effect.types.length + effect.exceptTypes.length + effect.exceptDomains.length > 0;
    const { target, subdomains } = regex ? regexReach(pattern) : adblockReach(pattern, this.spec.exact, narrowed);
    if (narrowed && target.kind === "network") throw new Error("$dnstype and $denyallow do not apply to addresses");
    return { target, effect: { ...effect, subdomains } };
  }
}

function modify(effect: Effect, modifier: string): void {
  const values = modifier
    .slice(modifier.indexOf("=") + 1)
    .split("|")
    .toSorted();
  if (modifier === "important") effect.important = true;
  else if (modifier === "badfilter") effect.cancels = true;
  else if (modifier.startsWith("denyallow=")) effect.exceptDomains = values.map(plainDomain);
  else if (modifier.startsWith("dnstype=")) {
    effect.types = values.filter((value) => !value.startsWith("~")).map(typeOf);
    effect.exceptTypes = values.filter((value) => value.startsWith("~")).map((value) => typeOf(value.slice(1)));
  } else throw new Error(`the modifier ${JSON.stringify(`$${modifier.split("=")[0]}`)} is not supported`);
}

function typeOf(text: string): number {
  const type = Object.entries(RecordType).find(([name]) => name === text.toUpperCase())?.[1];
  if (typeof type !== "number") throw new Error(`${JSON.stringify(text)} is not a record type`);
  return type;
}
