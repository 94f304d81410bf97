/** Prints the bytes that one reload under load leaves allocated. Arguments: the upstream's URL, and settings. */
import { heapStats } from "bun:jsc";
import { Answer } from "../../src/query/answer.ts";
import { Packet } from "../../src/query/packet.ts";
import { Query } from "../../src/query/query.ts";
import { parseAddress } from "../../src/wire/address.ts";
import { query as encode } from "./dns.ts";
import { engineFor } from "./engine.ts";

const RELOADS = 400;
/** Larger blocks are buffers and the collector's own, which `heapSize` accounts for. */
const LARGE_BLOCK_BYTES = 16_384;

const [url, toml] = process.argv.slice(2);
using first = await engineFor(toml, [{ url }]);
const query = new Query("udp", new Packet(4096), parseAddress("127.0.0.1"));
const lent = new Answer(4096);
const names = ["hit.example.com", "ads.example.com", "localhost"].map((name) => encode(name));
let engine = first;
let serial = 0;

function ask(wire) {
  query.packet.fill(wire);
  query.lent = lent;
  query.now = first.clock.seconds();
  return engine.pipeline.resolve(query);
}

async function bytesAfterReloads() {
  for (let reload = 0; reload < RELOADS; reload++) {
    engine = await first.rebuild(engine);
    for (const wire of [encode(`n${serial++}.example.com`), ...names]) await ask(wire);
    for (let n = 0; n < 500; n++) ask(names[n % names.length]);
  }
  // This discards compiled code, once the event loop is idle.
  Bun.shrink();
  await Bun.sleep(50);
  Bun.gc(true);
  const { heapSize, mimallocDump } = heapStats({ dump: true });
  const pages = mimallocDump.heaps.flatMap((heap) => heap.pages).filter((page) => page.block_size < LARGE_BLOCK_BYTES);
  return pages.reduce((sum, page) => sum + page.block_size * page.used, heapSize);
}

await bytesAfterReloads();
const before = await bytesAfterReloads();
console.log(((await bytesAfterReloads()) - before) / RELOADS);
process.exit();
