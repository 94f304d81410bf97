/** Writes minisign keys and signatures, for the tests that run without the real tool. */
import { createHash, generateKeyPairSync, randomBytes, sign } from "node:crypto";

export function signer() {
  const { publicKey, privateKey } = generateKeyPairSync("ed25519");
  const id = randomBytes(8);
  const line = (algorithm, body) => Buffer.concat([Buffer.from(algorithm), id, body]).toString("base64");
  return {
    key: line("Ed", Buffer.from(publicKey.export({ format: "jwk" }).x, "base64url")),
    sign(content) {
      const signature = sign(null, createHash("blake2b512").update(content).digest(), privateKey);
      const global = sign(null, Buffer.concat([signature, Buffer.from("test")]), privateKey).toString("base64");
      return `untrusted comment: test\n${line("ED", signature)}\ntrusted comment: test\n${global}\n`;
    },
  };
}
