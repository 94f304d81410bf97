/** The fields of each record type, in order, under the names that error messages use. */
import { RecordType as Type } from "../types.ts";
import { algorithm, date, hashedName, recordType, salt, typeBitmap } from "./dnssec-fields.ts";
import { base64, digest, type Field, hex, ipv4, ipv6, lastString, name, string, strings, tag } from "./fields.ts";
import { time, u16, u32, u8 } from "./fields.ts";
import { serviceParams } from "./service-params.ts";

export type Layout = Record<string, Field>;

const TABLE: [Type[], Layout][] = [
  [[Type.A], { address: ipv4 }],
  [[Type.AAAA], { address: ipv6 }],
  [[Type.NS, Type.CNAME, Type.DNAME, Type.PTR, Type.MD, Type.MF, Type.MB, Type.MG, Type.MR], { target: name }],
  [[Type.SOA], { primary: name, mailbox: name, serial: u32, refresh: time, retry: time, expire: time, minimum: time }],
  [[Type.MX, Type.KX, Type.RT, Type.AFSDB], { preference: u16, host: name }],
  [[Type.TXT, Type.SPF], { text: strings }],
  [[Type.SRV], { priority: u16, weight: u16, port: u16, target: name }],
  [[Type.CAA], { flags: u8, tag, value: lastString }],
  [[Type.SVCB, Type.HTTPS], { priority: u16, target: name, parameters: serviceParams }],
  [[Type.TLSA], { usage: u8, selector: u8, matching: u8, data: hex }],
  [[Type.SSHFP], { algorithm: u8, fingerprint: digest({ 1: 20, 2: 32 }) }],
  [[Type.DS, Type.CDS], { keytag: u16, algorithm, digest: digest({ 1: 20, 2: 32, 4: 48 }) }],
  [[Type.DNSKEY, Type.CDNSKEY], { flags: u16, protocol: u8, algorithm, key: base64 }],
  [
    [Type.RRSIG],
    {
      covered: recordType,
      algorithm,
      labels: u8,
      ttl: time,
      expiration: date,
      inception: date,
      keytag: u16,
      signer: name,
      signature: base64,
    },
  ],
  [[Type.NSEC], { next: name, types: typeBitmap }],
  [[Type.NSEC3], { hash: u8, flags: u8, iterations: u16, salt, next: hashedName, types: typeBitmap }],
  [[Type.NSEC3PARAM], { hash: u8, flags: u8, iterations: u16, salt }],
  [[Type.NAPTR], { order: u16, preference: u16, flags: string, service: string, regexp: string, replacement: name }],
  [[Type.HINFO], { cpu: string, os: string }],
  [[Type.URI], { priority: u16, weight: u16, target: lastString }],
  [[Type.RP], { mailbox: name, details: name }],
  [[Type.MINFO], { mailbox: name, errors: name }],
  [[Type.DHCID, Type.OPENPGPKEY], { data: base64 }],
];

export const LAYOUTS: ReadonlyMap<number, Layout> = new Map(
  TABLE.flatMap(([types, layout]) => types.map((type) => [type, layout] as const)),
);
