/** The encrypted listeners' certificates, read and checked. */
import { createPrivateKey, X509Certificate } from "node:crypto";
import { statSync } from "node:fs";
import { ENCRYPTED_LISTENERS, type EncryptedListener } from "../config/listeners.ts";
import { type Problems, readText } from "../config/problems.ts";
import type { Config } from "../config/schema.ts";
import { versionOf } from "../config/file-version.ts";

const PEM_CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----/g;

/** A chain and its key, as PEM. */
export interface TlsCertificate {
  cert: string;
  key: string;
}

export interface Certificates {
  byListener: Partial<Record<EncryptedListener, TlsCertificate>>;
  /** The listeners that `wait_for_certificate` holds back. */
  waiting: EncryptedListener[];
  /** The files, with their versions from before they were read. */
  files: Map<string, string>;
  /** What is wrong with their dates. It does not stop a start: the clock may be at fault, and plain DNS still works. */
  outOfDate: string[];
}

/** A listener that may wait keeps its `running` certificate if the files have gone. */
export function loadCertificates(config: Config, problems: Problems, running?: Certificates): Certificates {
  const certificates: Certificates = { byListener: {}, waiting: [], files: new Map(), outOfDate: [] };
  for (const listener of ENCRYPTED_LISTENERS) {
    const { listen_addresses, cert_file, cert_key_file = cert_file } = config[listener];
    const plain = listener === "local_doh" && !config.local_doh.tls;
    // DoT may get its socket from systemd.
    if (listen_addresses.length === 0 && (listener !== "local_dot" || cert_file === undefined)) continue;
    if (plain && cert_file !== undefined)
      problems.error(`${listener}.cert_file`, "does not apply with tls = false; remove one");
    if (plain && config.local_doh.wait_for_certificate)
      problems.error(`${listener}.wait_for_certificate`, "does not apply with tls = false; remove one");
    if (plain) continue;
    if (cert_file === undefined || cert_key_file === undefined) {
      problems.error(
        listener,
        `needs cert_file and cert_key_file${listener === "local_doh" ? ", or tls = false" : ""}`,
      );
      continue;
    }
    for (const file of [cert_file, cert_key_file]) certificates.files.set(file, versionOf(file));
    problems.attempt(listener, () => {
      const absent = config[listener].wait_for_certificate ? [cert_file, cert_key_file].find(isAbsent) : undefined;
      if (absent !== undefined) {
        const kept = running?.byListener[listener];
        if (kept === undefined) certificates.waiting.push(listener);
        else certificates.byListener[listener] = kept;
        const meanwhile = kept === undefined ? "this listener waits for it" : "the old certificate is still in use";
        return problems.warn(listener, `${absent} is missing or empty; ${meanwhile}`);
      }
      const { certificate, leaf } = readPair(cert_file, cert_key_file);
      certificates.byListener[listener] = certificate;
      const fault = dateFault(leaf);
      if (fault !== undefined)
        certificates.outOfDate.push(`${problems.configFile}: ${listener}: ${cert_file} ${fault}`);
    });
  }
  return certificates;
}

/** An empty file is how a mounted secret looks before it is filled. */
function isAbsent(file: string): boolean {
  const status = statSync(file, { throwIfNoEntry: false });
  return status === undefined || (status.isFile() && status.size === 0);
}

function readPair(certFile: string, keyFile: string): { certificate: TlsCertificate; leaf: X509Certificate } {
  const blocks = readText(certFile).match(PEM_CERTIFICATE) ?? [];
  const chain = explained(`${certFile} holds a damaged certificate`, () =>
    blocks.map((pem) => new X509Certificate(pem)),
  );
  if (chain.length === 0) throw new Error(`${certFile} holds no PEM certificate`);
  const keyText = readText(keyFile);
  const key = explained(`${keyFile} holds no PEM private key without a passphrase`, () => createPrivateKey(keyText));
  if (!chain[0].checkPrivateKey(key))
    throw new Error(`the key in ${keyFile} does not match the first certificate in ${certFile}`);
  const certificate = { cert: chain.join(""), key: key.export({ type: "pkcs8", format: "pem" }).toString() };
  return { certificate, leaf: chain[0] };
}

function explained<Value>(cause: string, read: () => Value): Value {
  try {
    return read();
  } catch (error) {
    throw new Error(cause, { cause: error });
  }
}

function dateFault({ validFrom, validTo }: X509Certificate): string | undefined {
  if (Date.parse(validTo) < Date.now()) return `expired on ${validTo}; renew it`;
  return Date.parse(validFrom) > Date.now() ? `is not valid until ${validFrom}; check the clock` : undefined;
}
