/** Targets for what an operator writes or downloads. */
import assert from "node:assert/strict";
import { Problems } from "../../src/config/problems.ts";
import { compileLists } from "../../src/policy/lists/compiler.ts";
import { ListMatcher } from "../../src/policy/lists/matcher.ts";
import { checkCondition } from "../../src/policy/rules/check.ts";
import { rulesStage } from "../../src/policy/rules/stage.ts";
import { ConditionError } from "../../src/policy/rules/syntax.ts";
import { DROPPED } from "../../src/query/answer.ts";
import { chain } from "../../src/query/stage.ts";
import { parseMinisignKey, verifyMinisign } from "../../src/upstreams/catalog/minisign.ts";
import { parseSourceList } from "../../src/upstreams/catalog/source.ts";
import { parseStamp } from "../../src/upstreams/catalog/stamp.ts";
import { foldByte, nameFromText } from "../../src/wire/name.ts";
import { dataFromText, dataToText, isValidData } from "../../src/wire/presentation.ts";
import { typeFromText } from "../../src/wire/types.ts";
import { ZoneBuilder } from "../../src/zones/master/builder.ts";
import { MasterReader } from "../../src/zones/master/reader.ts";
import { RecordTable } from "../../src/zones/table/table.ts";
import { Zone } from "../../src/zones/zone.ts";
import { labelsOf, list, SCHEDULES } from "../lists/support.ts";
import { queryFor } from "../support/cache.ts";
import * as stamp from "../support/stamps.ts";
import { checkComplaint, throwing } from "./fuzz.ts";
import { buildRig } from "./rig.ts";

const SECURE = { address: "[::1]", host: "dns.test:8443", hashes: [Buffer.alloc(32, 1), Buffer.alloc(32, 2)] };
const STAMPS = [
  stamp.plainStamp({ port: 53 }),
  stamp.dnscryptStamp({ port: 443, providerName: "2.dnscrypt-cert.test", providerKey: Buffer.alloc(32, 3) }),
  stamp.dohStamp({ ...SECURE, bootstrap: ["127.0.0.1", "127.0.0.2"] }),
  stamp.dotStamp(SECURE),
  stamp.doqStamp(SECURE),
  stamp.relayStamp({ port: 443 }),
  stamp.odohTargetStamp({ host: "dns.test" }),
  stamp.odohRelayStamp(SECURE),
];
const RECORDS = String.raw`A 192.0.2.1
AAAA 2001:db8::ffff:192.0.2.1
MX 10 Mail.Ex\.am\032ple.
TXT "semi;colon" bare "q\"\\\009" "é"
CAA 0 issue "ca.example; a=b"
HTTPS 1 . alpn="h2,h3" no-default-alpn port=8443 ipv6hint=2001:db8::1,::2 mandatory=port ech=q80= key999="a b"
SVCB 1 ns. alpn=h2 ipv4hint=192.0.2.1 dohpath=/q{?dns}
SRV 0 0 5060 ns.test.
NAPTR 1 2 "u" "E2U+sip" "!^.*$!sip:a@example!" .
SSHFP 4 1 ( 0123456789abcdef0123 456789abcdef01234567 )
TLSA 3 1 0 abcd
URI 1 2 "https://example/"
TYPE65280 \# 3 ab cdef`.split("\n");
const DATA = [...RECORDS, "SOA ns. admin. 1 1d 2H 4w 300", "DS 1 13 1 0123456789abcdef0123456789abcdef01234567"];
/** From minisign, for a file that holds `list`. */
const KEY = "RWT3nMmF3GYT+tDFfjz/cRJWi3wTcjZHQ8j68krVKhcc3jf2JQdlfVuT";
const SIGNATURE = `untrusted comment: test
RUT3nMmF3GYT+l8+r7lsYXMdUUN7/sHIU29lUXNObobjiQShvYT6TvoKpRby954zO6WiQYoyzUcAYEqLYfWF6uhqHp7q8xGypgc=
trusted comment: timestamp:1798197311\tfile:list\thashed
MT7j5J4Uf4degdt8MVYG58DObGURntqePSoWQChu/q75KwDgzNOlSub4YRS3abiYRRlTFNtDoXUo1oR2OrK/AQ==
`;

export const stamps = () => ({
  seeds: STAMPS.map((text) => Buffer.from(text.slice("sdns://".length), "base64url")),
  refusal: throwing(),
  run: (bytes) => parseStamp(`sdns://${bytes.toString("base64url")}`),
});

/** An input is a public key's line, and then a signature file. */
export const signatures = () => ({
  seeds: [`${KEY}\n${SIGNATURE}`],
  refusal: throwing(),
  run(text) {
    const [key] = text.split("\n", 1);
    const { timestamp } = verifyMinisign(
      Buffer.from("list"),
      Buffer.from(text.slice(key.length)),
      parseMinisignKey(key),
    );
    assert.equal(timestamp, parseInt(SIGNATURE.split("timestamp:")[1]));
    return true;
  },
});

