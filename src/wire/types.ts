/** Record types and classes, by their IANA names. */

export enum RecordType {
  A = 1,
  NS = 2,
  MD = 3,
  MF = 4,
  CNAME = 5,
  SOA = 6,
  MB = 7,
  MG = 8,
  MR = 9,
  NULL = 10,
  WKS = 11,
  PTR = 12,
  HINFO = 13,
  MINFO = 14,
  MX = 15,
  TXT = 16,
  RP = 17,
  AFSDB = 18,
  X25 = 19,
  ISDN = 20,
  RT = 21,
  NSAP = 22,
  "NSAP-PTR" = 23,
  SIG = 24,
  KEY = 25,
  PX = 26,
  GPOS = 27,
  AAAA = 28,
  LOC = 29,
  NXT = 30,
  EID = 31,
  NIMLOC = 32,
  SRV = 33,
  ATMA = 34,
  NAPTR = 35,
  KX = 36,
  CERT = 37,
  A6 = 38,
  DNAME = 39,
  SINK = 40,
  OPT = 41,
  APL = 42,
  DS = 43,
  SSHFP = 44,
  IPSECKEY = 45,
  RRSIG = 46,
  NSEC = 47,
  DNSKEY = 48,
  DHCID = 49,
  NSEC3 = 50,
  NSEC3PARAM = 51,
  TLSA = 52,
  SMIMEA = 53,
  HIP = 55,
  NINFO = 56,
  RKEY = 57,
  TALINK = 58,
  CDS = 59,
  CDNSKEY = 60,
  OPENPGPKEY = 61,
  CSYNC = 62,
  ZONEMD = 63,
  SVCB = 64,
  HTTPS = 65,
  DSYNC = 66,
  HHIT = 67,
  BRID = 68,
  SPF = 99,
  UINFO = 100,
  UID = 101,
  GID = 102,
  UNSPEC = 103,
  NID = 104,
  L32 = 105,
  L64 = 106,
  LP = 107,
  EUI48 = 108,
  EUI64 = 109,
  NXNAME = 128,
  TKEY = 249,
  TSIG = 250,
  IXFR = 251,
  AXFR = 252,
  MAILB = 253,
  MAILA = 254,
  ANY = 255,
  URI = 256,
  CAA = 257,
  AVC = 258,
  DOA = 259,
  AMTRELAY = 260,
  RESINFO = 261,
  WALLET = 262,
  CLA = 263,
  IPN = 264,
  TA = 32768,
  DLV = 32769,
}

export const enum RecordClass {
  IN = 1,
  CH = 3,
  None = 254,
  Any = 255,
}

export const FIRST_META_TYPE = 128;
const MAX_TYPE = 0xffff;
const TYPES_BY_NAME = new Map(
  Object.entries(RecordType).flatMap(([name, type]) => (typeof type === "number" ? [[name, type] as const] : [])),
);

/** Reads a type's name in any letter case, or the generic `TYPE65` (RFC 3597 §5). */
export function typeFromText(text: string): number | undefined {
  const digits = /^TYPE(\d{1,5})$/i.exec(text)?.[1];
  if (digits === undefined) return TYPES_BY_NAME.get(text) ?? TYPES_BY_NAME.get(text.toUpperCase());
  return Number(digits) <= MAX_TYPE ? Number(digits) : undefined;
}

export function typeToText(type: number): string {
  return RecordType[type] ?? `TYPE${type}`;
}

/** Whether records of a type can be kept. The others are for questions and transactions (RFC 6895 §3.1). */
export function isDataType(type: number): boolean {
  return type !== 0 && type !== RecordType.OPT && (type < FIRST_META_TYPE || type > RecordType.ANY);
}
