/** The signed examples of RFCs 4035, 5155, 5702, 6605 and 8080, one record a line. Every TTL is 3600. */
import packet from "dns-packet";
import { encodeMessage } from "../../src/wire/message.ts";
import { nameFromText } from "../../src/wire/name.ts";
import { dataFromText } from "../../src/wire/presentation.ts";
import { typeFromText } from "../../src/wire/types.ts";

const sig4035 = (owner, type, labels, signature, tag = 38_519) =>
  `${owner} RRSIG ${type} 5 ${labels} 3600 20040509183619 20040409183619 ${tag} example. ${signature}`;
const sig5155 = (owner, type, labels, signature, tag = 40_430) =>
  `${owner} RRSIG ${type} 7 ${labels} 3600 20150420235959 20051021000000 ${tag} example. ${signature}`;

const nsec = (owner, labels, data, signature) => [`${owner} NSEC ${data}`, sig4035(owner, "NSEC", labels, signature)];
const nsec3 = (hash, data, signature) => [
  `${hash}.example. NSEC3 1 1 12 aabbccdd ${data}`,
  sig5155(`${hash}.example.`, "NSEC3", 2, signature),
];

const NSEC = {
  apex: nsec(
    "example.",
    1,
    "a.example. NS SOA MX RRSIG NSEC DNSKEY",
    "O0k558jHhyrC97ISHnislm4kLMW48C7U7cBmFTfhke5iVqNRVTB1STLMpgpbDIC9hcryoO0VZ9ME5xPzUEhbvGnHd5sfzgFVeGxr5Nyyq4tWSDBgIBiLQUv1ivy29vhXy7WgR62dPrZ0PWvmjfFJ5arXf4nPxp/kEowGgBRzY/U=",
  ),
  b: nsec(
    "b.example.",
    2,
    "ns1.example. NS RRSIG NSEC",
    "GNuxHn844wfmUhPzGWKJCPY5ttEX/RfjDoOx9ueK1PtYkOWKOOdiJ/PJKCYB3hYX+858dDWSxb2qnV/LSTCNVBnkm6owOpysY97MVj5VQEWs0lm9tFoqjcptQkmQKYPrwUnCSNwvvclSF1xZvhRXgWT7OuFXldoCG6TfVFMs9xE=",
  ),
  ns1: nsec(
    "ns1.example.",
    2,
    "ns2.example. A RRSIG NSEC",
    "I4hj+Kt6+8rCcHcUdolks2S+Wzri9h3fHas81rGN/eILdJHN7JpV6lLGPIh/8fIBkfvdyWnBjjf1q3O7JgYO1UdI7FvBNWqaaEPJK3UkddBqZIaLi8Qr2XHkjq38BeQsbp8X0+6h4ETWSGT8IZaIGBLryQWGLw6Y6X8dqhlnxJM=",
  ),
  wildcard: nsec(
    "*.w.example.",
    2,
    "x.w.example. MX RRSIG NSEC",
    "r/mZnRC3I/VIcrelgIcteSxDhtsdlTDt8ng9HSBlABOlzLxQtfgTnn8f+aOwJIAFe1Ee5RvU5cVhQJNP5XpXMJHfyps8tVvfxSAXfahpYqtx91gsmcV/1V9/bZAG55CefP9cM4Z9Y9NT9XQ8s1InQ2UoIv6tJEaaKkP701j8OLA=",
  ),
  xyw: nsec(
    "x.y.w.example.",
    4,
    "xx.example. MX RRSIG NSEC",
    "OvE6WUzN2ziieJcvKPWbCAyXyP6ef8cr6CspArVSTzKSquNwbezZmkU7E34o5lmb6CWSSSpgxw098kNUFnHcQf/LzY2zqRomubrNQhJTiDTXa0ArunJQCzPjOYq5t0SLjm6qp6McJI1AP5VrQoKqJDCLnoAlcPOPKAm/jJkn3jk=",
  ),
};

