/** Prints the heap objects that one query makes. Arguments: "hit", "block" or "miss", the upstream's URL, and settings. */
import { heapStats } from "bun:jsc";
import { Answer, Source } from "../../src/query/answer.ts";
import { Packet } from "../../src/query/packet.ts";
import { Query } from "../../src/query/query.ts";
import { parseAddress } from "../../src/wire/address.ts";
import { query as encode, times } from "./dns.ts";
import { engineFor } from "./engine.ts";

const SOURCES = { hit: Source.Cache, block: Source.Blocked, miss: Source.Upstream };
const [kind, url, toml] = process.argv.slice(2);
const [ROUND, ROUNDS] = kind === "miss" ? [50, 40] : [5000, 10];
using engine = await engineFor(toml, [{ url }]);
const query = new Query("udp", new Packet(4096), parseAddress("127.0.0.1"));
const lent = new Answer(4096);
const names = times(ROUND, (n) => encode(`n${kind === "miss" ? n : 0}.example.com`));

let [good, waiting, done] = [0, 0, undefined];
const waiter = {
  lent,
  onAnswer({ source }) {
    if (source === SOURCES[kind]) good++;
    if (--waiting === 0) done();
  },
};

function ask(wire) {
  query.packet.fill(wire);
  query.lent = lent;
  const reply = engine.pipeline.resolve(query);
  if (reply instanceof Answer) waiter.onAnswer(reply);
  else if (reply.tell) reply.tell(waiter);
  else void reply.then((late) => waiter.onAnswer(late));
}

/** `objectCount` would leave out those made since the last collection. */
const objects = () => Object.values(heapStats().objectTypeCounts).reduce((sum, count) => sum + count);

async function objectsPerQuery() {
  good = 0;
  query.now = engine.clock.seconds();
  const before = objects();
  for (let round = 0; round < ROUNDS; round++) {
    await new Promise((resolve) => {
      [waiting, done] = [ROUND, resolve];
      for (let n = 0; n < ROUND; n++) ask(names[n]);
    });
  }
  return (objects() - before) / good;
}

// The first two are for the cache and the compiler.
await new Promise((resolve) => void (([waiting, done] = [1, resolve]), ask(names[0])));
await objectsPerQuery();
await objectsPerQuery();
console.log(await objectsPerQuery());
process.exit();
