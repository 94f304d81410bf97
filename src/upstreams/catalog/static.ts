/** `[static]`: servers written out in the configuration. */
import { X509Certificate } from "node:crypto";
import type { Problems } from "../../config/problems.ts";
import type { Config } from "../../config/schema.ts";
import { readBounded } from "../../system/files.ts";
import type { CatalogEntry, Variant } from "./entry.ts";
import { NO_CLAIMS, parseStamp } from "./stamp.ts";
import { parseServerUrl } from "./url.ts";

type Settings = Config["static"][string];

/** A system's whole bundle of roots has about 200 kB. */
const MAX_CA_BYTES = 4 << 20;

export function loadStatic(name: string, settings: Settings, problems: Problems): CatalogEntry {
  const key = `static.${name}`;
  const entry: CatalogEntry = { name, origin: "static", key, description: "", variants: [] };
  const variant = readVariant(key, settings, problems);
  if (variant?.hexKey) problems.warn(`${key}.stamp`, "its provider key is in an outdated form; get a newer stamp");

  const file = settings.ca_file;
  if (file !== undefined) {
    entry.ca = problems.attempt(`${key}.ca_file`, () => {
      if (variant && !("pins" in variant.route)) throw new Error("this server does not use TLS; remove ca_file");
      return readCertificates(file);
    });
    if (entry.ca === undefined) return entry;
  }
  if (variant) entry.variants.push(variant);
  return entry;
}

function readVariant(key: string, { stamp, url, server_name }: Settings, problems: Problems): Variant | undefined {
  if (stamp !== undefined && url === undefined) {
    if (server_name !== undefined)
      problems.error(`${key}.server_name`, "a stamp has its own; remove this, or use a url");
    return problems.attempt(`${key}.stamp`, () => ({ ...parseStamp(stamp), text: stamp.trim() }));
  }
  if (url !== undefined && stamp === undefined) {
    const unstamped = { claims: NO_CLAIMS, hexKey: false, text: url.trim() };
    return problems.attempt(`${key}.url`, () => ({ route: parseServerUrl(url, server_name), ...unstamped }));
  }
  problems.error(key, url === undefined ? "needs a stamp or a url" : "has both a stamp and a url; remove one");
  return undefined;
}

/** The file's certificates as clean PEM, without whatever else it holds, such as a private key. */
export function readCertificates(file: string): string {
  const text = readBounded(file, MAX_CA_BYTES).toString();
  const blocks = text.split("-----BEGIN CERTIFICATE-----").slice(1);
  if (blocks.length === 0) throw new Error(`${file} has no '-----BEGIN CERTIFICATE-----' line; it must be PEM`);
  const certificates = blocks.map((block, index) => {
    try {
      return new X509Certificate(Buffer.from(block.split("-----END")[0], "base64")).toString();
    } catch (error) {
      throw new Error(`certificate ${index + 1} in ${file} is damaged`, { cause: error });
    }
  });
  return certificates.join("");
}