/** By the name that each is the hash of. */
export const NSEC3 = {
  example: nsec3(
    "0p9mhaveqvm6t7vbl5lop2u3t2rp3tom",
    "2t7b4g4vsa5smi47k61mv5bv1a22bojr MX DNSKEY NS SOA NSEC3PARAM RRSIG",
    "OSgWSm26B+cS+dDL8b5QrWr/dEWhtCsKlwKLIBHYH6blRxK9rC0bMJPwQ4mLIuw85H2EY762BOCXJZMnpuwhpA==",
  ),
  "ns1.example": nsec3(
    "2t7b4g4vsa5smi47k61mv5bv1a22bojr",
    "2vptu5timamqttgl4luu9kg21e0aor3s A RRSIG",
    "OmBvJ1Vgg1hCKMXHFiNeIYHK9XVW0iLDLwJN4TFoNxZuP03gAXEI634YwOc4YBNITrj413iqNI6mRk/r1dOSUw==",
  ),
  "a.example": nsec3(
    "35mthgpgcu1qg68fab165klnsnk3dpvl",
    "b4um86eghhds6nea196smvmlo4ors995 NS DS RRSIG",
    "g6jPUUpduAJKRljUsN8gB4UagAX0NxY9shwQAynzo8EUWH+z6hEIBlUTPGj15eZll6VhQqgZXtAIR3chwgW+SA==",
  ),
  "x.w.example": nsec3(
    "b4um86eghhds6nea196smvmlo4ors995",
    "gjeqe526plbf1g8mklp59enfd789njgi MX RRSIG",
    "ZkPG3M32lmoHM6pa3D6gZFGB/rhL//Bs3Omh5u4m/CUiwtblEVOaAKKZd7S959OeiX43aLX3pOv0TSTyiTxIZg==",
  ),
  "y.w.example": nsec3(
    "ji6neoaepv8b5o6k4ev33abha8ht9fgc",
    "k8udemvp1j2f7eg6jebps17vp3n8i58h",
    "gPkFp1s2QDQ6wQzcg1uSebZ61W33rUBDcTj72F3kQ490fEdp7k1BUIfbcZtPbX3YCpE+sIt0MpzVSKfTwx4uYA==",
  ),
  "w.example": nsec3(
    "k8udemvp1j2f7eg6jebps17vp3n8i58h",
    "kohar7mbb8dc2ce8a9qvl8hon4k53uhi",
    "FtXGbvF0+wf8iWkyo73enAuVx03klN+pILBKS6qCcftVtfH4yVzsEZquJ27NHR7ruxJWDNMtOtx7w9WfcIg62A==",
  ),
  "ns2.example": nsec3(
    "q04jkcevqvmu85r014c7dkba38o0ji5r",
    "r53bq7cc2uvmubfu5ocmm6pers9tk9en A RRSIG",
    "hV5I89b+4FHJDATp09g4bbN0R1F845CaXpL3ZxlMKimoPAyqletMlEWwLfFia7sdpSzn+ZlNNlkxWcLsIlMmUg==",
  ),
  "*.w.example": nsec3(
    "r53bq7cc2uvmubfu5ocmm6pers9tk9en",
    "t644ebqk9bibcna874givr6joj62mlhv MX RRSIG",
    "aupviViruXs4bDg9rCbezzBMf9h1ZlDvbW/CZFKulIGXXLj8B/fsDJarXVDA9bnUoRhEbKp+HF1FWKW7RIJdtQ==",
  ),
};
const hashed = (...names) => names.map((name) => NSEC3[name]);

