/** Pi-hole's regexes, which have no slashes around them, and have options after semicolons. */
import { addressReply, DROP, NODATA, NXDOMAIN, REFUSED, typeOf } from "../replies.ts";
import { regexCoverage, ruleOf } from "../targets.ts";
import type { Effect, ListRule } from "../types.ts";

const REPLIES = new Map(Object.entries({ nodata: NODATA, nxdomain: NXDOMAIN, refused: REFUSED, none: DROP }));
const OPTION = /;(?:querytype=|reply=|invert)/i;
/** An anchor, an escape or a leading `.*`. Brackets alone are not enough: globs and prose have those too. */
const REGEX_MARK = /^\(*\^|\$\)*$|\\[.dw]|^\.[*+]/;
const ADBLOCK_MARK = /^(?:\||@@)|[/=&]|\$[^|)]|[|^]$/;

/** `undefined` if the text is no such regex. */
export function piholeRule(written: string, plain: Effect): ListRule | undefined {
  const text = written.replaceAll(/\(\?#[^)]*\)/g, "");
  const [source, ...options] = text.split(";");
  if (/\s/.test(text) || ADBLOCK_MARK.test(source)) return undefined;
  if (!(options.length > 0 ? OPTION.test(text) : REGEX_MARK.test(source))) return undefined;
  const effect = { ...plain };
  for (const option of options) apply(effect, option.toLowerCase());
  if (/^[$^.*+()]*$/.test(source) && effect.types.length + effect.exceptTypes.length === 0) {
    throw new Error("it would match every name");
  }
  return ruleOf(regexCoverage(source), effect);
}

function apply(effect: Effect, option: string): void {
  const [name, value = ""] = option.split("=");
  const reply = name === "reply" ? (REPLIES.get(value) ?? addressReply(value)) : undefined;
  if (name === "querytype") {
    effect[value.startsWith("!") ? "exceptTypes" : "types"] = value.replace(/^!/, "").split(",").toSorted().map(typeOf);
  } else if (reply === undefined) throw new Error(`the option ${JSON.stringify(`;${option}`)} is not supported`);
  else if (effect.action === "block") effect.reply = reply;
}
