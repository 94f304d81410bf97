/** Puts answers into a `CacheStore`, and takes them out, without a server around it. */
import { Answer, Source } from "../../src/query/answer.ts";
import { Packet } from "../../src/query/packet.ts";
import { Query } from "../../src/query/query.ts";
import { encodeQuery } from "../../src/wire/edns.ts";
import { nameFromText } from "../../src/wire/name.ts";

export function queryFor(name) {
  const query = new Query("udp", new Packet(300).fill(encodeQuery({ name: nameFromText(name), type: 1, class: 1 }, 0)));
  query.parse();
  return query;
}

/** What is stored under a name is that name over and over, so a torn or misplaced read shows. */
export const contentFor = (name, bytes) => new Uint8Array(Buffer.alloc(bytes, name));

export function storeIn(store, name, bytes, now = 0) {
  const content = contentFor(name, bytes);
  store.put(queryFor(name).key, Answer.of(content, Source.Upstream), 60, now);
  return content;
}

export function fetchFrom(store, name) {
  return store.get(queryFor(name))?.message;
}