/** The first key is the anchor. The referrals of Appendix B stand here as the DS replies that a forwarder gets. */
export const ZONES = [
  {
    rfc: 4035,
    date: Date.UTC(2004, 3, 20),
    keys: [
      "example. DNSKEY 257 3 5 AQOeX7+baTmvpVHb2CcLnL1dMRWbuscRvHXlLnXwDzvqp4tZVKp1sZMepFb8MvxhhW3y/0QZsyCjczGJ1qk8vJe52iOhInKROVLRwxGpMfzPRLMlGybr51bOV/1se0ODacj3DomyB4QB5gKTYot/K9alk5/j8vfd4jWCWD+E1Sze0Q==",
      "example. DNSKEY 256 3 5 AQOy1bZVvpPqhg4j7EJoM9rI3ZmyEx2OzDBVrZy/lvI5CQePxXHZS4i8dANH4DX3tbHol61ek8EFMcsGXxKciJFHyhl94C+NwILQdzsUlSFovBZsyl/NX6yEbtw/xN9ZNcrbYvgjjZ/UVPZIySFNsgEYvh0z2542lzMKR4Dh8uZffQ==",
      sig4035(
        "example.",
        "DNSKEY",
        1,
        "ZxgauAuIj+k1YoVEOSlZfx41fcmKzTFHoweZxYnz99JVQZJ33wFS0Q0jcP7VXKkaElXk9nYJXevO/7nAbo88iWsMkSpSR6jWzYYKwfrBI/L9hjYmyVO9m6FjQ7uwM4dCP/bIuV/DKqOAK9NYNC3AHfvCV1Tp4VKDqxqG7R5tTVM=",
        9465,
      ),
    ],
    soa: [
      "example. SOA ns1.example. bugs.x.w.example. 1081539377 3600 300 3600000 3600",
      sig4035(
        "example.",
        "SOA",
        1,
        "ONx0k36rcjaxYtcNgq6iQnpNV5+drqYAsC9h7TSJaHCqbhE67Sr6aH2xDUGcqQWu/n0UVzrFvkgO9ebarZ0GWDKcuwlM6eNB5SiX2K74l5LWDA7S/Un/IbtDq4Ay8NMNLQI7Dw7n4p8/rjkBjV7j86HyQgM5e7+miRAz8V01b0I=",
      ),
    ],
    responses: [
      {
        section: "B.1",
        question: "x.w.example MX",
        answers: [
          "x.w.example. MX 1 xx.example.",
          sig4035(
            "x.w.example.",
            "MX",
            3,
            "Il2WTZ+Bkv+OytBx4LItNW5mjB4RCwhOO8y1XzPHZmZUTVYL7LaA63f6T9ysVBzJRI3KRjAPH3U1qaYnDoN1DrWqmi9RJe4FoObkbcdm7P3Ikx70ePCoFgRz1Yq+bVVXCvGuAU4xALv3W/Y1jNSlwZ2mSWKHfxFQxPtLj8s32+k=",
          ),
        ],
      },
      { section: "B.2", question: "ml.example A", rcode: 3, proofs: [NSEC.b, NSEC.apex] },
      { section: "B.3", question: "ns1.example MX", proofs: [NSEC.ns1] },
      {
        section: "B.4",
        question: "a.example DS",
        answers: [
          "a.example. DS 57855 5 1 B6DCD485719ADCA18E5F3D48A2331627FDD3636B",
          sig4035(
            "a.example.",
            "DS",
            2,
            "oXIKit/QtdG64J/CB+Gi8dOvnwRvqrto1AdQoRkAN15FP3iZ7suB7gvTBmXzCjL7XUgQVcoHkdhyCuzp8W9qJHgRUSwKKkczSyuL64nhgjuDEML8l9wlWVsl7PR2VnZduM9bLyBhaaPmRKX/Fm+v6ccF2EGNLRiY08kdkz+XHHo=",
          ),
        ],
      },
      { section: "B.5", question: "b.example DS", proofs: [NSEC.b] },
      {
        section: "B.6",
        question: "a.z.w.example MX",
        answers: [
          "a.z.w.example. MX 1 ai.example.",
          sig4035(
            "a.z.w.example.",
            "MX",
            2,
            "OMK8rAZlepfzLWW75Dxd63jy2wswESzxDKG2f9AMN1CytCd10cYISAxfAdvXSZ7xujKAtPbctvOQ2ofO7AZJ+d01EeeQTVBPq4/6KCWhqe2XTjnkVLNvvhnc0u28aoSsG0+4InvkkOHknKxw4kX18MMR34i8lC36SR5xBni8vHI=",
          ),
        ],
        proofs: [NSEC.xyw],
      },
      { section: "B.7", question: "a.z.w.example AAAA", proofs: [NSEC.xyw, NSEC.wildcard] },
    ],
    /** B.8. */
    childSide: NSEC.apex,
  },
  {
    rfc: 5155,
    date: Date.UTC(2010, 0),
    keys: [
      "example. DNSKEY 257 3 7 AwEAAcUlFV1vhmqx6NSOUOq2R/dsR7Xm3upJj7IommWSpJABVfW8Q0rOvXdM6kzt+TAu92L9AbsUdblMFin8CVF3n4s=",
      "example. DNSKEY 256 3 7 AwEAAaetidLzsKWUt4swWR8yu0wPHPiUi8LUsAD0QPWU+wzt89epO6tHzkMBVDkC7qphQO2hTY4hHn9npWFRw5BYubE=",
      sig5155(
        "example.",
        "DNSKEY",
        1,
        "AuU4juU9RaxescSmStrQks3Gh9FblGBlVU31uzMZ/U/FpsUb8aC6QZS+sTsJXnLnz7flGOsmMGQZf3bH+QsCtg==",
        12_708,
      ),
    ],
    soa: [
      "example. SOA ns1.example. bugs.x.w.example. 1 3600 300 3600000 3600",
      sig5155(
        "example.",
        "SOA",
        1,
        "Hu25UIyNPmvPIVBrldN+9Mlp9Zql39qaUd8iq4ZLlYWfUUbbAS41pG+68z81q1xhkYAcEyHdVI2LmKusbZsT0Q==",
      ),
    ],
    responses: [
      {
        section: "B.1",
        question: "a.c.x.w.example A",
        rcode: 3,
        optOut: true,
        proofs: hashed("example", "x.w.example", "a.example"),
      },
      { section: "B.2", question: "ns1.example MX", proofs: hashed("ns1.example") },
      { section: "B.2.1", question: "y.w.example A", proofs: hashed("y.w.example") },
      { section: "B.3", question: "c.example DS", optOut: true, proofs: hashed("a.example", "example") },
      {
        section: "B.4",
        question: "a.z.w.example MX",
        optOut: true,
        answers: [
          "a.z.w.example. MX 1 ai.example.",
          sig5155(
            "a.z.w.example.",
            "MX",
            2,
            "CikebjQwGQPwijVcxgcZcSJKtfynugtlBiKb9FcBTrmOoyQ4InoWVudhCWsh/URX3lc4WRUMivEBP6+4KS3ldA==",
          ),
        ],
        proofs: hashed("ns2.example"),
      },
      // Without the wildcard's record, the name could still be under an unsigned delegation.
      {
        section: "B.5",
        question: "a.z.w.example AAAA",
        optOut: true,
        proofs: hashed("w.example", "ns2.example"),
        spare: NSEC3["*.w.example"],
      },
    ],
    /** B.6. */
    childSide: NSEC3.example,
  },
];

