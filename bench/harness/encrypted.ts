/** dnsdist as a DNSCrypt, DoH or DoT upstream, with the settings that reach it. */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { outputOf, scratchFolder } from "./processes.ts";
import { type Running, start } from "./running.ts";
import { dnsdist, type Ports } from "./servers.ts";

const PROVIDER = "2.dnscrypt-cert.bench.test";
const DAY_SECONDS = 86_400;
const DNSCRYPT = 1;
const DOH = 2;
const PROPERTY_BYTES = 8;
const TLS_IN_FLIGHT = 1000;

export interface EncryptedUpstream extends AsyncDisposable {
  /** For each way to reach it, the keys of a `[static]` entry. */
  entries: Record<string, string>;
}

export interface TlsUpstream extends AsyncDisposable {
  port: number;
  /** The keys of a `[static]` entry. */
  entry: string;
}

function stamp(protocol: number, ...fields: (string | Buffer)[]): string {
  const items = fields.flatMap((field) => [Buffer.of(Buffer.byteLength(field)), Buffer.from(field)]);
  return `stamp = 'sdns://${Buffer.concat([Buffer.of(protocol), Buffer.alloc(PROPERTY_BYTES), ...items]).toString("base64url")}'`;
}

async function selfSigned(folder: string): Promise<{ cert: string; key: string }> {
  const [cert, key] = [join(folder, "cert.pem"), join(folder, "key.pem")];
  const request =
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=bench -addext subjectAltName=IP:127.0.0.1";
  await outputOf(["openssl", ...request.split(" "), "-out", cert, "-keyout", key]);
  return { cert, key };
}

/** It takes many queries at once on a connection, and answers them in any order. */
export async function startTls(backend: Running, core: number): Promise<TlsUpstream> {
  const { cert, key } = await selfSigned(scratchFolder());
  const lua = ({ dotPort }: Ports): string => `
    getPool(""):unsetCache()
    newServer({ address = "127.0.0.1:${backend.port}", maxInFlight = ${TLS_IN_FLIGHT} }):setUp()
    addTLSLocal("127.0.0.1:${dotPort}", "${cert}", "${key}", { maxInFlight = ${TLS_IN_FLIGHT} })`;
  const running = await start(dnsdist("the DoT upstream", lua), core);
  const entry = `url = 'tls://127.0.0.1:${running.dotPort}'\nca_file = '${cert}'`;
  return { port: running.dotPort, entry, [Symbol.asyncDispose]: running[Symbol.asyncDispose] };
}

/** dnsdist 1.7 drops some DNSCrypt replies that are one byte short of a 64-byte block. The floor's have 60 bytes. */
export async function startEncrypted(backend: Running, core: number): Promise<EncryptedUpstream> {
  const folder = scratchFolder();
  const { cert, key } = await selfSigned(folder);
  const [signed, provider] = [join(folder, "tbs.der"), join(folder, "provider.pub")];
  await outputOf(["openssl", "asn1parse", "-in", cert, "-strparse", "4", "-noout", "-out", signed]);

  const now = Math.floor(Date.now() / 1000);
  const lua = ({ dotPort: sparePort, dohPort }: Ports): string => `
    getPool(""):unsetCache()
    generateDNSCryptProviderKeys("${provider}", "provider.key")
    generateDNSCryptCertificate("provider.key", "short.cert", "short.key", 1, ${now - 60}, ${now + DAY_SECONDS},
      DNSCryptExchangeVersion.VERSION2)
    addDNSCryptBind("127.0.0.1:${sparePort}", "${PROVIDER}", "short.cert", "short.key")
    addDOHLocal("127.0.0.1:${dohPort}", "${cert}", "${key}", "/dns-query")`;
  const running = await start(dnsdist("the encrypted upstream", lua), core, backend.port);

  const host = `127.0.0.1:${running.dohPort}`;
  const doh = (pin: string | Buffer): string => `${stamp(DOH, host, pin, host, "/dns-query")}\nca_file = '${cert}'`;
  const entries = {
    DNSCrypt: stamp(DNSCRYPT, `127.0.0.1:${running.dotPort}`, readFileSync(provider), PROVIDER),
    DoH: doh(""),
    "DoH, pinned": doh(new Bun.CryptoHasher("sha256").update(readFileSync(signed)).digest()),
  };
  return { entries, [Symbol.asyncDispose]: running[Symbol.asyncDispose] };
}