export const sources = () => ({
  seeds: STAMPS.map((text) => `# Servers\n\n## one\nAbout it.\n// a note\n${text}\n\n## two\r\n${STAMPS[0]}\r\n`),
  run(text) {
    const { entries, faults } = parseSourceList(text);
    faults.forEach(checkComplaint);
    for (const { name, variants } of entries) assert(variants.length > 0 && !/\p{C}/u.test(name));
    return faults.length === 0;
  },
});

export function lists() {
  const names = ["ads.example.com", "a.b.track12.example", `${"a".repeat(63)}.com`, "."].map(labelsOf);
  return {
    seeds: String.raw`ads.example.com # a note
0.0.0.0 ads.example.com b.example.com
||ads.example.com^$important,dnstype=A|AAAA
@@||example.com^$denyallow=a.example.com|b.example.com
||ads.example.com^$badfilter
|ads.*.com^
=ads.example.com
*.example.com @night
ads[0-9]?.*
/^(a|b)+\.track[0-9]{1,3}\./
(^|\.)example\.com$;querytype=!A;reply=nodata
||example.com^$dnsrewrite=NOERROR;MX;10 a.example,client=~10.0.0.0/8|'a b'
*.example.com 60 IN CNAME rpz-passthru. ; a note
48.zz.db8.2001.rpz-ip A 192.0.2.1
local-zone: "example.com" refuse
zone "example.com" { type master; };
address /example.com/#6
192.0.2.1-192.0.2.9
bücher.example
203.0.113.0/24
2001:db8::/32`.split("\n"),
    run(text) {
      const compiled = compileLists([list([text])], SCHEDULES);
      const [{ loaded, skips }] = compiled.reports;
      for (const { reason } of skips) checkComplaint(reason);
      const selection = new ListMatcher(compiled).select(() => true);
      for (const labels of names) selection.matchQuestion(labels, 1)?.rule();
      return loaded > 0;
    },
  };
}

/** No seed has `$INCLUDE`, so that no input reads a file. */
export function zones() {
  const origin = nameFromText("home.test");
  const head =
    "$TTL 1h30m ; a note\n@ IN SOA ns host\\.master ( 1 ; serial\n 1d 2H 4w 300 )\n\tNS ns\nns 60 A 192.0.2.1\n";
  return {
    seeds: [
      head,
      "$ORIGIN sub\n*.apps cname @\nold DNAME example.\n@ NS ns.example.\n",
      '$GENERATE 1-8/2 host-${1,3,x} A 192.0.2.$\n$GENERATE 1-2 ${0,3,n} MX "1 mail$"\n',
      ...RECORDS.map((line) => `x 60 IN ${line}\n`),
    ],
    run(text) {
      const problems = new Problems("resolver.toml");
      const builder = new ZoneBuilder(origin, undefined, problems);
      new MasterReader(builder, problems).readInline(text, "records");
      const tables = builder.finish();
      problems.errors.forEach(checkComplaint);
      for (const { type, data } of new RecordTable(tables).records()) assert(isValidData(type, data));
      return problems.errors.length === 0 && new Zone({ origin, tables, tableAt: 0, rotate: "none", updateKeys: [] });
    },
  };
}

function typed(line) {
  const [word] = line.split(" ", 1);
  const type = typeFromText(word);
  if (type === undefined) throw new Error("it has no type");
  return { type, data: dataFromText(type, line.slice(word.length)) };
}

/** Names are printed in lower case. */
function survivesPrinting({ type, data }) {
  const text = dataToText(type, data);
  assert.doesNotThrow(
    () => assert.deepEqual(Uint8Array.from(dataFromText(type, text), foldByte), Uint8Array.from(data, foldByte)),
    text,
  );
  return true;
}

export const recordText = () => ({ seeds: DATA, refusal: throwing(), run: (line) => survivesPrinting(typed(line)) });

/** An input is a type, and then data. */
export const recordData = () => ({
  seeds: DATA.map(typed).map(({ type, data }) => Uint8Array.of(type >> 8, type, ...data)),
  run(bytes) {
    const record = { type: (bytes[0] << 8) | bytes[1], data: bytes.subarray(2) };
    dataToText(record.type, record.data);
    return isValidData(record.type, record.data) && survivesPrinting(record);
  },
});

export async function conditions() {
  const { plan, clock, log } = await buildRig(undefined);
  const end = { resolve: () => DROPPED };
  const context = { config: plan.config, restart: end, clock, log };
  return {
    seeds: [
      "host == 'nas.example.com.' and remoteip in '192.168.0.0/16'",
      "not (type in ['A', 'txt'] || protocol != \"udp\") && group == 'default'",
      "host matches '^nx[0-9]+\\.' or host startsWith 'a.' or host endsWith '.com.'",
      "len(host) > 10 ? host contains 'ads' : remoteip not in ['::1', '10.0.0.0/8']",
    ],
    refusal: throwing(ConditionError),
    run(text) {
      const condition = checkCondition(text, { groups: ["default"], warn: checkComplaint });
      const rule = { key: "rule[1]", text, condition, action: { kind: "refuse" } };
      return chain([rulesStage(context, [rule], plan.groups)], end).resolve(queryFor("nas.example.com"));
    },
  };
}
