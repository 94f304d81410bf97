/** One line of a list, in any of the syntaxes, as rules. */
import { isIP } from "node:net";
import { MAX_LABEL_BYTES } from "../../wire/name.ts";
import { adblockRule } from "./formats/adblock.ts";
import { networksIn } from "./formats/addresses.ts";
import { piholeRule } from "./formats/pihole.ts";
import { PolicyZone } from "./formats/rpz.ts";
import { serverRules } from "./formats/servers.ts";
import { isFragment, nameTarget, networkCoverage, patternCoverage, ruleOf, NULL_ADDRESS } from "./targets.ts";
import type { Effect, ListSpec, ListRule } from "./types.ts";

export const MAX_LINE_LENGTH = 8192;

const COMMENT = /^(?:$|[#!;]|\/\/(?:\s|$)|\[adblock)/i;
const ADBLOCK_LINE = /^(?:!|\|\||\[adblock)/i;
/** The modifiers whose values may have spaces. */
const SPACED_MODIFIER = /[$,](?:client|dnsrewrite)=/i;
const COSMETIC = /#@?[?$%]*#|\$@?\$/;
/** In lower case, and no address, since it ends in a letter. */
const SHORT_NAME = /^[a-z0-9_][a-z0-9_.-]*[a-z]$/;
const PREAMBLE = /^(?:localhost[46]?(?:\.localdomain[46]?)?|local|broadcasthost|ip6-[a-z]+|0\.0\.0\.0)\.?$/i;

export class LineParser {
  readonly #exact: Effect;
  readonly #subdomains: Effect;
  #zone: PolicyZone;
  #inAdblockFile = false;

  constructor(
    readonly spec: ListSpec,
    readonly schedules: string[],
  ) {
    const { name: list, action } = spec;
    const conditions = { schedule: undefined, types: [], exceptTypes: [], exceptDomains: [] };
    this.#exact = { list, action, important: false, cancels: false, subdomains: false, ...conditions };
    if (action === "allow") this.#exact.inAllowList = true;
    this.#subdomains = { ...this.#exact, subdomains: true };
    this.#zone = new PolicyZone(this.#exact);
  }

  /** A comment gives no rules. Throws, with the reason, if the line cannot be honoured. */
  parse(written: string, lineNumber: number): ListRule[] {
    const line = written.trim();
    if (lineNumber === 1) [this.#zone, this.#inAdblockFile] = [new PolicyZone(this.#exact), false];
    this.#inAdblockFile ||= ADBLOCK_LINE.test(line);
    if (COMMENT.test(line)) return [];
    if (written.length > MAX_LINE_LENGTH) throw new Error(`it is over ${MAX_LINE_LENGTH} characters`);
    const common = this.#zone.continues ? undefined : this.#common(line);
    if (common !== undefined) return [common];
    const [first] = line.split(/\s/, 1);
    const inZone = this.#zone.continues || (first !== line && !isHostsAddress(first));
    const records = inZone ? this.#zone.parse(written) : undefined;
    if (records !== undefined) return records;

    const text = line.replace(/\s[#;].*/, "").trimEnd();
    const scheduled = text.includes("@") ? /^([^@]+|@@[^@]+)@\s*([^@/$#]+)$/.exec(text) : null;
    if (scheduled === null) return this.#rules(text);
    const [, rule, schedule] = scheduled;
    if (!this.schedules.includes(schedule)) throw new Error(`there is no schedule ${JSON.stringify(schedule)}`);
    return this.#rules(rule.trimEnd()).map(({ target, effect }) => ({ target, effect: { ...effect, schedule } }));
  }

  /** A short cut for the forms that fill large lists: `name`, `||name^` and `0.0.0.0 name`. */
  #common(line: string): ListRule | undefined {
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

  #rules(text: string): ListRule[] {
    const plain = this.#exact;
    const fields = text.split(/\s+/);
    const networks = networksIn(text);
    if (networks !== undefined) return networks.map((network) => ruleOf(networkCoverage(network), plain));
    if (fields.length > 1 && isHostsAddress(fields[0])) return this.#hosts(text);
    const served = serverRules(text, plain);
    if (served !== undefined) return served;
    if (COSMETIC.test(text)) throw new Error("it is a cosmetic rule, which only a browser can apply");
    const regex = piholeRule(text, plain);
    if (regex !== undefined) return [regex];
    if (fields.length > 1 && !SPACED_MODIFIER.test(fields[0]))
      throw new Error("it has several words, but is not a hosts line");
    const fragment = this.#inAdblockFile ? isFragment(text) : /^\.[\w-]+\.$/.test(text);
    if (fragment || /^(?:[|/]|@@|:\/\/)|[|^]$|\$/.test(text)) return [adblockRule(text, plain, this.spec.exact)];
    const { target, subdomains } = patternCoverage(text, this.spec.exact);
    return [{ target, effect: this.#plain(subdomains) }];
  }

  #hosts(text: string): ListRule[] {
    const [address, ...all] = text.split("#")[0].split(/\s+/);
    const names = all.filter((name) => !PREAMBLE.test(name));
    if (names.length === 0) throw new Error("it is a hosts file's entry for the machine itself");
    if (!NULL_ADDRESS.test(address))
      throw new Error(`it points to ${address}: use a hosts file or a cloaking rule for that`);
    return names.map((name) => ({ target: nameTarget(name), effect: this.#exact }));
  }
}

function isHostsAddress(text: string): boolean {
  return NULL_ADDRESS.test(text) || isIP(text) !== 0;
}
