import { expect, test } from "bun:test";
import { X509Certificate } from "node:crypto";
import { isPinned, pinOf } from "../../src/upstreams/tls/pins.ts";
import { issueCertificate } from "../support/certificates.ts";

const names = "DNS:dns.test";
const root = issueCertificate("Root");
const middle = issueCertificate("Middle", { issuer: root });
const leaf = issueCertificate("Leaf", { issuer: middle, names });
const chain = (...issued) => issued.map(({ cert }) => new X509Certificate(cert));

test("a pin is the hash of the part that openssl finds signed", () => {
  expect(chain(leaf, root).map(pinOf)).toEqual([leaf.pin, root.pin]);
});

test("a pin matches at any depth", () => {
  for (const { pin } of [leaf, middle, root]) expect(isPinned(chain(leaf, middle, root), [pin])).toBe(true);
});

test("a CA that has only the issuer's name does not count, nor does what is above it", () => {
  const namesake = issueCertificate("Middle", { issuer: root });
  expect(isPinned(chain(leaf, namesake, root), [namesake.pin, root.pin])).toBe(false);
});

test("a server's certificate cannot vouch for another", () => {
  const below = issueCertificate("Below", { issuer: leaf, names });
  expect(isPinned(chain(below, leaf, middle, root), [root.pin])).toBe(false);
});
