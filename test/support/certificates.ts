/** Certificates made with openssl at test time, so that none is committed and none expires. */
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { scratchFolder } from "./harness.ts";

const NEW_KEY = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"];

/**
 * A new `{ cert, key, pin }`, signed by `issuer` or by itself. With `names` it is a server's, and otherwise a CA's.
 * `pin` is the hash that a stamp would carry for it.
 */
export function issueCertificate(subject, { issuer = undefined, names = undefined, days = 30 } = {}) {
  using folder = scratchFolder({ "openssl.cnf": "", "issuer.pem": issuer ? issuer.cert + issuer.key : "" });
  const openssl = (...args) => execFileSync("openssl", args.flat(), { cwd: folder.root, stdio: "pipe" });
  const read = (name) => readFileSync(folder.path(name));
  const extensions = names
    ? ["basicConstraints=CA:FALSE", `subjectAltName=${names}`]
    : ["basicConstraints=critical,CA:TRUE", "keyUsage=keyCertSign"];
  openssl(
    ["req", "-x509", "-config", "openssl.cnf", "-days", `${days}`, "-subj", `/CN=${subject}`, ...NEW_KEY],
    ["-keyout", "key.pem", "-out", "cert.pem"],
    extensions.flatMap((extension) => ["-addext", extension]),
    issuer ? ["-CA", "issuer.pem", "-CAkey", "issuer.pem"] : [],
  );
  openssl("asn1parse", "-in", "cert.pem", "-strparse", "4", "-noout", "-out", "tbs.der");
  const pin = createHash("sha256").update(read("tbs.der")).digest();
  return { cert: read("cert.pem").toString(), key: read("key.pem").toString(), pin };
}

let made;

/** A CA, and a server's certificate for `dns.test`, `localhost`, 127.0.0.1 and ::1. `cert` is the whole chain. */
export function testCertificates() {
  if (made) return made;
  const issuer = issueCertificate("Test CA");
  const leaf = issueCertificate("Test server", { issuer, names: "DNS:dns.test,DNS:localhost,IP:127.0.0.1,IP:::1" });
  const { cert: ca, pin: caPin } = issuer;
  return (made = { ca, caPin, issuer, cert: leaf.cert + ca, key: leaf.key, leaf: leaf.cert, leafPin: leaf.pin });
}
