/** Reads and writes a shared cache until it is killed, counting hits and wrong answers. */
import { CacheStore } from "../../src/cache/store.ts";
import { Answer, Source } from "../../src/query/answer.ts";
import { contentFor, queryFor } from "./cache.ts";

const MAX_ROUNDS = 20_000_000;

self.onmessage = ({ data: { memory, owner, names, maxBytes, tally } }) => {
  const store = new CacheStore(memory, owner);
  const lent = new Answer(maxBytes + 20);
  const cases = Array.from({ length: names }, (_, n) => ({
    query: Object.assign(queryFor(`n${n}.test`), { lent }),
    answer: Answer.of(contentFor(`n${n}.test`, 20 + ((n * 7919) % maxBytes)), Source.Upstream),
  }));
  for (let round = 0; round < MAX_ROUNDS; round++) {
    const { query, answer } = cases[Math.floor(Math.random() * names)];
    const found = store.get(query);
    if (found === undefined) store.put(query.key, answer, 60, 0);
    else Atomics.add(tally, Buffer.compare(found.message, answer.message) === 0 ? 0 : 1, 1);
  }
};