const www = (address, algorithm, rest) => [
  `www.example.net. A ${address}`,
  `www.example.net. RRSIG A ${algorithm} 3 3600 ${rest}`,
];
const mail = (rest) => [
  "example.com. MX 10 mail.example.com.",
  `example.com. RRSIG MX 15 2 3600 1440021600 1438207200 ${rest}`,
];

/** Those of RFC 8080 are as corrected by erratum 4935. */
export const SIGNATURES = [
  {
    source: "5702 §6.1",
    key: "example.net. DNSKEY 256 3 8 AwEAAcFcGsaxxdgiuuGmCkVImy4h99CqT7jwY3pexPGcnUFtR2Fh36BponcwtkZ4cAgtvd4Qs8PkxUdp6p/DlUmObdk=",
    signed: www(
      "192.0.2.91",
      8,
      "20300101000000 20000101000000 9033 example.net. kRCOH6u7l0QGy9qpC9l1sLncJcOKFLJ7GhiUOibu4teYp5VE9RncriShZNz85mwlMgNEacFYK/lPtPiVYP4bwg==",
    ),
  },
  {
    source: "5702 §6.2",
    key: "example.net. DNSKEY 256 3 10 AwEAAdHoNTOW+et86KuJOWRDp1pndvwb6Y83nSVXXyLA3DLroROUkN6X0O6pnWnjJQujX/AyhqFDxj13tOnD9u/1kTg7cV6rklMrZDtJCQ5PCl/D7QNPsgVsMu1J2Q8gpMpztNFLpPBz1bWXjDtaR7ZQBlZ3PFY12ZTSncorffcGmhOL",
    signed: www(
      "192.0.2.91",
      10,
      "20300101000000 20000101000000 3740 example.net. tsb4wnjRUDnB1BUi+t6TMTXThjVnG+eCkWqjvvjhzQL1d0YRoOe0CbxrVDYd0xDtsuJRaeUw1ep94PzEWzr0iGYgZBWm/zpq+9fOuagYJRfDqfReKBzMweOLDiNa8iP5g9vMhpuv6OPlvpXwm9Sa9ZXIbNl1MBGk0fthPgxdDLw=",
    ),
  },
  {
    source: "6605 §6.1",
    key: "example.net. DNSKEY 257 3 13 GojIhhXUN/u4v54ZQqGSnyhWJwaubCvTmeexv7bR6edbkrSqQpF64cYbcB7wNcP+e+MAnLr+Wi9xMWyQLc8NAA==",
    ds: "example.net. DS 55648 13 2 b4c8c1fe2e7477127b27115656ad6256f424625bf5c1e2770ce6d6e37df61d17",
    signed: www(
      "192.0.2.1",
      13,
      "20100909100439 20100812100439 55648 example.net. qx6wLYqmh+l9oCKTN6qIc+bw6ya+KJ8oMz0YP107epXAyGmt+3SNruPFKG7tZoLBLlUzGGus7ZwmwWep666VCw==",
    ),
  },
  {
    source: "6605 §6.2",
    key: "example.net. DNSKEY 257 3 14 xKYaNhWdGOfJ+nPrL8/arkwf2EY3MDJ+SErKivBVSum1w/egsXvSADtNJhyem5RCOpgQ6K8X1DRSEkrbYQ+OB+v8/uX45NBwY8rp65F6Glur8I/mlVNgF6W/qTI37m40",
    ds: "example.net. DS 10771 14 4 72d7b62976ce06438e9c0bf319013cf801f09ecc84b8d7e9495f27e305c6a9b0563a9b5f4d288405c3008a946df983d6",
    signed: www(
      "192.0.2.1",
      14,
      "20100909102025 20100812102025 10771 example.net. /L5hDKIvGDyI1fcARX3z65qrmPsVz73QD1Mr5CEqOiLP95hxQouuroGCeZOvzFaxsT8Glr74hbavRKayJNuydCuzWTSSPdz7wnqXL5bdcJzusdnI0RSMROxxwGipWcJm",
    ),
  },
  {
    source: "8080 §6.1, first key",
    key: "example.com. DNSKEY 257 3 15 l02Woi0iS8Aa25FQkUd9RMzZHJpBoRQwAQEX1SxZJA4=",
    ds: "example.com. DS 3613 15 2 3aa5ab37efce57f737fc1627013fee07bdf241bd10f3b1964ab55c78e79a304b",
    signed: mail(
      "3613 example.com. oL9krJun7xfBOIWcGHi7mag5/hdZrKWw15jPGrHpjQeRAvTdszaPD+QLs3fx8A4M3e23mRZ9VrbpMngwcrqNAg==",
    ),
  },
  {
    source: "8080 §6.1, second key",
    key: "example.com. DNSKEY 257 3 15 zPnZ/QwEe7S8C5SPz2OfS5RR40ATk2/rYnE9xHIEijs=",
    signed: mail(
      "35217 example.com. zXQ0bkYgQTEFyfLyi9QoiY6D8ZdYo4wyUhVioYZXFdT410QPRITQSqJSnzQoSm5poJ7gD7AQR0O7KuI5k2pcBg==",
    ),
  },
];

