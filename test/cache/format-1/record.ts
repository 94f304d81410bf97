/** Writes this folder's files: `bun test/cache/format-1/record.ts BINARY`, with the binary of 7825a36. */
import { eventually } from "../../support/harness.ts";
import { mockUpstreams } from "../../support/mock-upstream.ts";
import { startRedis } from "../../support/redis.ts";
import { startBinary } from "../../support/resolver.ts";
import { all, files, outcomes, scriptFor, settings, shared } from "./scene.ts";

await using redis = await startRedis();
using mocks = await mockUpstreams(3);
mocks.forEach((mock, index) => (mock.script = scriptFor(index + 1)));
const wrap = ([, ...args]) => [process.argv[2], ...args];
await using resolver = await startBinary(settings + redis.toml, mocks, { files, wrap });
await resolver.logged(/is connected/);
const answers = await outcomes(resolver, all);
const keys = await eventually(async () => {
  const found = (await redis.cli("KEYS", "resolver:v1:answers:*")).split("\n");
  if (found.length !== shared.length) throw new Error(`Redis has ${found.length} answers`);
  return found;
});
const stored = await Promise.all(keys.map(async (key) => [key, await redis.cli("GET", key)]));
await resolver.stop();
await Bun.write(
  `${import.meta.dir}/cache.snapshot`,
  await Bun.file(resolver.folder.path("state/cache.snapshot")).bytes(),
);
await Bun.write(
  `${import.meta.dir}/recorded.json`,
  JSON.stringify({ at: Date.now(), answers, redis: Object.fromEntries(stored) }),
);
