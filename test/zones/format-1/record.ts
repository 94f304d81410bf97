/** Has a released binary write the fixtures here: bun test/zones/format-1/record.ts BINARY */
import { copyFileSync, writeFileSync } from "node:fs";
import { startRedis } from "../../support/redis.ts";
import { startSuccession } from "../../support/takeover.ts";
import { nsupdate } from "../../support/tsig.ts";

const CHANGES = [
  "add host.dyn.test 60 A 192.0.2.77",
  "add host.dyn.test 60 AAAA 2001:db8::77",
  "add Mail.dyn.test 120 MX 10 Host.Dyn.Test.",
  'add _acme-challenge.dyn.test 30 TXT "token"',
  "del alias.dyn.test CNAME",
  "add www.dyn.test 5 A 192.0.2.1",
  "add dyn.test 300 SOA ns.dyn.test. other.dyn.test. 500 3600 600 86400 60",
  "add last.dyn.test 60 CNAME host.dyn.test.",
];

await using redis = await startRedis();
for (const [name, tables] of Object.entries({ alone: "", fleet: redis.toml })) {
  await using server = await startSuccession("state_dir = 'state'", tables, process.argv[2]);
  for (const change of CHANGES) console.log(await nsupdate(server.port, [change]), change);
  copyFileSync(server.folder.path("state/dynamic-records.sqlite"), `${import.meta.dir}/${name}.sqlite`);
}
const [digest, text] = (await redis.cli("HMGET", "resolver:v1:zone:dyn.test", "digest", "text")).split("\n");
writeFileSync(`${import.meta.dir}/redis.json`, JSON.stringify({ digest, text }));