const secondsOf = (time) =>
  time.length === 14 ? Date.parse(time.replace(/(....)(..)(..)(..)(..)(..)/, "$1-$2-$3T$4:$5:$6Z")) / 1000 : +time;
const fromBase32 = (text) => {
  const number = text.split("").reduce((sum, digit) => sum * 32n + BigInt(Number.parseInt(digit, 32)), 0n);
  return Buffer.from(number.toString(16).padStart(40, "0"), "hex");
};

/** As dns-packet takes them. */
const FIELDS_OF = {
  RRSIG: ([typeCovered, algorithm, labels, ttl, end, start, tag, signersName, signature]) => ({
    ...{ typeCovered, algorithm: +algorithm, labels: +labels, originalTTL: +ttl, keyTag: +tag, signersName },
    ...{ expiration: secondsOf(end), inception: secondsOf(start), signature: Buffer.from(signature, "base64") },
  }),
  NSEC: ([nextDomain, ...rrtypes]) => ({ nextDomain, rrtypes }),
  NSEC3: ([algorithm, flags, iterations, salt, next, ...rrtypes]) => ({
    ...{ algorithm: +algorithm, flags: +flags, iterations: +iterations, salt: Buffer.from(salt, "hex") },
    ...{ nextDomain: fromBase32(next), rrtypes },
  }),
};

export function recordOf(line) {
  const [name, typeText, ...words] = line.split(" ");
  const type = typeFromText(typeText);
  const fields = FIELDS_OF[typeText]?.(words);
  const data = fields ? packet.record(typeText).encode(fields).subarray(2) : dataFromText(type, words.join(" "));
  return { name: nameFromText(name), type, class: 1, ttl: 3600, data };
}

export function replyOf(zone, { question, rcode = 0, answers = [], proofs = [], spare = [] }) {
  const [name, type] = question.split(" ");
  return encodeMessage({
    flags: 0x8190 | rcode,
    question: { name: nameFromText(name), type: typeFromText(type), class: 1 },
    answers: answers.map(recordOf),
    authorities: [...(answers.length > 0 ? [] : zone.soa), ...proofs.flat(), ...spare].map(recordOf),
  });
}

export const keysReplyOf = (zone) => replyOf(zone, { question: "example DNSKEY", answers: zone.keys });

/** The examples have no root. */
export const DNSSEC_TABLE = `[dnssec]
validate = true
allow_sha1 = true
insecure = ['.']
trust_anchor_file = 'anchors'`;
