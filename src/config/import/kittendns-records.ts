/** A KittenDNS `[[zone]]` as master-file text. */
import { isIP } from "node:net";
import type { Setting } from "./setting.ts";

/** KittenDNS's fixed refresh, retry, expire and minimum. */
const SOA_TIMES = "86400 7200 100800 7200";
const SOA_TTL = 14_400;
const SRV_DEFAULT = 10;

export function originOf(zone: Setting): string {
  return plainName(zone.get("origin")).replace(/\.$/, "");
}

export function recordsOf(zone: Setting): string {
  const [auth, origin] = [zone.get("auth"), originOf(zone)];
  const lines = [];
  if (auth.given) {
    const [ns, email] = ["ns", "email"].map((key) =>
      auth.get(key).word("invalid").replace("@", ".").replace(/\.?$/, "."),
    );
    if (/[\s;()"]/.test(ns + email)) throw auth.error("expected names in ns and email");
    lines.push(`@ ${SOA_TTL} SOA ${ns} ${email} ${auth.get("serial").integer()} ${SOA_TIMES}`);
  }
  for (const server of zone.get("nameserver").items()) {
    const owner = server.get("target").given ? plainName(server.get("target")) : "@";
    if (owner !== "@") server.changed("now delegates that name");
    lines.push(line(server, owner, `NS ${targetOf(server.get("host"))}`));
  }
  const mailers = zone.get("mailer").items();
  const real = mailers.filter((mailer) => !mailer.get("nomailer").flag());
  for (const mailer of real)
    lines.push(line(mailer, "@", `MX ${mailer.get("priority").integer()} ${targetOf(mailer.get("host"))}`));
  if (real.length === 0 && mailers.length > 0) lines.push(line(mailers[0], "@", "MX 0 ."));
  for (const record of zone.get("record").items()) lines.push(...linesOf(record, origin));
  return lines.map((each) => `${each}\n`).join("");
}

function linesOf(record: Setting, origin: string): string[] {
  const [host, target, text, service] = ["host", "target", "text", "service"].map((key) => record.get(key));
  if (host.given) return hostLines(record, ownerOf(host, origin));
  if (text.given && target.given) return [line(record, plainName(text), `TXT "${escaped(target.text())}"`)];
  if (service.given && !text.given && target.given !== record.get("noservice").flag()) {
    const [priority, weight] = ["priority", "weight"].map((key) => record.get(key).integer() || SRV_DEFAULT);
    const owner = `_${plainName(service)}._${record.get("proto").given ? plainName(record.get("proto")) : "tcp"}`;
    const data = `${priority} ${weight} ${record.get("port").integer()} ${target.given ? targetOf(target) : "."}`;
    return [line(record, owner, `SRV ${data}`)];
  }
  record.leaveOut("is incomplete, and KittenDNS skips it too");
  return [];
}

function hostLines(record: Setting, owner: string): string[] {
  const addresses = ["ipv4", "ipv4s", "ipv6", "ipv6s"].flatMap((key) => record.get(key).items());
  const alias = record.get("aliased");
  if (alias.given && owner !== "@" && addresses.length === 0) return [line(record, owner, `CNAME ${targetOf(alias)}`)];
  alias.leaveOut("an alias cannot be at the origin or beside addresses");
  if (!alias.given && addresses.length === 0) record.leaveOut("has no address or alias");
  return addresses.flatMap((address) => {
    const family = isIP(address.word());
    if (family !== 0) return line(record, owner, `${family === 4 ? "A" : "AAAA"} ${address.word()}`);
    address.leaveOut("is not an IP address");
    return [];
  });
}

function line(entry: Setting, owner: string, data: string): string {
  const ttl = entry.get("TTL").integer();
  return ttl === 0 ? `${owner} ${data}` : `${owner} ${ttl} ${data}`;
}

function ownerOf(host: Setting, origin: string): string {
  const name = plainName(host).replace(/\.$/, "");
  if (name === origin) return "@";
  if (name.startsWith("*")) host.changed("a wildcard now matches at any depth");
  if (name.endsWith(`.${origin}`)) return `${name}.`;
  if (name.includes(".")) host.changed("was outside its zone, and is now a name under it");
  return name;
}

/** A name with any dot is absolute. */
function targetOf(setting: Setting): string {
  const name = plainName(setting);
  return name.includes(".") ? name.replace(/\.?$/, ".") : name;
}

function plainName(setting: Setting): string {
  if (!/^(@|[\w*./-]+)$/.test(setting.word())) throw setting.error("expected a name of letters, digits, '-' and '_'");
  return setting.word();
}

/** RFC 1035 §5.1. */
function escaped(text: string): string {
  const bytes = Buffer.from(text).toString("latin1");
  return bytes.replace(/[^ -~]|["\\]/g, (byte) => `\\${String(byte.charCodeAt(0)).padStart(3, "0")}`);
}
