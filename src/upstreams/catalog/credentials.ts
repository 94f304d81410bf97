/** `[doh_client_x509_auth]`: client certificates and extra CAs. */
import { createPrivateKey, type KeyObject, X509Certificate } from "node:crypto";
import { rootCertificates } from "node:tls";
import type { Problems } from "../../config/problems.ts";
import type { Config } from "../../config/schema.ts";
import { readBounded } from "../../system/files.ts";
import type { TlsPeer } from "../server.ts";
import { type Catalog, findEntry, notFound } from "./catalog.ts";
import type { CatalogEntry } from "./entry.ts";
import { readCertificates } from "./static.ts";

type Settings = Config["doh_client_x509_auth"]["creds"][number];

/** Under the server's name in lower case, or `*`. */
export type Credentials = Map<string, { identity: TlsPeer["identity"]; extraCa: string | undefined }>;

const KEY = "doh_client_x509_auth.creds";
const ANY = "*";
const MAX_KEY_BYTES = 1 << 20;

export function loadCredentials(catalog: Catalog, config: Config, problems: Problems): Credentials {
  const credentials: Credentials = new Map();
  for (const settings of config.doh_client_x509_auth.creds) {
    const { server_name: given, root_ca: caFile } = settings;
    const name = given.trim().toLowerCase();
    const entry = findEntry(catalog, name);
    if (entry === undefined && name !== ANY) problems.warn(KEY, notFound(catalog, given));
    if (entry?.variants.some(({ route }) => !("pins" in route))) problems.warn(KEY, `'${given}' does not use TLS`);
    if (credentials.has(name)) problems.error(KEY, `'${given}' has two entries; keep one`);
    credentials.set(name, {
      identity: problems.attempt(KEY, () => readIdentity(settings)),
      extraCa: caFile === undefined ? undefined : problems.attempt(`${KEY}.root_ca`, () => readCertificates(caFile)),
    });
  }
  return credentials;
}

/** An entry's trusted CAs and its client certificate. */
export function credentialsFor({ name, ca }: CatalogEntry, credentials: Credentials): Pick<TlsPeer, "ca" | "identity"> {
  const { identity, extraCa } = credentials.get(name.toLowerCase()) ?? credentials.get(ANY) ?? {};
  return { identity, ca: extraCa === undefined ? ca : extraCa + (ca ?? rootCertificates.join("\n")) };
}

function readIdentity({ server_name, client_cert, client_key, root_ca }: Settings): TlsPeer["identity"] {
  if (client_cert === undefined && client_key === undefined && root_ca !== undefined) return undefined;
  if (client_cert === undefined || client_key === undefined) {
    throw new Error(`the entry for '${server_name}' needs both client_cert and client_key, or root_ca alone`);
  }
  const cert = readCertificates(client_cert);
  const key = readKey(client_key);
  if (!new X509Certificate(cert).checkPrivateKey(key)) {
    throw new Error(`${client_key} is not the key of the first certificate in ${client_cert}`);
  }
  return { cert, key: key.export({ type: "pkcs8", format: "pem" }).toString() };
}

function readKey(file: string): KeyObject {
  const text = new TextDecoder().decode(readBounded(file, MAX_KEY_BYTES));
  try {
    return createPrivateKey(text);
  } catch (error) {
    throw new Error(`${file} has no private key that can be read; it must be PEM, without a passphrase`, {
      cause: error,
    });
  }
}
