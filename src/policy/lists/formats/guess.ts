/** Names the format of a list that cannot be used. */

const ARCHIVES: [string, string][] = [
  ["504b0304", "zip"],
  ["fd377a58", "xz"],
  ["28b52ffd", "zstd"],
  ["377abcaf", "7z"],
];

/** The first that fits a line names it. */
const FORMATS: [RegExp, string][] = [
  [/^(?:payload:|-\s)/, "a Clash rule set in YAML"],
  [/^(?:DOMAIN|HOST|IP-CIDR)[\w-]*,/i, "a Surge, Clash or Quantumult rule set"],
  [/^[{}[\]]|^"[^"]*"\s*:|^"[^"]*",?$/, "JSON"],
  [/^</, "XML or HTML"],
  [/^(?:https?|ftp):\/\//i, "a list of URLs"],
  [/^\/ip |^add \w+=/, "a MikroTik script"],
  [/^(?:server|address|ipset|nftset)=|^nameserver \/|^forward-/, "forwarding or redirecting rules"],
  [/^[\da-f.:]+[.:][\da-f]*\s+\S/i, "a hosts file that gives names addresses"],
  [/\.rpz-|\srpz-/, "an RPZ zone with only unsupported triggers or actions"],
  [/#[@?$%]*#|^\|\||^@@|\$[a-z~]/, "a filter list for browsers"],
  [/^[A-Za-z\d+/]{60,}=*$/, "Base64"],
  [/,.*,|^[^\s,]+,\S/, "CSV"],
];

/** Throws if a file that starts with these bytes is no list. */
export function refuseOtherFiles(start: Uint8Array): void {
  const magic = start.subarray(0, 4).toHex();
  const text = new TextDecoder().decode(start);
  const archive = /^BZh\d1AY/.test(text) ? "bzip2" : ARCHIVES.find(([mark]) => mark === magic)?.[1];
  if (archive !== undefined) throw new Error(`it is compressed with ${archive}: unpack it, or use gzip`);
  if (text.startsWith("ustar", 257)) throw new Error("it is a tar archive: unpack it");
  if (text.includes("\0")) throw new Error("it is UTF-16 or binary: save it as UTF-8 text");
  if (/^\s*<(?:!doctype|html)/i.test(text)) throw new Error("it is a web page: download the raw list instead");
}

/** For a list that gave no rule: what most of its skipped lines look like, as a clause to append. */
export function formatHint(skips: { text: string }[]): string {
  if (skips.length === 0) return "";
  const votes = Map.groupBy(skips, ({ text }) => FORMATS.find(([pattern]) => pattern.test(text.trim()))?.[1]);
  const [[format]] = [...votes].toSorted(([, a], [, b]) => b.length - a.length);
  return format === undefined ? "; it is in no known format" : `; it looks like ${format}`;
}
