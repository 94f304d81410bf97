/** The fields of each record type, in order, under the names that error messages use. */
import { RecordType as Type } from "../types.ts";
import { algorithm, certificateType, date, dsDigest, hashedName, keyProtocol, recordType } from "./dnssec-fields.ts";
import { salt, typeBitmap } from "./dnssec-fields.ts";
import {
  base64,
  compressibleName,
  digest,
  type TextField,
  hex,
  ipv4,
  ipv6,
  lastString,
  literalName,
} from "./fields.ts";
import { mnemonic, name, optional, repeated, string, strings, tag, time, u16, u32, u8 } from "./fields.ts";
import { a6, atmAddress, base64OrDash, ipProtocol, nsap, nxtTypes, ports } from "./historic-fields.ts";
import { location } from "./location.ts";
import { addressPrefix, amtRelay, eui48, eui64, hostIdentity, ilnp64, ipsecGateway } from "./network-fields.ts";
import { serviceParams } from "./service-params.ts";

export type Layout = Record<string, TextField>;

const SOA_NUMBERS = { serial: u32, refresh: time, retry: time, expire: time, minimum: time };
const SIGNATURE_HEAD = { covered: recordType, algorithm, labels: u8, ttl: time, expiration: date, inception: date };
const KEY_HEAD = { flags: u16, protocol: keyProtocol, algorithm };
const NSEC3_HEAD = { hash: u8, flags: u8, iterations: u16, salt };

const TABLE: [Type[], Layout][] = [
  [[Type.A], { address: ipv4 }],
  [[Type.AAAA], { address: ipv6 }],
  [[Type.NS, Type.CNAME, Type.PTR, Type.MD, Type.MF, Type.MB, Type.MG, Type.MR], { target: compressibleName }],
  [[Type.DNAME], { target: name }],
  [[Type.SOA], { primary: compressibleName, mailbox: compressibleName, ...SOA_NUMBERS }],
  [[Type.MX], { preference: u16, host: compressibleName }],
  [[Type.KX, Type.RT, Type.AFSDB], { preference: u16, host: name }],
  [[Type.TXT, Type.SPF, Type.NINFO, Type.AVC, Type.RESINFO, Type.WALLET], { text: strings }],
  [[Type.SRV], { priority: u16, weight: u16, port: u16, target: name }],
  [[Type.SVCB, Type.HTTPS], { priority: u16, target: literalName, parameters: serviceParams }],
  [[Type.NAPTR], { order: u16, preference: u16, flags: string, service: string, regexp: string, replacement: name }],
  [[Type.URI], { priority: u16, weight: u16, target: lastString }],
  [[Type.HINFO], { cpu: string, os: string }],
  [[Type.RP], { mailbox: name, details: name }],
  [[Type.LOC], { "latitude longitude altitude [size [horizontal [vertical]]]": location }],

  // Keys and certificates.
  [[Type.CAA], { flags: u8, tag, value: lastString }],
  [[Type.TLSA, Type.SMIMEA], { usage: u8, selector: u8, matching: u8, data: hex }],
  [[Type.SSHFP], { algorithm: u8, fingerprint: digest(u8, { 1: 20, 2: 32 }) }],
  [[Type.CERT], { type: certificateType, keytag: u16, algorithm, certificate: base64 }],
  [[Type.IPSECKEY], { precedence: u8, "type algorithm gateway": ipsecGateway, key: optional(base64) }],
  [[Type.HIP], { "algorithm tag key": hostIdentity, servers: repeated(literalName) }],
  [[Type.DHCID, Type.OPENPGPKEY, Type.HHIT, Type.BRID], { data: base64 }],

  // DNSSEC, and the upkeep of zones.
  [[Type.DS, Type.CDS, Type.TA, Type.DLV], { keytag: u16, algorithm, digest: dsDigest }],
  [[Type.DNSKEY, Type.CDNSKEY, Type.RKEY], { ...KEY_HEAD, key: base64 }],
  [[Type.RRSIG], { ...SIGNATURE_HEAD, keytag: u16, signer: literalName, signature: base64 }],
  [[Type.NSEC], { next: literalName, types: typeBitmap }],
  [[Type.NSEC3], { ...NSEC3_HEAD, next: hashedName, types: typeBitmap }],
  [[Type.NSEC3PARAM], NSEC3_HEAD],
  [[Type.CSYNC], { serial: u32, flags: u16, types: typeBitmap }],
  [[Type.ZONEMD], { serial: u32, scheme: u8, digest: digest(u8, { 1: 48, 2: 64 }) }],
  [[Type.DSYNC], { type: recordType, scheme: mnemonic(1, { NOTIFY: 1 }), port: u16, target: literalName }],

  // Other kinds of address.
  [[Type.APL], { prefixes: repeated(addressPrefix) }],
  [[Type.EUI48], { address: eui48 }],
  [[Type.EUI64], { address: eui64 }],
  [[Type.NID, Type.L64], { preference: u16, value: ilnp64 }],
  [[Type.L32], { preference: u16, locator: ipv4 }],
  [[Type.LP], { preference: u16, target: literalName }],
  [[Type.AMTRELAY], { precedence: u8, "discovery type relay": amtRelay }],

  // Historic and experimental.
  [[Type.WKS], { address: ipv4, protocol: ipProtocol, ports }],
  [[Type.MINFO], { mailbox: compressibleName, errors: compressibleName }],
  [[Type.X25], { address: string }],
  [[Type.ISDN], { address: string, subaddress: optional(string) }],
  [[Type.NSAP], { address: nsap }],
  [[Type["NSAP-PTR"]], { target: literalName }],
  [[Type.SIG], { ...SIGNATURE_HEAD, keytag: u16, signer: name, signature: base64 }],
  [[Type.KEY], { ...KEY_HEAD, key: optional(base64) }],
  [[Type.NXT], { next: name, types: nxtTypes }],
  [[Type.PX], { preference: u16, map822: name, mapx400: name }],
  [[Type.GPOS], { longitude: string, latitude: string, altitude: string }],
  [[Type.EID, Type.NIMLOC], { data: hex }],
  [[Type.ATMA], { address: atmAddress }],
  [[Type.A6], { "length suffix prefix": a6 }],
  [[Type.SINK], { meaning: u8, coding: u8, subcoding: u8, data: optional(base64) }],
  [[Type.TALINK], { previous: literalName, next: literalName }],
  [[Type.DOA], { enterprise: u32, type: u32, location: u8, media: string, data: base64OrDash }],
];

export const LAYOUTS: ReadonlyMap<number, Layout> = new Map(
  TABLE.flatMap(([types, layout]) => types.map((type) => [type, layout] as const)),
);
