/** A worker's part in following a rollover: the main thread has no upstreams of its own. */
import { Source } from "../../query/answer.ts";
import { packetOf } from "../../query/packet.ts";
import { Query } from "../../query/query.ts";
import { recursiveQuery } from "../../wire/edns.ts";
import { NameMap } from "../../wire/name-map.ts";
import type { Name } from "../../wire/name.ts";
import { RecordType } from "../../wire/types.ts";
import type { Engine } from "./engine.ts";

export interface KeyReply {
  message: Uint8Array;
  server: string;
}

/** The zone's DNSKEY records, unchecked and past the cache, from a server that is not among `avoid`. */
export function fetchKeys(engine: Engine, zone: Name, avoid: string[]): Promise<KeyReply | undefined> {
  const { routing, config } = engine.plan;
  const { clock } = engine.deadlines;
  const wire = recursiveQuery(zone, RecordType.DNSKEY);
  const query = new Query("tcp", packetOf(wire));
  query.parse();
  query.now = clock.seconds();
  query.key.upstreamSet = new NameMap(routing.forwarded).closest(query.labels) ?? routing.defaultSet;
  return new Promise((resolve) =>
    engine.forwarder.ask(
      {
        query: query.keep(),
        wantsProofs: true,
        avoid,
        settle: ({ source, bytes, length, server = "" }) =>
          resolve(source === Source.Failed ? undefined : { message: bytes.slice(0, length), server }),
      },
      clock.now() + config.timeout,
    ),
  );
}
